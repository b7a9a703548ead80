package revsync

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/synchint/synchint/invalidation/testdata/edge"
)

// device is an app on a real edge server, with a source that all its topics share.
type device struct {
	t          *testing.T
	server     *edge.Server
	subscriber *NATS
	source     atomic.Uint64
	grants     atomic.Int32
	tamper     atomic.Pointer[func(*Grant) error]

	mu      sync.Mutex
	sockets []*socket
	reports []*SyncError
}

// socket can go silent, as a link does when a phone changes network.
type socket struct {
	net.Conn
	silent atomic.Bool
}

func (s *socket) Write(data []byte) (int, error) {
	if s.silent.Load() {
		return len(data), nil
	}
	return s.Conn.Write(data)
}

func newDevice(t *testing.T, ttl time.Duration, changes ...func(*NATSOptions)) *device {
	earlier := goleak.IgnoreCurrent()
	t.Cleanup(func() { goleak.VerifyNone(t, earlier) })
	server, err := edge.Start()
	require.NoError(t, err)
	t.Cleanup(server.Close)

	d := &device{t: t, server: server}
	d.source.Store(1)
	options := NATSOptions{
		PushJitter: time.Millisecond,
		Connect:    []nats.Option{nats.SetCustomDialer(d)},
		Grant: func(context.Context) (Grant, error) {
			d.grants.Add(1)
			answer, err := server.Grant(ttl)
			grant := decode[Grant](t, answer)
			if tamper := d.tamper.Load(); tamper != nil {
				err = (*tamper)(&grant)
			}
			return grant, err
		},
	}
	for _, change := range changes {
		change(&options)
	}
	d.subscriber, err = NewNATS(options)
	require.NoError(t, err)
	t.Cleanup(d.subscriber.Close)
	return d
}

func (d *device) Dial(network, address string) (net.Conn, error) {
	conn, err := net.Dial(network, address)
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.sockets = append(d.sockets, &socket{Conn: conn})
	return d.sockets[len(d.sockets)-1], nil
}

func (d *device) socket() *socket {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.sockets[len(d.sockets)-1]
}

func (d *device) phases() (phases []Phase) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, report := range d.reports {
		phases = append(phases, report.Phase)
	}
	return phases
}

func (d *device) handle(topic string, shouldRefresh func(Event) bool) *Handle[int] {
	return newHandle(d.t, func(o *Options[int]) {
		o.Topic, o.Subscriber, o.ShouldRefresh, o.ResyncJitter = topic, d.subscriber, shouldRefresh, time.Millisecond
		o.Provider = func(context.Context, Request) (Snapshot[int], error) {
			return Snapshot[int]{Revision: FormatRevision(d.source.Load())}, nil
		}
		o.OnError = func(e *SyncError) {
			d.mu.Lock()
			defer d.mu.Unlock()
			d.reports = append(d.reports, e)
		}
	})
}

func (d *device) start(topic string) *Handle[int] {
	h := d.handle(topic, nil)
	require.NoError(d.t, h.Start(d.t.Context()))
	return h
}

func (d *device) announce(topic string, revision uint64) {
	d.source.Store(revision)
	require.NoError(d.t, d.server.Publish(topic, fmt.Appendf(nil, `{"topic":%q,"revision":"%d"}`, topic, revision)))
}

func (d *device) await(condition func() bool) {
	d.t.Helper()
	require.Eventually(d.t, condition, 30*time.Second, time.Millisecond)
}

func (d *device) awaitRevision(h *Handle[int], revision uint64) {
	d.t.Helper()
	d.await(func() bool { return h.LocalRevision() == revision })
}

func TestNATSHandlesShareOneConnection(t *testing.T) {
	d := newDevice(t, time.Minute)
	topics := []string{"a", "a", "a.b", "*", ">", "a b", "日本"}
	handles := make([]*Handle[int], len(topics))
	var starts sync.WaitGroup
	for i, topic := range topics {
		handles[i] = d.handle(topic, nil)
		starts.Go(func() { assert.NoError(t, handles[i].Start(t.Context())) })
	}
	starts.Wait()
	handles[0].Stop()

	for i := 1; i < len(topics); i++ {
		assert.EqualValues(t, 1, handles[i].LocalRevision(), "it heard of no other topic")
		d.announce(topics[i], uint64(i+1))
		d.awaitRevision(handles[i], uint64(i+1))
	}
	assert.EqualValues(t, 1, d.grants.Load())
	assert.Empty(t, d.phases())
}

func TestNATSFailsStartInPhaseSubscribe(t *testing.T) {
	for cause, tamper := range map[string]func(*Grant) error{
		"Permissions Violation":   func(g *Grant) error { g.SubjectPrefix += "x"; return nil },
		"Authorization Violation": func(g *Grant) error { g.Token += "x"; return nil },
		"subject_prefix":          func(g *Grant) error { g.SubjectPrefix = ""; return nil },
		"injected":                func(*Grant) error { return errInjected },
	} {
		t.Run(cause, func(t *testing.T) {
			d := newDevice(t, time.Minute)
			h := d.handle("notes", nil)
			d.tamper.Store(&tamper)
			err, starts := h.Start(t.Context()), 1
			// A client that answers the server's close frame can meet the closed socket before the reason.
			for ; starts < 10 && (errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET)); starts++ {
				err = h.Start(t.Context())
			}
			require.ErrorContains(t, err, cause)
			assert.Equal(t, slices.Repeat([]Phase{PhaseSubscribe}, starts), d.phases())

			d.tamper.Store(nil)
			require.NoError(t, h.Start(t.Context()))
		})
	}
}

func TestNATSCatchesUpAfterAnOutage(t *testing.T) {
	d := newDevice(t, time.Minute)
	h := d.start("notes")
	d.tamper.Store(new(func(*Grant) error { return errInjected }))
	require.NoError(t, d.socket().Close())
	d.await(func() bool { return len(d.phases()) > 0 })
	d.announce("notes", 2)
	d.tamper.Store(nil)

	d.awaitRevision(h, 2)
	d.announce("notes", 3)
	d.awaitRevision(h, 3)
	assert.Equal(t, PhaseSubscribe, d.phases()[0])
}

func TestNATSRenewsItsTokenUnseen(t *testing.T) {
	d := newDevice(t, 2*time.Second)
	h := d.start("notes")
	d.source.Store(2)
	d.awaitRevision(h, 2)
	d.announce("notes", 3)
	d.awaitRevision(h, 3)
	assert.Greater(t, d.grants.Load(), int32(1))
	assert.Empty(t, d.phases())
}

func TestNATSRefreshesAfterDroppingEvents(t *testing.T) {
	d := newDevice(t, time.Minute)
	quiet := d.start("quiet")
	unblock := make(chan struct{})
	require.NoError(t, d.handle("busy", func(Event) bool { <-unblock; return false }).Start(t.Context()))

	conn := d.subscriber.conn
	const flood = maxPendingEvents + 10
	for range flood {
		d.announce("busy", 2)
	}
	d.announce("quiet", 2)
	d.await(func() bool { return conn.Stats().InMsgs > flood || conn.IsClosed() })
	close(unblock)
	require.False(t, conn.IsClosed(), conn.LastError())
	d.awaitRevision(quiet, 2)
	assert.EqualValues(t, 1, d.grants.Load(), "it did not reconnect")
}

func TestNATSForegroundAndPushHintWaitForEveryHandle(t *testing.T) {
	d := newDevice(t, time.Minute)
	a, b := d.start("a"), d.start("b")
	for _, wake := range []func(context.Context) error{d.subscriber.Foreground, d.subscriber.PushHint} {
		revision := d.source.Add(1)
		require.NoError(t, wake(t.Context()))
		assert.Equal(t, []uint64{revision, revision}, []uint64{a.LocalRevision(), b.LocalRevision()})
	}
}

func TestNATSForegroundReplacesASilentLink(t *testing.T) {
	d := newDevice(t, time.Minute, func(o *NATSOptions) { o.Timeout = 2 * time.Second })
	d.start("notes")
	d.socket().silent.Store(true)
	require.NoError(t, d.subscriber.Foreground(t.Context()))
	d.await(func() bool { return d.grants.Load() > 1 })
}

func TestNATSPassesOnMalformedPayloads(t *testing.T) {
	d := newDevice(t, time.Minute)
	h := d.start("notes")
	payload := bytes.Repeat([]byte{0xff}, 3)
	require.NoError(t, d.server.Publish("notes", payload))
	d.announce("notes", 2)
	d.awaitRevision(h, 2)
	require.Equal(t, []Phase{PhaseProtocol}, d.phases())
	assert.Equal(t, payload, d.reports[0].SourceEvent)
}

func TestNATSCloseEndsAPendingStart(t *testing.T) {
	var d *device
	d = newDevice(t, time.Minute, func(o *NATSOptions) {
		o.Grant = func(ctx context.Context) (Grant, error) {
			d.subscriber.Close()
			return Grant{}, ctx.Err()
		}
	})
	h := d.handle("notes", nil)
	assert.ErrorIs(t, h.Start(t.Context()), ErrClosed)
	assert.ErrorIs(t, h.Start(t.Context()), ErrClosed)
}

func TestGrantPrintsNoToken(t *testing.T) {
	var out bytes.Buffer
	grant := Grant{Token: "secret"}
	slog.New(slog.NewJSONHandler(&out, nil)).Info(fmt.Sprintf("%+v", grant), "grant", grant)
	assert.NotContains(t, out.String(), "secret")
}
