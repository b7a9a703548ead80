package providers

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// maxConnections to one host carry 25,600 pushes at FCM's 100 streams each.
const maxConnections = 256

// pool holds the connections to one host.
type pool struct {
	config  TransportConfig
	address string
	users   atomic.Int32
	// turn queues the requests that found no free stream. Only its holder waits on changed, so a
	// freed stream wakes one request, not thousands.
	turn    chan struct{}
	changed chan struct{}

	mu          sync.Mutex
	connections []*connection
	// current is filled before the next is tried, so that writes gather.
	current    int
	cancelDial context.CancelFunc // nil unless a dial is under way
	dialErr    error
	failedAt   time.Time
}

type connection struct {
	*http.ClientConn
	pool *pool
	// cold is an HTTP/2 connection that has only ever been allowed one stream. APNs starts so until
	// a valid request has passed, and would start any further connection the same way.
	cold atomic.Bool
}

func newPool(config TransportConfig, address string) *pool {
	return &pool{config: config, address: address, turn: make(chan struct{}, 1), changed: make(chan struct{}, 1)}
}

// reserve returns a connection with a stream set aside for the caller.
func (p *pool) reserve(ctx context.Context) (*connection, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if len(p.turn) == 0 {
		p.mu.Lock()
		conn := p.free()
		p.mu.Unlock()
		if conn != nil {
			return conn, nil
		}
	}
	since := time.Now()
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	for {
		if conn, err := p.freeOrGrow(since); conn != nil || err != nil {
			return conn, err
		}
		select {
		case <-p.changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (p *pool) free() *connection {
	for i := range p.connections {
		at := (p.current + i) % len(p.connections)
		if conn := p.connections[at]; conn.Reserve() == nil {
			p.current = at
			return conn
		}
	}
	return nil
}

// freeOrGrow returns nothing if the caller, waiting since the given time, should go on waiting.
func (p *pool) freeOrGrow(since time.Time) (*connection, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if conn := p.free(); conn != nil {
		return conn, nil
	}
	p.prune()
	switch failed := p.failedAt.After(since); {
	case failed && len(p.connections) == 0:
		return nil, p.dialErr // one failure answers all who waited for it
	case failed, p.cancelDial != nil, len(p.connections) >= maxConnections:
	case !slices.ContainsFunc(p.connections, func(c *connection) bool { return c.cold.Load() }):
		// The dial serves the whole queue, so no one request's deadline ends it.
		ctx, cancel := context.WithTimeout(context.Background(), dialTimeout)
		p.cancelDial = cancel
		go p.grow(ctx)
	}
	return nil, nil
}

func (p *pool) grow(ctx context.Context) {
	defer p.signal()
	client, multiplexed, err := dial(ctx, p.config, p.address)
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil && ctx.Err() != nil {
		_, err = client.Close(), ctx.Err()
	}
	p.cancelDial()
	p.cancelDial = nil
	if err != nil {
		p.dialErr, p.failedAt = err, time.Now()
		return
	}
	conn := &connection{ClientConn: client, pool: p}
	conn.cold.Store(multiplexed && client.Available() <= 1)
	client.SetStateHook(func(*http.ClientConn) {
		if conn.cold.Load() && client.Available()+client.InFlight() > 1 {
			conn.cold.Store(false)
		}
		p.signal()
	})
	p.connections = append(p.connections, conn)
}

func (p *pool) signal() {
	select {
	case p.changed <- struct{}{}:
	default:
	}
}

// prune forgets the connections that are closed, or are empty and still take nothing.
func (p *pool) prune() {
	p.connections = slices.DeleteFunc(p.connections, func(c *connection) bool {
		// Streams are reserved only under the lock, so an empty connection stays empty meanwhile.
		if c.InFlight() == 0 && c.Available() == 0 {
			_ = c.Close()
		}
		return c.Err() != nil
	})
}

func (p *pool) unused() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.prune()
	return p.users.Load() == 0 && p.cancelDial == nil && len(p.connections) == 0
}

func (p *pool) close() {
	p.mu.Lock()
	connections := slices.Clone(p.connections)
	if p.cancelDial != nil {
		p.cancelDial()
	}
	p.mu.Unlock()
	for _, conn := range connections {
		conn.retire()
	}
}

// retire takes the connection out of its pool, and closes it when its last request ends.
func (c *connection) retire() {
	p := c.pool
	p.mu.Lock()
	p.connections = slices.DeleteFunc(p.connections, func(other *connection) bool { return other == c })
	p.mu.Unlock()
	closeIfEmpty := func(client *http.ClientConn) {
		if client.InFlight() == 0 && client.Err() == nil {
			_ = client.Close()
		}
	}
	c.SetStateHook(closeIfEmpty)
	closeIfEmpty(c.ClientConn)
	p.signal()
}
