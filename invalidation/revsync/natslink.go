package revsync

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	reconnectDelay    = 250 * time.Millisecond
	maxReconnectDelay = 30 * time.Second
	// steadyAfter is how long a connection must last for the backoff to begin again.
	steadyAfter = time.Second
	// pingInterval finds a dead link within about a minute.
	pingInterval = 20 * time.Second
	// maxPendingEvents may wait for the listeners. Past it events are dropped and every handle refreshes.
	maxPendingEvents = 4096
)

var subjectPrefix = regexp.MustCompile(`^[^\s.*>]+(\.[^\s.*>]+)*$`)

// Grant is synchint's edge-token answer. Its expires_at is not needed: the server disconnects at
// expiry, whatever the device's clock says.
type Grant struct {
	URL           string `json:"url"`
	Token         string `json:"token"`
	SubjectPrefix string `json:"subject_prefix"`
}

// String leaves out the token.
func (g Grant) String() string { return "edge grant for " + g.SubjectPrefix }

// LogValue leaves it out of JSON logs too.
func (g Grant) LogValue() slog.Value { return slog.StringValue(g.String()) }

// supervise holds a connection until Close, or until it has none and no handle wants one. It does
// the reconnecting itself because each connection needs a new grant, which may name another server.
func (n *NATS) supervise() {
	for failures := 0; ; {
		closed := make(chan struct{})
		conn, err := n.connect(closed)
		n.publish(conn, err)
		if err == nil {
			began := time.Now()
			select {
			case <-closed:
			case <-n.ctx.Done():
				conn.Close()
			}
			n.mu.Lock()
			n.conn = nil
			n.mu.Unlock()
			if time.Since(began) >= steadyAfter {
				failures = 0
			}
		}
		failures++
		select {
		case <-time.After(spread(backoff(reconnectDelay, maxReconnectDelay, 2, failures), 1)):
		case <-n.hurry:
		case <-n.ctx.Done():
		}
		if n.retire() {
			return
		}
	}
}

// publish gives a try's result to those who wait in Subscribe, and tells the earlier listeners.
func (n *NATS) publish(conn *nats.Conn, err error) {
	closing := n.ctx.Err() != nil
	if closing {
		err = ErrClosed
	}
	n.mu.Lock()
	attempt, routes := n.attempt, n.allRoutes()
	n.conn, n.attempt = conn, newOutcome()
	select {
	case <-n.hurry: // this try has answered it
	default:
	}
	n.mu.Unlock()
	if closing && conn != nil {
		conn.Close()
	}

	attempt.settle(err)
	for _, r := range routes {
		switch {
		case r.since == attempt || closing:
		case err != nil:
			r.Fail(err)
		default:
			r.Resync()
		}
	}
}

func (n *NATS) retire() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ctx.Err() == nil && len(n.routes) > 0 {
		return false
	}
	n.attempt.settle(ErrClosed)
	n.conn, n.attempt = nil, nil
	return true
}

func (n *NATS) connect(closed chan<- struct{}) (*nats.Conn, error) {
	ctx, cancel := context.WithTimeout(n.ctx, n.options.Timeout)
	defer cancel()
	var grant Grant
	if err := guard(func() (err error) { grant, err = n.options.Grant(ctx); return err }); err != nil {
		return nil, fmt.Errorf("get an edge grant: %w", err)
	}
	if grant.URL == "" || grant.Token == "" || !subjectPrefix.MatchString(grant.SubjectPrefix) {
		return nil, errors.New("the edge grant needs url, token and subject_prefix; relay the edge-token answer unchanged")
	}

	deadline, _ := ctx.Deadline()
	conn, err := nats.Connect(grant.URL, slices.Concat(
		[]nats.Option{nats.PingInterval(pingInterval), nats.Timeout(time.Until(deadline))},
		n.options.Connect,
		[]nats.Option{
			nats.Token(grant.Token),
			nats.NoReconnect(),
			askForSmallFrames,
			nats.ClosedHandler(func(*nats.Conn) { close(closed) }),
			nats.ErrorHandler(func(conn *nats.Conn, _ *nats.Subscription, err error) {
				if !errors.Is(err, nats.ErrSlowConsumer) { // expired, or a permission was withdrawn
					conn.Close()
				}
			}),
		},
	)...)
	if err != nil {
		return nil, fmt.Errorf("connect to the edge: %w", err)
	}
	if err := n.listen(ctx, conn, grant.SubjectPrefix+"."); err != nil {
		conn.Close()
		return nil, fmt.Errorf("subscribe to invalidations: %w", err)
	}
	return conn, nil
}

// askForSmallFrames keeps a burst of events from closing the connection. nats.go bounds a WebSocket
// frame by the little that an edge client may publish, and the server splits frames only for browsers.
func askForSmallFrames(options *nats.Options) error {
	if options.WebSocketConnectionHeaders == nil && options.WebSocketConnectionHeadersHandler == nil {
		options.WebSocketConnectionHeaders = http.Header{"User-Agent": {"Mozilla/5.0 (compatible; synchint)"}}
	}
	return nil
}

func (n *NATS) listen(ctx context.Context, conn *nats.Conn, prefix string) error {
	dropped := 0
	sub, err := conn.Subscribe(prefix+">", func(msg *nats.Msg) {
		// ErrSlowConsumer marks only the first drop of a run. The count shows the last one too,
		// since a drop means that a full queue is still to pass through here.
		if count, err := msg.Sub.Dropped(); err == nil && count != dropped {
			dropped = count
			n.resync()
		}
		n.mu.Lock()
		routes := n.routes[strings.TrimPrefix(msg.Subject, prefix)]
		n.mu.Unlock()
		for _, r := range routes {
			r.Event(msg.Data)
		}
	})
	if err != nil {
		return err
	}
	err = errors.Join(sub.SetPendingLimits(maxPendingEvents, nats.DefaultSubPendingBytesLimit), conn.FlushWithContext(ctx))
	// A denial arrives before the flush's answer, and shows only here.
	if last := conn.LastError(); last != nil && !errors.Is(last, nats.ErrSlowConsumer) {
		return last
	}
	return err
}

func (n *NATS) resync() {
	n.mu.Lock()
	routes := n.allRoutes()
	n.mu.Unlock()
	for _, r := range routes {
		r.Resync()
	}
}
