package metrics

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/synchint/synchint/pipeline"
	"github.com/synchint/synchint/providers"
)

const classes = providers.RefusedFinal + 1

// Sends measures one slot's calls to its provider. It is safe for concurrent use.
type Sends struct {
	instruments
	outcomes, quarantined counter
	duration              metric.Float64Histogram
	slot                  metric.MeasurementOption
	// These are built once, so that timing a request allocates nothing.
	timed   []metric.RecordOption
	byClass [classes]metric.AddOption
}

var uncertain = labels(reasonLabel.String("uncertain"))

// NewSends takes a nil meter to mean no metrics.
func NewSends(meter metric.Meter, slot string) *Sends {
	i := on(meter)
	s := &Sends{instruments: i, quarantined: i.quarantined(), slot: labels(slotLabel.String(slot)),
		outcomes: i.counter("synchint.send.outcomes", "Tries by outcome. Accepted means that the provider took the push, not that the device got it."),
		duration: i.seconds("synchint.send.duration", "Time that one request to a provider took.")}
	s.timed = []metric.RecordOption{s.slot}
	for class := range classes {
		s.byClass[class] = labels(slotLabel.String(slot), attribute.String("outcome", class.String()))
		s.outcomes.add(0, s.byClass[class])
	}
	s.quarantined.add(0, uncertain)
	return s
}

// Time records a request that began at start.
func (s *Sends) Time(start time.Time) {
	s.duration.Record(context.Background(), time.Since(start).Seconds(), s.timed...)
}

// Count takes a parcel of outcomes.
func (s *Sends) Count(outcomes []pipeline.Outcome) {
	var counts [classes]int
	for i := range outcomes {
		class := outcomes[i].Class
		if class >= classes { // as the store reads it
			class = providers.Uncertain
		}
		counts[class]++
	}
	for class, count := range counts {
		if count > 0 {
			s.outcomes.add(count, s.byClass[class])
		}
	}
	s.quarantined.add(counts[providers.Uncertain], uncertain)
}

// Watch reports the sends in flight, and their limit, until stop is called.
func (s *Sends) Watch(inFlight func() int, limit int) (stop func()) {
	sending := s.gauge("synchint.sends.in_flight", "", "Send capacity that this process is using.")
	allowed := s.gauge("synchint.sends.limit", "", "The slot's concurrency in this process.")
	return s.watch(func(_ context.Context, o metric.Observer) {
		o.ObserveFloat64(sending, float64(inFlight()), s.slot)
		o.ObserveFloat64(allowed, float64(limit), s.slot)
	}, sending, allowed)
}
