package metrics

import (
	"go.opentelemetry.io/otel/metric"

	"github.com/synchint/synchint/internal/store"
)

// Checks counts what live checks held back. It is safe for concurrent use.
type Checks struct{ denied, deferred, expired counter }

// NewChecks takes a nil meter to mean no metrics.
func NewChecks(meter metric.Meter) Checks {
	i := on(meter)
	return Checks{
		denied:   i.counter("synchint.attempts.denied", "Attempts that a live check ended."),
		deferred: i.counter("synchint.attempts.deferred", "Times that a live check made an attempt wait, with no try spent."),
		expired:  i.expired(),
	}
}

// Count takes a check that has been committed. Its reasons are synchint's own words, never a provider's.
func (c Checks) Count(checked store.Checked) {
	for kind, count := range tally(checked.Denied) {
		if kind.reason == store.ReasonExpired {
			c.expired.add(count)
		} else {
			c.denied.add(count, kind.labels())
		}
	}
	for kind, count := range tally(checked.Deferred) {
		c.deferred.add(count, kind.labels())
	}
}

type heldKind struct{ slot, reason string }

func (k heldKind) labels() metric.AddOption {
	return labels(slotLabel.String(k.slot), reasonLabel.String(k.reason))
}

func tally(held []store.Held) map[heldKind]int {
	counts := map[heldKind]int{}
	for _, h := range held {
		counts[heldKind{h.Slot, h.Reason}]++
	}
	return counts
}
