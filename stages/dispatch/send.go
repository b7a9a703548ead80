package dispatch

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/synchint/synchint/internal/store"
	"github.com/synchint/synchint/providers"
)

// maxLabelBytes bounds a ticket or a group, so that a full parcel of outcomes fits a message.
const maxLabelBytes = 256

// notSent is evidence of refusal from the only party that could have sent.
var notSent = providers.Outcome{Class: providers.Refused, Reason: providers.ReasonNotSent, Uncharged: true}

// request is one call of Provider.Send, already committed as submitted.
type request struct {
	*flight
	probe bool
	// from is the index in the flight of the first of pushes.
	from   int
	pushes []providers.Push
}

// launch starts sending what a submission claimed, in requests of one group each.
func (d *Dispatcher) launch(claim uuid.UUID, claimed []store.Candidate, checkedAt time.Time, probe bool) {
	if d.info.MaxBatch > 1 {
		slices.SortStableFunc(claimed, func(a, b store.Candidate) int { return cmp.Compare(a.Target.Group, b.Target.Group) })
	}
	pushes := make([]providers.Push, len(claimed))
	for i := range claimed {
		c := &claimed[i]
		pushes[i] = providers.Push{ID: c.Attempt, Token: c.Token, Platform: c.Target.Platform, Group: c.Target.Group,
			EnrolledAt: c.Target.EnrolledAt, TTL: d.config.Slot.HoldFor(), SendBy: checkedAt.Add(min(sendWindow, c.Remaining))}
	}
	flight := d.newFlight(claim, claimed)
	for from, to := 0, 1; from < len(pushes); to++ {
		if to == len(pushes) || to-from >= d.info.MaxBatch || pushes[to].Group != pushes[from].Group {
			d.start(request{flight, probe, from, pushes[from:to:to]})
			from = to
		}
	}
}

// start never waits. Senders are reused because growing a new goroutine's stack to the depth of an
// HTTP call costs more than the handover; capacity bounds their number.
func (d *Dispatcher) start(first request) {
	d.sending.Add(1)
	select {
	case d.idle <- first:
	default:
		go d.sender(first)
	}
}

// stackPadding deepens each sender's stack. Go sizes a new goroutine's stack by the average in use,
// and net/http starts one per request; with shallow senders, each would be grown and copied twice.
const stackPadding = 3 << 10

func (d *Dispatcher) sender(next request) {
	var padding [stackPadding]byte
	defer runtime.KeepAlive(&padding)
	for {
		d.send(next)
		select {
		case next = <-d.idle:
		case <-d.stopping.Done():
			return
		}
	}
}

func (d *Dispatcher) send(r request) {
	defer d.sending.Done()
	endSpans := d.startSpans(r)
	results := d.call(r.ctx, r.pushes)
	for i := range results {
		d.clean(&results[i], r.pushes[i].Token)
	}
	endSpans(results)
	// The breaker hears first, so that the capacity is not spent on the same outage again.
	d.breaker.observe(results, r.probe)
	r.land(r.from, results)
	d.capacity.give(len(r.pushes))
}

// call returns one outcome per push, whatever the provider does.
func (d *Dispatcher) call(ctx context.Context, pushes []providers.Push) (results []providers.Outcome) {
	now := time.Now()
	if slices.ContainsFunc(pushes, func(p providers.Push) bool { return now.After(p.SendBy) }) {
		return repeat(notSent, len(pushes))
	}
	defer func() {
		if cause := recover(); cause != nil {
			// Only the type, since the value may hold a token.
			d.config.Logger.Error("the provider panicked; its pushes are quarantined", "panic", fmt.Sprintf("%T", cause))
			results = repeat(providers.Outcome{Reason: "provider_panic"}, len(pushes))
		}
	}()
	defer d.sends.Time(now)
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

func repeat(outcome providers.Outcome, count int) []providers.Outcome {
	return slices.Repeat([]providers.Outcome{outcome}, count)
}
