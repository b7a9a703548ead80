package providers

import (
	"io"
	"sync/atomic"
	"time"
)

const (
	gateUntouched = iota
	gateRead
	gateSealed
)

// gate is a request body that can prove that it was never read. HTTP/2 may return from a cancelled
// request while its writer still runs, so only an atomic state settles whether the push can leave.
type gate struct {
	body   io.Reader
	sendBy time.Time
	state  atomic.Int32
}

func (g *gate) stale() bool { return !g.sendBy.IsZero() && time.Until(g.sendBy) < 0 }

func (g *gate) Read(p []byte) (int, error) {
	if g.state.Load() != gateRead {
		if g.stale() {
			return 0, errStale
		}
		if !g.state.CompareAndSwap(gateUntouched, gateRead) {
			return 0, errSealed
		}
	}
	return g.body.Read(p)
}

func (g *gate) Close() error { return nil }

// seal reports whether the body was never read. If so, it never will be.
func (g *gate) seal() bool { return g.state.CompareAndSwap(gateUntouched, gateSealed) }
