package pipeline

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"time"
)

// Loop repeats one pass of background work. Polling is what makes it correct; a wake-up only
// starts the next pass early.
type Loop struct {
	Name string
	// Pass does a bounded amount of work and returns how long to wait before the next. Its context
	// survives a clean stop and ends after HandlerTimeout.
	Pass func(ctx context.Context) (wait time.Duration, err error)
	// Wake, if set, cuts a wait short, though not to less than Rest and not after an error.
	Wake   Signal
	Rest   time.Duration
	Logger *slog.Logger
}

// Run blocks until ctx ends and the running pass has finished.
func (l Loop) Run(ctx context.Context) {
	for failures := 0; ctx.Err() == nil; {
		passCtx, cancel := Detach(ctx)
		wait, err := l.Pass(passCtx)
		cancel()
		if err != nil {
			failures++
			l.Logger.Error("background pass failed; it will be retried", "job", l.Name, "error", err)
			Sleep(ctx, Backoff(failures, 100*time.Millisecond, 3*time.Second))
			continue
		}
		failures = 0
		if rest := min(l.Rest, wait); Sleep(ctx, rest) && wait > rest {
			select {
			case <-ctx.Done():
			case <-l.Wake:
			case <-time.After(wait - rest):
			}
		}
	}
}

// stopGrace is how long work in progress may go on once a stop has been asked for.
const stopGrace = 15 * time.Second

// Detach returns a context for one piece of work. It ends after HandlerTimeout or, so that a clean
// stop can finish that work and a hung one still ends, a grace period after ctx does.
func Detach(ctx context.Context) (context.Context, context.CancelFunc) {
	detached, cancel := context.WithTimeout(context.WithoutCancel(ctx), HandlerTimeout)
	release := context.AfterFunc(ctx, func() {
		Sleep(detached, stopGrace)
		cancel()
	})
	return detached, func() {
		release()
		cancel()
	}
}

// Signal wakes a Loop. Signals sent before it wakes count as one.
type Signal chan struct{}

// NewSignal returns a Signal with nothing pending.
func NewSignal() Signal { return make(Signal, 1) }

// Send never blocks.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Sleep waits, and reports whether ctx is still live.
func Sleep(ctx context.Context, d time.Duration) bool {
	if d > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(d):
		}
	}
	return ctx.Err() == nil
}

// Backoff returns the wait after the nth failure in a row: first, doubling up to limit, less up to
// a quarter at random.
func Backoff(n int, first, limit time.Duration) time.Duration {
	wait := min(first<<min(max(n-1, 0), 20), limit)
	return wait - rand.N(wait/4+1)
}
