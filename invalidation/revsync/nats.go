package revsync

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/synchint/synchint/invalidation"
)

// ErrClosed fails a subscription to a NATS that has been closed.
var ErrClosed = errors.New("revsync: the NATS subscriber is closed")

// NATSOptions configures NewNATS.
type NATSOptions struct {
	// Grant asks the product's backend, which relays synchint's edge-token answer. It is called
	// before each connection, so after each expiry too. Required.
	Grant func(context.Context) (Grant, error)
	// Timeout bounds one try at getting a grant, connecting and subscribing. Default 10 s.
	Timeout time.Duration
	// PushJitter is the longest that PushHint waits before refreshing. Default 1 s.
	PushJitter time.Duration
	// Connect adds options such as nats.RootCAs. Reconnection and its handlers stay ours.
	Connect []nats.Option
}

// NATS is a Subscriber that serves any number of handles from one connection, with one
// subscription to all of the recipient's topics. It connects for the first handle, and reconnects
// with a new grant for as long as it has any.
type NATS struct {
	options NATSOptions
	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	hurry   chan struct{} // cuts a reconnect's backoff short

	mu      sync.Mutex
	routes  map[string][]*route // by escaped topic; a slice is replaced, never changed
	conn    *nats.Conn          // nil unless subscribed
	attempt *outcome            // the running or next try at connecting; nil if there is no supervisor
}

type route struct {
	Listener
	since *outcome // the try that it began by waiting for, whose result goes to Subscribe
}

// NewNATS does no I/O.
func NewNATS(options NATSOptions) (*NATS, error) {
	options.Timeout = cmp.Or(options.Timeout, 10*time.Second)
	options.PushJitter = cmp.Or(options.PushJitter, time.Second)
	if err := errors.Join(
		check(options.Grant != nil, "Grant is required"),
		notNegative("Timeout", options.Timeout),
		notNegative("PushJitter", options.PushJitter),
	); err != nil {
		return nil, err
	}
	n := &NATS{options: options, hurry: make(chan struct{}, 1), routes: map[string][]*route{}}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	return n, nil
}

// Subscribe implements Subscriber. Without a connection it waits for one try at making one.
func (n *NATS) Subscribe(ctx context.Context, topic string, listener Listener) (func(), error) {
	if err := invalidation.CheckID("topic", topic); err != nil {
		return nil, err
	}
	if n.ctx.Err() != nil {
		return nil, ErrClosed
	}
	key, r := invalidation.Escape(topic), &route{Listener: listener}
	n.mu.Lock()
	if n.attempt == nil {
		n.attempt = newOutcome()
		go n.supervise()
	}
	if n.conn == nil {
		r.since = n.attempt
		n.skipBackoff()
	}
	n.routes[key] = append(slices.Clip(n.routes[key]), r)
	n.mu.Unlock()

	unsubscribe := func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.routes[key] = slices.DeleteFunc(slices.Clone(n.routes[key]), func(other *route) bool { return other == r })
		if len(n.routes[key]) == 0 {
			delete(n.routes, key)
		}
	}
	if r.since != nil {
		if err := r.since.wait(ctx); err != nil {
			unsubscribe()
			return nil, err
		}
	}
	return unsubscribe, nil
}

// Foreground refreshes every started handle at once and waits for them. Call it when the app
// wakes or the network returns. It also replaces a connection that died unnoticed.
func (n *NATS) Foreground(ctx context.Context) error {
	n.mu.Lock()
	if conn := n.conn; conn == nil {
		n.skipBackoff()
	} else {
		go func() {
			if conn.FlushTimeout(n.options.Timeout) != nil {
				conn.Close()
			}
		}()
	}
	routes := n.allRoutes()
	n.mu.Unlock()

	errs := make([]error, len(routes))
	var refreshes sync.WaitGroup
	for i, r := range routes {
		refreshes.Go(func() { errs[i] = r.Refresh(ctx) })
	}
	refreshes.Wait()
	return errors.Join(errs...)
}

// PushHint is Foreground after a random wait, since one change may wake many devices. A push names
// no topic, so every handle refreshes.
func (n *NATS) PushHint(ctx context.Context) error {
	if err := sleep(ctx, spread(n.options.PushJitter, 1)); err != nil {
		return err
	}
	return n.Foreground(ctx)
}

// Close ends the connection for good. Stop the handles too: they hear nothing more.
func (n *NATS) Close() { n.cancel() }

func (n *NATS) skipBackoff() {
	select {
	case n.hurry <- struct{}{}:
	default:
	}
}

// allRoutes needs the lock.
func (n *NATS) allRoutes() (all []*route) {
	for _, routes := range n.routes {
		all = append(all, routes...)
	}
	return all
}
