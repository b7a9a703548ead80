package promises

import (
	"bufio"
	"context"
	"encoding/binary"
	"io"
	"net"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/providers"
)

// P2, where the commit of a submission is itself in doubt.

// cutter is a loopback proxy to the test's database that can drop its clients unknown to the server.
type cutter struct {
	mu      sync.Mutex
	clients []net.Conn
}

func (c *cutter) cut() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, client := range c.clients {
		_ = client.Close()
	}
}

func (c *cutter) relay(client net.Conn, network, address string) {
	const cancelRequest = 80877102
	defer client.Close()
	c.mu.Lock()
	c.clients = append(c.clients, client)
	c.mu.Unlock()
	// A network that loses the connection would lose the driver's request to cancel too.
	reader := bufio.NewReader(client)
	if first, err := reader.Peek(8); err != nil || binary.BigEndian.Uint32(first[4:]) == cancelRequest {
		return
	}
	server, err := net.Dial(network, address)
	if err != nil {
		return
	}
	defer server.Close()
	go func() {
		_, _ = io.Copy(client, server)
		_ = client.Close()
	}()
	_, _ = io.Copy(server, reader)
}

func (db *database) poolThrough(c *cutter) *pgxpool.Pool {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(db.t, err)
	db.t.Cleanup(func() { _ = listener.Close() })
	return db.otherPool(func(config *pgxpool.Config) {
		network, address := pgconn.NetworkAddress(config.ConnConfig.Host, config.ConnConfig.Port)
		go func() {
			for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
				go c.relay(client, network, address)
			}
		}()
		config.ConnConfig.DialFunc = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", listener.Addr().String())
		}
	})
}

func TestCommitWhoseAnswerIsLostSendsOnce(t *testing.T) {
	w := newWorld(t)
	w.enroll("ann")
	release := w.holdSubmissions()
	w.start("relay", "coalesce", "prepare", "receipts", "sweeper")
	var network cutter
	w.config.Pool = w.poolThrough(&network)
	w.start("dispatch")
	w.edit("ann")
	w.awaitCount(1, blockedSessions)

	network.cut()
	w.awaitCount(2, blockedSessions) // the repeated write waits for the pending COMMIT
	assert.Equal(t, []string{"ann prepared 0"}, w.attempts(), "which a re-read would have taken for failed")
	release()
	w.awaitCount(1, "synchint.attempts WHERE state = 'accepted'")
	assert.Equal(t, []int{1}, w.sentTo("ann"))
}

func TestStopDoesNotCancelTheCommitOfASubmission(t *testing.T) {
	w := newWorld(t)
	w.enroll("ann")
	release := w.holdSubmissions()
	w.start("relay", "coalesce", "prepare", "receipts", "sweeper")
	stop := w.start("dispatch")
	w.edit("ann")
	w.awaitCount(1, blockedSessions)

	var stopping sync.WaitGroup
	stopping.Go(stop)
	w.awaitSweep() // time enough for a cancellation to land
	release()
	stopping.Wait()
	assert.Equal(t, []string{"1"}, w.texts("tries", "synchint.attempts"))
	w.awaitCount(0, "synchint.attempts WHERE state IN ('submitted', 'quarantined')")
}

func TestSubmissionIsDurableWhateverTheServersDefault(t *testing.T) {
	t.Parallel()
	for configured, want := range map[string]string{"off": "on", "remote_apply": "remote_apply"} {
		t.Run(configured, func(t *testing.T) {
			w := newWorld(t)
			w.enroll("ann")
			w.exec(`CREATE TABLE seen (setting text)`)
			w.onCommit("submitted", `INSERT INTO seen VALUES (current_setting('synchronous_commit'))`)
			w.config.Pool = w.poolWith("synchronous_commit", configured)
			w.start()
			w.edit("ann")
			w.await("ann accepted 1")
			assert.Equal(t, []string{want}, w.texts("setting", "seen"))
		})
	}
}

func TestSenderThatFreezesAfterItsCheckDoesNotSend(t *testing.T) {
	w := newWorld(t)
	w.config.Delivery.MaxTries = 1
	w.enroll("ann")
	// Like a user's own provider, this one does not look at SendBy.
	w.intercept(func(ctx context.Context, pushes []providers.Push, send sendFunc) []providers.Outcome {
		return send(ctx, []providers.Push{{ID: pushes[0].ID, Token: pushes[0].Token, Platform: pushes[0].Platform, TTL: pushes[0].TTL}})
	})
	release := w.holdSubmissions()
	w.start(append(toSubmitted, "receipts")...)
	w.edit("ann")
	w.awaitCount(1, blockedSessions+" AND xact_start < clock_timestamp() - interval '5 seconds'")
	release()
	w.await("ann refused 1 not_sent")
	assert.Equal(t, []int{0}, w.sentTo("ann"))
	assert.Equal(t, 1, w.count(`synchint.claims c, synchint.attempts a WHERE c.stale_at > a.submitted_at + interval '65 seconds'`),
		"quarantine waits longer than the check stays good plus the send timeout")

	w.start("sweeper")
	w.awaitRetries("ann accepted 2")
	assert.Equal(t, []int{1}, w.sentTo("ann"))
}
