// Package sweeper does what no message announces: it re-drives lost parcels, ends backoffs, expires
// attempts, quarantines stale submissions and prunes. Every timer is a column on the database's
// clock, so any number of sweepers may run and none remembers anything that matters.
package sweeper

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/synchint/synchint/internal/metrics"
	"github.com/synchint/synchint/internal/store"
	"github.com/synchint/synchint/nats"
	"github.com/synchint/synchint/pipeline"
)

const (
	interval   = time.Second
	claimLimit = 200
	rowLimit   = 2000
	maxSkip    = 10 * time.Second
)

// pass does a bounded amount of work, and returns how long to wait before the next.
type pass = func(context.Context) (time.Duration, error)

// Sweeper needs every field.
type Sweeper struct {
	Store  *store.Store
	Broker *nats.Broker
	Slots  []store.Slot
	// Retirers are the stages that retire parcel rows, one for each feed that has rows.
	Retirers  []pipeline.Stage
	Retention time.Duration
	Repairs   metrics.Repairs
	Logger    *slog.Logger
}

// Run blocks until ctx ends. Housekeeping has loops of its own, so it never holds up a repair.
func (s Sweeper) Run(ctx context.Context) {
	var loops sync.WaitGroup
	for name, job := range map[string]pass{
		"sweeper": s.sweeper(), "pruner": s.pruner(), "vacuum": s.vacuum, "tally": s.tally,
	} {
		loops.Go(func() {
			// The first wait lets receipts store the outcomes that arrived while nothing ran.
			if pipeline.Sleep(ctx, interval) {
				pipeline.Loop{Name: name, Pass: job, Logger: s.Logger}.Run(ctx)
			}
		})
	}
	loops.Wait()
}

// sweeper returns the pass that repairs.
func (s Sweeper) sweeper() pass {
	// These read every due retry or every parcel, so they must not run for each parcel of retries that leaves.
	expire, redrive := sparingly(s.expire), sparingly(s.redrive)
	return func(ctx context.Context) (time.Duration, error) {
		chores, err := s.Store.Chores(ctx)
		if err != nil {
			return 0, err
		}
		wait := interval
		do := func(needed bool, chore pass) {
			if needed {
				next, choreErr := chore(ctx)
				wait, err = min(wait, next), errors.Join(err, choreErr)
			}
		}
		do(chores.StaleClaims, s.quarantine)
		do(chores.OldParcels || chores.Backoffs, expire)
		do(chores.OldParcels, redrive)
		do(chores.Backoffs, s.endBackoffs)
		return wait, err
	}
}

// sparingly skips a chore until ten times its last run has passed. A failed run does not count.
func sparingly(chore pass) pass {
	var nextAt time.Time
	return func(ctx context.Context) (time.Duration, error) {
		start := time.Now()
		if start.Before(nextAt) {
			return interval, nil
		}
		wait, err := chore(ctx)
		if err == nil {
			nextAt = time.Now().Add(min(10*time.Since(start), maxSkip))
		}
		return wait, err
	}
}

func (s Sweeper) expire(ctx context.Context) (time.Duration, error) {
	expired, err := s.Store.Expire(ctx, 5*rowLimit)
	s.Repairs.Expired(expired)
	return interval, err
}

func (s Sweeper) quarantine(ctx context.Context) (time.Duration, error) {
	claims, quarantined, err := s.Store.QuarantineStale(ctx, claimLimit)
	if quarantined > 0 {
		s.Repairs.Quarantined(quarantined)
		s.Logger.Warn("quarantined submissions that have no outcome", "count", quarantined)
	}
	if claims == claimLimit {
		return 0, err
	}
	return interval, err
}

func (s Sweeper) redrive(ctx context.Context) (time.Duration, error) {
	state, err := s.Broker.State()
	if err != nil {
		return interval, nil // nothing can be told lost, or sent again, until the broker is back
	}
	// Only a parcel placed well before the broker was asked can be judged by its answer.
	seen := store.StreamState{Age: time.Since(state.SeenAt) + interval/2, Stream: state.Stream,
		FirstSequence: state.FirstSequence, LastSequence: state.LastSequence, Floors: map[string]uint64{}}
	for _, stage := range s.Retirers {
		seen.Floors[stage.Subject()] = state.Consumers[stage.Name()].Floor
	}
	lost, err := s.Store.RedriveLost(ctx, seen)
	if lost > 0 {
		s.Repairs.Redriven(lost)
		s.Logger.Warn("re-driving parcels that the broker lost", "count", lost)
		s.Broker.WakeRelay()
	}
	return interval, err
}

func (s Sweeper) endBackoffs(ctx context.Context) (time.Duration, error) {
	loads, err := s.Store.Loads(ctx, s.Slots)
	wait := interval
	for i, load := range loads {
		if load.NextRetry == nil || load.Breaker == store.BreakerOpen {
			continue
		}
		if *load.NextRetry > 0 {
			wait = min(wait, max(*load.NextRetry, interval/10))
			continue
		}
		// An allowance beyond the closer's, so that new work cannot starve retries.
		room := min(load.Room(2*s.Slots[i].MaxQueued()), pipeline.MaxRefs)
		ended, err := s.Store.EndBackoffs(ctx, s.Slots[i].Name, room)
		if err != nil {
			return 0, err
		}
		if wait = min(wait, interval/10); ended > 0 {
			s.Broker.WakeRelay()
		}
		if ended == pipeline.MaxRefs {
			wait = 0
		}
	}
	return wait, err
}
