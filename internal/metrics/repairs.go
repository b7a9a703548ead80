package metrics

import "go.opentelemetry.io/otel/metric"

// Repairs counts what the sweeper had to do. It is safe for concurrent use.
type Repairs struct{ redriven, quarantined, expired counter }

var noOutcome = labels(reasonLabel.String("no_outcome"))

// NewRepairs takes a nil meter to mean no metrics.
func NewRepairs(meter metric.Meter) Repairs {
	i := on(meter)
	r := Repairs{i.counter("synchint.parcels.redriven", "Parcels published again because the broker lost them."), i.quarantined(), i.expired()}
	r.Redriven(0)
	r.Quarantined(0)
	r.Expired(0)
	return r
}

// Redriven counts parcels.
func (r Repairs) Redriven(count int) { r.redriven.add(count) }

// Quarantined counts tries that have no outcome.
func (r Repairs) Quarantined(count int) { r.quarantined.add(count, noOutcome) }

// Expired counts attempts.
func (r Repairs) Expired(count int) { r.expired.add(count) }
