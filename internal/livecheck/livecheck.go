// Package livecheck decides whether an attempt may still be sent (P6). Prepare and dispatch both
// run it. Our own tables are consulted first, and the authority only about what passes.
package livecheck

import (
	"bytes"
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/synchint/synchint/authority"
	"github.com/synchint/synchint/internal/store"
	"github.com/synchint/synchint/pipeline"
)

// Timeout bounds the authority's part in one check.
const Timeout = 4 * time.Second

// The reasons for deferring an attempt.
const (
	reasonUnavailable = "authority_unavailable"
	reasonUnknownSlot = "slot_not_configured"
)

// Checker is safe for concurrent use.
type Checker struct {
	store      *store.Store
	authority  authority.Authority
	identities map[string]int64
	logger     *slog.Logger
	smaller    atomic.Pointer[smallerSets]
}

// smallerSets follows a time-out. An authority that is slow for each question then answers some
// sets in time, where one large set would lose every answer.
type smallerSets struct {
	size  int
	until time.Time
}

// New does no I/O.
func New(db *store.Store, auth authority.Authority, slots map[string]pipeline.Slot, logger *slog.Logger) *Checker {
	identities := map[string]int64{}
	for _, slot := range store.Slots(slots) {
		identities[slot.Name] = slot.Identity
	}
	return &Checker{store: db, authority: auth, identities: identities, logger: logger}
}

// Result is a live check. References whose attempt has moved on appear nowhere in it.
type Result struct {
	store.Checked
	// SlotBreaker is that of the first reference's slot.
	SlotBreaker store.BreakerState
}

// ToPrepare checks attempts that are registered or prepared. Like ToSend, it overwrites refs.
func (c *Checker) ToPrepare(ctx context.Context, refs []pipeline.Ref) (Result, error) {
	return c.check(ctx, refs, false)
}

// ToSend checks one slot's prepared attempts, and reads their tokens.
func (c *Checker) ToSend(ctx context.Context, refs []pipeline.Ref) (Result, error) {
	return c.check(ctx, refs, true)
}

func (c *Checker) check(ctx context.Context, refs []pipeline.Ref, toSend bool) (result Result, err error) {
	if refs = distinct(refs); len(refs) == 0 {
		return result, nil
	}
	loaded, err := c.store.LoadCandidates(ctx, refs, toSend)
	if err != nil {
		return result, err
	}
	result.SlotBreaker = loaded.SlotBreaker

	passed := loaded.Waiting[:0]
	for _, candidate := range loaded.Waiting {
		switch identity, configured := c.identities[candidate.Slot]; {
		case candidate.Denial != "":
			result.Denied = append(result.Denied, store.Held{Ref: candidate.Ref, Reason: candidate.Denial})
		case !configured: // another replica may have it
			result.Deferred = append(result.Deferred, store.Held{Ref: candidate.Ref, Reason: reasonUnknownSlot})
		case candidate.Identity != identity:
			result.Denied = append(result.Denied, store.Held{Ref: candidate.Ref, Reason: store.ReasonSlotChanged})
		default:
			passed = append(passed, candidate)
		}
	}
	if len(passed) == 0 {
		return result, nil
	}

	inquiry := inquiry{authority: c.authority, setSize: authority.MaxQuestions}
	if smaller := c.smaller.Load(); smaller != nil && time.Now().Before(smaller.until) {
		inquiry.setSize = smaller.size
	}
	verdicts := inquiry.verdicts(ctx, passed)
	if size := inquiry.tooMany / 4; size > 0 {
		c.smaller.Store(&smallerSets{size, time.Now().Add(time.Minute)})
	}
	result.Allowed = passed[:0]
	for i, candidate := range passed {
		switch verdicts[i] {
		case authority.Allowed:
			result.Allowed = append(result.Allowed, candidate)
		case authority.Denied:
			result.Denied = append(result.Denied, store.Held{Ref: candidate.Ref, Reason: store.ReasonUnauthorized})
		default:
			result.Deferred = append(result.Deferred, store.Held{Ref: candidate.Ref, Reason: reasonUnavailable})
		}
	}
	return result, c.recordHealth(ctx, inquiry, loaded.AuthorityBreaker)
}

// recordHealth tells the closer, which keeps batches open while the authority is down.
func (c *Checker) recordHealth(ctx context.Context, inquiry inquiry, breaker store.BreakerState) error {
	if inquiry.err != nil {
		c.logger.Warn("the authority failed; the attempts concerned are deferred", "outage", inquiry.outage, "error", inquiry.err)
	}
	switch {
	case inquiry.outage:
		return c.store.Trip(ctx, store.AuthorityBreaker, reasonUnavailable, 0, false)
	case breaker != store.BreakerClosed:
		return c.store.Reset(ctx, store.AuthorityBreaker)
	default:
		return nil
	}
}

// distinct sorts refs in place, and drops the repeats that joining a parcel with its duplicate brings.
func distinct(refs []pipeline.Ref) []pipeline.Ref {
	slices.SortFunc(refs, func(a, b pipeline.Ref) int {
		return cmp.Or(bytes.Compare(a.Attempt[:], b.Attempt[:]), a.Try-b.Try, cmp.Compare(a.Slot, b.Slot))
	})
	return slices.Compact(refs)
}
