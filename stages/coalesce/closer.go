package coalesce

import (
	"context"
	"errors"
	"time"

	"github.com/synchint/synchint/internal/store"
	"github.com/synchint/synchint/pipeline"
)

const (
	// idlePoll finds batches that another replica opened and did not live to close.
	idlePoll    = time.Second
	blockedPoll = 250 * time.Millisecond
	// A parcel costs as much as some hundred attempts do, so a slot that was not full rests in
	// proportion to what it closed. Below 2,000 attempts a second that adds no delay; above, it makes
	// parcels large before their fixed cost takes the processor from the product's own writes.
	restPerAttempt = 500 * time.Microsecond
	maxRest        = 50 * time.Millisecond
	// backlogWait is taken for the wait of a new batch while full parcels close one after another.
	backlogWait = 200 * time.Millisecond
)

// RunCloser closes due batches until ctx ends. Any number may run.
func (c *Coalescer) RunCloser(ctx context.Context) {
	pipeline.Loop{Name: "closer", Pass: c.closeDue, Wake: c.opened, Rest: c.rest, Logger: c.config.Logger}.Run(ctx)
}

func (c *Coalescer) closeDue(ctx context.Context) (time.Duration, error) {
	loads, err := c.store.Loads(ctx, c.slots)
	if err != nil {
		return 0, err
	}
	wait := idlePoll
	for i, load := range loads {
		switch {
		case load.NextBatch == nil:
		case *load.NextBatch > 0:
			wait = min(wait, max(*load.NextBatch, c.rest))
		default:
			slotWait, slotErr := c.closeSlot(ctx, c.slots[i], &c.turns[i], load)
			wait, err = min(wait, slotWait), errors.Join(err, slotErr)
		}
	}
	return wait, err
}

func (c *Coalescer) closeSlot(ctx context.Context, slot store.Slot, turn *turn, load store.SlotLoad) (time.Duration, error) {
	if rest := time.Until(turn.restUntil); rest > 0 {
		return rest, nil
	}
	blocked := min(max(time.Since(turn.progressAt)/10, 5*time.Millisecond), blockedPoll)
	closing := store.Closing{Slot: slot, Limit: min(load.Room(slot.MaxQueued()), pipeline.MaxRefs),
		Freshness: c.config.Delivery.Freshness, MaxTries: c.config.Delivery.MaxTries}
	// In a backlog, waiting for room for a fair-sized parcel is cheaper than filling every gap.
	if closing.Limit == 0 || turn.backlog && load.InFlight > 3*closing.Limit && closing.Limit < pipeline.MaxRefs {
		return blocked, nil
	}
	byTenant := turn.byTenant(time.Now())
	if byTenant {
		closing.AfterTenant = &turn.afterTenant
	}
	start := time.Now()
	closed, err := c.store.Close(ctx, closing)
	if err != nil {
		return 0, err
	}
	if closed.Registered > 0 {
		c.config.WakeRelay()
	}
	if closed.Due > 0 {
		turn.progressAt = time.Now()
	}
	if turn.backlog && closed.Registered == pipeline.MaxRefs {
		c.busyUntil.Store(new(time.Now().Add(backlogWait)))
	}
	full := closed.Due == closing.Limit
	if byTenant {
		turn.tookTenants(time.Now(), time.Since(start), full, closed.LastTenant)
	} else {
		turn.tookOldest(time.Since(start), full)
	}
	switch {
	case full || byTenant:
		return 0, nil
	case closed.Due == 0:
		return blocked, nil // another closer has the slot
	default:
		rest := min(max(time.Duration(closed.Due)*restPerAttempt, c.rest), maxRest)
		turn.restUntil = time.Now().Add(rest)
		if rest == maxRest {
			c.busyUntil.Store(new(turn.restUntil.Add(-c.rest))) // in time to be written by then
		}
		return rest, nil
	}
}
