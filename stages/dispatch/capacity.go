package dispatch

import (
	"context"
	"time"

	"golang.org/x/time/rate"

	"github.com/synchint/synchint/pipeline"
)

// gatherTime is how long a full slot collects freed capacity, so that it does not pay for a check
// and a commit for every single send that finishes.
const gatherTime = 10 * time.Millisecond

// capacity is the slot's limits on sends in flight and sends a second. All waiting for either is
// done here, before the final check.
type capacity struct {
	// inFlight holds one element per send; taking lets one taker gather at a time.
	inFlight chan struct{}
	taking   chan struct{}
	rate     *rate.Limiter
}

func newCapacity(slot pipeline.Slot) *capacity {
	c := &capacity{inFlight: make(chan struct{}, slot.MaxSending()), taking: make(chan struct{}, 1)}
	if info := slot.Provider.Info(); info.Rate > 0 {
		// The burst comes out of the rate, so that no one second holds more than the provider allows.
		burst := max(min(max(info.MaxBatch, info.Rate/10), info.Rate/2), 1)
		c.rate = rate.NewLimiter(rate.Limit(max(info.Rate-burst, 1)), burst)
	}
	return c
}

// take waits for room for at least one send, and returns how many it got, up to want.
func (c *capacity) take(ctx context.Context, want int) (int, error) {
	if err := put(ctx, c.taking); err != nil {
		return 0, err
	}
	defer func() { <-c.taking }()
	if want = min(want, cap(c.inFlight)); c.rate != nil {
		want = min(want, c.rate.Burst())
	}
	if err := put(ctx, c.inFlight); err != nil {
		return 0, err
	}
	gathering, cancel := context.WithTimeout(ctx, gatherTime)
	defer cancel()
	taken := 1
	for taken < want && put(gathering, c.inFlight) == nil {
		taken++
	}
	err := ctx.Err()
	if c.rate != nil {
		err = c.rate.WaitN(ctx, taken)
	}
	if err != nil {
		c.give(taken)
		return 0, err
	}
	return taken, nil
}

func (c *capacity) give(count int) {
	for range count {
		<-c.inFlight
	}
}

func put(ctx context.Context, semaphore chan<- struct{}) error {
	select {
	case semaphore <- struct{}{}:
		return nil
	default:
	}
	select {
	case semaphore <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
