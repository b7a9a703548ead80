package metrics

import (
	"context"

	"go.opentelemetry.io/otel/metric"

	"github.com/synchint/synchint/pipeline"
)

// Stages returns the function that a pipeline.Runner of these stages takes as Observe.
func Stages(meter metric.Meter, stages []pipeline.Stage) func(pipeline.Handled) {
	i := on(meter)
	var (
		parcels  = i.counter("synchint.stage.parcels", "Parcels that a stage has handled.")
		items    = i.counter("synchint.stage.items", "Intents, attempts or outcomes in the parcels that a stage has handled.")
		failures = i.counter("synchint.stage.errors", "Calls of a stage's handler that failed. Their parcels come again.")
		setAside = i.counter("synchint.stage.set_aside", "Parcels that a stage gave up on.")
		duration = i.seconds("synchint.stage.duration", "Time in one call of a stage's handler.")
	)
	byName := map[string]metric.MeasurementOption{}
	for _, stage := range stages {
		byName[stage.Name()] = labels(stageLabel.String(stage.Name()))
		for _, c := range []counter{parcels, items, failures, setAside} {
			c.add(0, byName[stage.Name()])
		}
	}
	return func(h pipeline.Handled) {
		stage := byName[h.Stage]
		duration.Record(context.Background(), h.Took.Seconds(), stage)
		switch {
		case h.Failed:
			failures.add(1, stage)
		case h.SetAside:
			setAside.add(1, stage)
		default:
			parcels.add(h.Parcels, stage)
			items.add(h.Items, stage)
		}
	}
}
