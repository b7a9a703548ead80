// Package load makes a bounded number of calls, and waits for their effects.
package load

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// Closed makes calls 0 to count-1 from several workers, each of which starts a call when its last
// one ends. It stops at the first error.
func Closed(ctx context.Context, workers, count int, call func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for range min(workers, count) {
		group.Go(func() error {
			for i := int(next.Add(1)) - 1; i < count; i = int(next.Add(1)) - 1 {
				if err := context.Cause(ctx); err != nil {
					return err
				}
				if err := call(ctx, i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// maxOpenCalls bounds the calls that Open has in progress.
const maxOpenCalls = 1000

// Open starts calls 0 to count-1 on a fixed schedule, whether or not earlier ones have ended. It
// returns the rate that it achieved, which is below the one asked for if the calls fell behind.
func Open(ctx context.Context, perSecond float64, count int, call func(ctx context.Context, i int) error) (achieved float64, err error) {
	group, calls := errgroup.WithContext(ctx)
	group.SetLimit(maxOpenCalls)
	start := time.Now()
	due := func(i int) time.Time { return start.Add(time.Duration(float64(i) / perSecond * float64(time.Second))) }
	for i := 0; i < count && calls.Err() == nil; i++ {
		group.Go(func() error { return call(calls, i) })
		_ = Sleep(calls, time.Until(due(i+1))) // the loop's condition sees the error
	}
	if err := group.Wait(); err != nil {
		return 0, err
	}
	return float64(count) / time.Since(start).Seconds(), context.Cause(ctx)
}

// Sleep waits, unless ctx ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(d):
		}
	}
	return context.Cause(ctx)
}

// Patience is how long a wait may see no progress. A breaker may stay open for a minute.
const Patience = 2 * time.Minute

// Drain polls until nothing is left, and fails once the amount has not fallen for Patience.
func Drain(ctx context.Context, what string, every time.Duration, left func() (int, error)) error {
	least, progress := 0, time.Now()
	for {
		now, err := left()
		switch {
		case err != nil:
			return fmt.Errorf("waiting for %s: %w", what, err)
		case now <= 0:
			return nil
		case least == 0 || now < least:
			least, progress = now, time.Now()
		case time.Since(progress) > Patience:
			return fmt.Errorf("waiting for %s: %d left, and no progress for %s", what, now, Patience)
		}
		if err := Sleep(ctx, every); err != nil {
			return err
		}
	}
}
