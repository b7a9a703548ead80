package dispatch

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/synchint/synchint/internal/livecheck"
	"github.com/synchint/synchint/internal/store"
	"github.com/synchint/synchint/providers"
)

const (
	// tripAfter is the run of failed requests that opens a breaker.
	tripAfter = 5
	// maxOpen bounds what one Retry-After can do to a whole slot.
	maxOpen      = time.Hour
	writeTimeout = 5 * time.Second
	reasonDown   = "slot_down"
)

// breaker counts this process's failures. Once tripped, its state is a row that all processes
// share: open, it lets nothing through; half-open, one probe.
type breaker struct {
	store  *store.Store
	slot   string
	logger *slog.Logger

	mu       sync.Mutex
	failures int
	// retryAt is the latest that the current run of failures has asked us to wait for.
	retryAt time.Time
	// openUntil covers the moment before the row is written, and spares writing it for each failure.
	openUntil time.Time
}

// permit defers the attempts that the breaker holds back. It reports whether what is left is a probe.
func (b *breaker) permit(ctx context.Context, result *livecheck.Result, probeLease time.Duration) (probe bool, err error) {
	b.mu.Lock()
	justTripped := time.Now().Before(b.openUntil)
	if result.SlotBreaker == store.BreakerClosed && !justTripped && b.failures >= tripAfter {
		b.failures, b.retryAt = 0, time.Time{} // another replica's probe has closed it
	}
	b.mu.Unlock()
	switch {
	case len(result.Allowed) == 0 || result.SlotBreaker == store.BreakerClosed && !justTripped:
		return false, nil
	case result.SlotBreaker == store.BreakerHalfOpen:
		probe, err = b.store.ClaimProbe(ctx, b.slot, probeLease)
	}
	if probe {
		result.Defer(1, reasonDown)
	} else {
		result.Defer(0, reasonDown)
	}
	return probe, err
}

// observe takes the outcomes of one request, which counts once however many pushes it had.
func (b *breaker) observe(results []providers.Outcome, probe bool) {
	var write func(context.Context) error
	switch first := results[0]; {
	case anyAnswered(results):
		if b.succeed(); probe {
			b.logger.Info("the slot's breaker has closed")
			write = func(ctx context.Context) error { return b.store.Reset(ctx, b.slot) }
		}
	case isFailure(first) || probe:
		wait, failures, trips := b.fail(first.RetryAfter, probe)
		if failures == 1 && first.SlotWide && first.Class == providers.RefusedFinal {
			b.logger.Error("the provider refuses this slot's credentials or settings; check them with `synchint doctor --send`", "reason", first.Reason)
		}
		if trips {
			b.logger.Warn("the slot's breaker is open; new work waits in open batches", "reason", first.Reason)
			write = func(ctx context.Context) error { return b.store.Trip(ctx, b.slot, first.Reason, wait, probe) }
		}
	}
	if write == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), writeTimeout)
	defer cancel()
	if err := write(ctx); err != nil {
		b.logger.Error("cannot share the breaker's state", "error", err) // the next failure or probe tries again
	}
}

func isFailure(result providers.Outcome) bool {
	return result.Class == providers.Uncertain || result.SlotWide
}

// anyAnswered reports whether the provider showed that it works. A push never sent shows nothing.
func anyAnswered(results []providers.Outcome) bool {
	for _, result := range results {
		if !isFailure(result) && !result.Withheld() {
			return true
		}
	}
	return false
}

func (b *breaker) succeed() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.failures, b.retryAt = 0, time.Time{}
}

func (b *breaker) fail(retryAfter time.Duration, probe bool) (wait time.Duration, failures int, trips bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	if asked := now.Add(min(retryAfter, maxOpen)); asked.After(b.retryAt) {
		b.retryAt = asked
	}
	b.failures++
	wait = b.retryAt.Sub(now)
	alreadyOpen := now.Before(b.openUntil) && b.retryAt.Before(b.openUntil.Add(time.Second))
	if trips = probe || b.failures >= tripAfter && !alreadyOpen; trips {
		b.openUntil = now.Add(max(wait, time.Second))
	}
	return wait, b.failures, trips
}
