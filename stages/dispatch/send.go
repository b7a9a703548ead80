package dispatch

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/synchint/synchint/internal/store"
	"github.com/synchint/synchint/pipeline"
	"github.com/synchint/synchint/providers"
)

// maxLabelBytes bounds a ticket or a group, so that a full parcel of outcomes fits a message.
const maxLabelBytes = 256

// notSent is evidence of refusal from the only party that could have sent.
var notSent = providers.Outcome{Class: providers.Refused, Reason: providers.ReasonNotSent, Uncharged: true}

// request is one call of Provider.Send, already committed as submitted.
type request struct {
	claim      uuid.UUID
	probe      bool
	candidates []store.Candidate
	pushes     []providers.Push
}

// batches splits candidates into the sets that may share a request.
func batches(candidates []store.Candidate, maxBatch int) (sets [][]store.Candidate) {
	if maxBatch > 1 {
		slices.SortStableFunc(candidates, func(a, b store.Candidate) int { return cmp.Compare(a.Target.Group, b.Target.Group) })
	}
	for len(candidates) > 0 {
		size := 1
		for size < min(maxBatch, len(candidates)) && candidates[size].Target.Group == candidates[0].Target.Group {
			size++
		}
		sets, candidates = append(sets, candidates[:size]), candidates[size:]
	}
	return sets
}

func (d *Dispatcher) pushes(candidates []store.Candidate, tokens map[uuid.UUID]providers.Token, checkedAt time.Time) []providers.Push {
	pushes := make([]providers.Push, len(candidates))
	for i, c := range candidates {
		pushes[i] = providers.Push{ID: c.Attempt, Token: tokens[c.Attempt], Platform: c.Target.Platform, Group: c.Target.Group,
			EnrolledAt: c.Target.EnrolledAt, TTL: d.config.Slot.HoldFor(), SendBy: checkedAt.Add(min(sendWindow, c.Remaining))}
	}
	return pushes
}

// start never waits. Senders are reused because growing a new goroutine's stack to the depth of an
// HTTP call costs more than the handover; capacity bounds their number.
func (d *Dispatcher) start(first request) {
	d.sending.Add(1)
	select {
	case d.idle <- first:
	default:
		go func() {
			for next := first; ; {
				d.send(next)
				select {
				case next = <-d.idle:
				case <-d.stopping.Done():
					return
				}
			}
		}()
	}
}

func (d *Dispatcher) send(r request) {
	defer d.sending.Done()
	endSpans := d.startSpans(r)
	results := d.call(r.pushes)
	for i := range results {
		d.clean(&results[i], r.pushes[i].Token)
	}
	endSpans(results)
	// The breaker hears first, so that the capacity is not spent on the same outage again.
	d.breaker.observe(results, r.probe)
	d.outcomes.add(r.outcomes(results))
	d.capacity.give(len(r.pushes))
}

// call returns one outcome per push, whatever the provider does.
func (d *Dispatcher) call(pushes []providers.Push) (results []providers.Outcome) {
	if now := time.Now(); slices.ContainsFunc(pushes, func(p providers.Push) bool { return now.After(p.SendBy) }) {
		return repeat(notSent, len(pushes))
	}
	defer func() {
		if cause := recover(); cause != nil {
			// Only the type, since the value may hold a token.
			d.config.Logger.Error("the provider panicked; its pushes are quarantined", "panic", fmt.Sprintf("%T", cause))
			results = repeat(providers.Outcome{Reason: "provider_panic"}, len(pushes))
		}
	}()
	ctx, cancel := context.WithTimeout(context.Background(), d.config.Delivery.SendTimeout)
	defer cancel()
	defer d.sends.Time(time.Now())
	if results = d.config.Slot.Provider.Send(ctx, pushes); len(results) != len(pushes) {
		return repeat(providers.Outcome{Reason: "wrong_outcome_count"}, len(pushes))
	}
	return slices.Clone(results) // the provider may reuse its slice
}

// clean makes any provider's outcome safe to publish and store (P8).
func (d *Dispatcher) clean(result *providers.Outcome, token providers.Token) {
	label := func(text string, limit int) string {
		if strings.Contains(text, token.Reveal()) {
			return "redacted"
		}
		return store.PlainText(text, limit)
	}
	result.Reason, result.Group = label(result.Reason, store.MaxReasonBytes), label(result.Group, maxLabelBytes)
	if result.Class == providers.Uncertain {
		result.Reason = cmp.Or(result.Reason, "unknown")
	}
	poller, polls := d.config.Slot.Provider.(providers.ReceiptPoller)
	if polls && result.Class == providers.Accepted {
		result.Ticket, result.RetryAfter = label(result.Ticket, maxLabelBytes), poller.ReceiptDelay()
	} else {
		result.Ticket = ""
	}
}

func (r request) outcomes(results []providers.Outcome) []pipeline.Outcome {
	outcomes := make([]pipeline.Outcome, len(results))
	for i, c := range r.candidates {
		outcomes[i] = pipeline.Outcome{Ref: c.Ref, Claim: r.claim, Outcome: results[i],
			Tenant: c.Target.Tenant, Recipient: c.Target.Recipient, Device: c.Target.Device}
	}
	return outcomes
}

func repeat(outcome providers.Outcome, count int) []providers.Outcome {
	return slices.Repeat([]providers.Outcome{outcome}, count)
}
