package providers

import (
	"net"
	"runtime"
	"sync"
)

// maxGathered is how much may wait to be written before writers wait too.
const maxGathered = 64 << 10

// gatheringConn joins small writes. HTTP/2 flushes twice a request, and those system calls and TLS
// records would be most of the cost of a push. There is no timer: a lone write leaves at once.
//
// Write returns before its bytes are sent. The Guard never takes a write's result as evidence.
type gatheringConn struct {
	net.Conn
	// greeted yields nil at the first write that follows a read, which in HTTP/2 acknowledges the
	// server's SETTINGS, or else the error that ended the connection.
	greeted chan error
	greet   sync.Once

	mu      sync.Mutex
	filled  sync.Cond
	drained sync.Cond
	pending []byte
	heard   bool
	err     error
}

func gather(conn net.Conn) *gatheringConn {
	c := &gatheringConn{Conn: conn, greeted: make(chan error, 1)}
	c.filled.L, c.drained.L = &c.mu, &c.mu
	go c.flush()
	return c
}

func (c *gatheringConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if !c.heard && n > 0 { // only the reader sets it
		c.mu.Lock()
		c.heard = true
		c.mu.Unlock()
	}
	return n, err
}

func (c *gatheringConn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.pending) >= maxGathered && c.err == nil {
		c.drained.Wait()
	}
	if c.err != nil {
		return 0, c.err
	}
	if c.heard {
		c.greet.Do(func() { c.greeted <- nil })
	}
	c.pending = append(c.pending, p...)
	c.filled.Signal()
	return len(p), nil
}

func (c *gatheringConn) Close() error {
	c.fail(net.ErrClosed)
	return c.Conn.Close()
}

func (c *gatheringConn) fail(err error) {
	c.greet.Do(func() { c.greeted <- err })
	c.mu.Lock()
	defer c.mu.Unlock()
	c.err = err
	c.filled.Signal()
	c.drained.Broadcast()
}

func (c *gatheringConn) flush() {
	var batch []byte
	for c.await() {
		runtime.Gosched() // requests that are ready to run add their frames first
		c.mu.Lock()
		batch, c.pending = c.pending, batch[:0]
		c.drained.Broadcast()
		c.mu.Unlock()
		if _, err := c.Conn.Write(batch); err != nil {
			c.fail(err) // the reader closes the connection, after any answers that have come
		}
	}
}

func (c *gatheringConn) await() (open bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.pending) == 0 && c.err == nil {
		c.filled.Wait()
	}
	return c.err == nil
}
