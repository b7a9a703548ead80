// Package metrics defines every instrument that synchint reports. Labels take their values from the
// configuration or from fixed lists, so no id or token can reach one and their number is bounded.
//
// Counters that an alert watches start at zero, because Prometheus sees no increase in a series'
// first sample.
package metrics

import (
	"context"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"
)

const (
	stageLabel  = attribute.Key("stage")
	slotLabel   = attribute.Key("slot")
	reasonLabel = attribute.Key("reason")
)

// instruments makes a meter's instruments. Asking twice for one name gives the same series.
type instruments struct{ meter metric.Meter }

// on treats a nil meter as one that discards.
func on(meter metric.Meter) instruments {
	if meter == nil {
		return instruments{noop.Meter{}}
	}
	return instruments{meter}
}

// usable hands an error to OpenTelemetry's handler: a fault in reporting must not stop the pipeline.
func usable[T any](instrument T, err error) T {
	if err != nil {
		otel.Handle(err)
	}
	return instrument
}

type counter struct{ metric.Int64Counter }

func (c counter) add(count int, options ...metric.AddOption) {
	c.Add(context.Background(), int64(count), options...)
}

func (i instruments) counter(name, help string) counter {
	return counter{usable(i.meter.Int64Counter(name, metric.WithDescription(help)))}
}

func (i instruments) seconds(name, help string) metric.Float64Histogram {
	return usable(i.meter.Float64Histogram(name, metric.WithDescription(help), metric.WithUnit("s"),
		metric.WithExplicitBucketBoundaries(.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30)))
}

func (i instruments) gauge(name, unit, help string) metric.Float64ObservableGauge {
	return usable(i.meter.Float64ObservableGauge(name, metric.WithDescription(help), metric.WithUnit(unit)))
}

func labels(pairs ...attribute.KeyValue) metric.MeasurementOption {
	return metric.WithAttributeSet(attribute.NewSet(pairs...))
}

// Two parts of the pipeline report each of these.

func (i instruments) quarantined() counter {
	return i.counter("synchint.attempts.quarantined", "Tries quarantined, because the provider's answer was uncertain or no outcome was stored.")
}

func (i instruments) expired() counter {
	return i.counter("synchint.attempts.expired", "Attempts found waiting past their freshness deadline.")
}

// watch calls observe whenever metrics are collected, and never otherwise, until stop is called.
func (i instruments) watch(observe func(context.Context, metric.Observer), gauges ...metric.Observable) (stop func()) {
	registration, err := i.meter.RegisterCallback(func(ctx context.Context, o metric.Observer) error {
		observe(ctx, o)
		return nil
	}, gauges...)
	if err != nil {
		otel.Handle(err)
		return func() {}
	}
	return func() { _ = registration.Unregister() } // nothing is left to do about a failure
}
