package console

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/synchint/synchint/internal/store"
	"github.com/synchint/synchint/nats"
	"github.com/synchint/synchint/stages/coalesce"
	"github.com/synchint/synchint/stages/dispatch"
	"github.com/synchint/synchint/stages/invalidate"
	"github.com/synchint/synchint/stages/prepare"
	"github.com/synchint/synchint/stages/receipts"
)

// lateAfter is the wait, in seconds, from which a station is marked as behind.
const lateAfter = 30

// station is one box in the picture of the pipeline.
type station struct {
	Name string
	// Figure is a rate or, where there is none to show, a count.
	Figure, Unit string
	// Lag counts the parcels that the stage has not acknowledged, if the broker was asked.
	Lag *int
	// Waiting is the station's backlog in Postgres, if it has one.
	Waiting *store.Backlog
	// Aside marks a stage that is not on a push's path.
	Aside bool
}

func (s station) Late() bool { return s.Waiting != nil && s.Waiting.OldestSeconds >= lateAfter }

func backlogAt(status store.PipelineStatus, step string) *store.Backlog {
	return &status.Backlog[slices.IndexFunc(status.Backlog, func(b store.Backlog) bool { return b.Step == step })]
}

// tenantFlow has only backlogs, since the broker's parcels mix tenants.
func tenantFlow(status store.PipelineStatus) []station {
	counting := func(name, step string) station {
		waiting := backlogAt(status, step)
		return station{Name: name, Figure: bounded(waiting.Count), Unit: waiting.Unit, Waiting: waiting}
	}
	batches := counting("Open batches", "pacing")
	batches.Waiting = backlogAt(status, "close")
	return []station{counting("Outbox", "relay"), counting("Coalesce", "coalesce"), batches, counting("Prepare", "prepare"), counting("Dispatch", "dispatch")}
}

// deploymentFlow adds rates and lag to the backlogs. stream is nil while NATS is away.
func (c *console) deploymentFlow(ctx context.Context, status store.PipelineStatus, stream *nats.State) ([]station, error) {
	appended, err := c.store.IntentsAppended(ctx)
	if err != nil {
		return nil, err
	}
	flow := append(tenantFlow(status), station{Name: "Receipts"}, station{Name: "Invalidate", Aside: true})
	flow[0].Figure, flow[0].Unit = c.rate("outbox", sample{time.Now(), appended}), "intents/s"
	for i, stage := range []string{1: coalesce.Name, 3: prepare.Name, dispatch.Name, receipts.Name, invalidate.Name} {
		if stage == "" {
			continue
		}
		if flow[i].Figure, flow[i].Unit = unknown, "parcels/s"; stream != nil {
			lag := sumOfStage(stream, stage)
			flow[i].Figure, flow[i].Lag = c.rate(stage, sample{stream.SeenAt, lag.Taken}), new(int(lag.Waiting))
		}
	}
	return flow, nil
}

// sumOfStage adds up dispatch's consumers, of which each slot has one.
func sumOfStage(stream *nats.State, stage string) (sum nats.Lag) {
	for name, lag := range stream.Consumers {
		if name == stage || stage == dispatch.Name && strings.HasPrefix(name, stage+"-") {
			sum.Taken, sum.Waiting = sum.Taken+lag.Taken, sum.Waiting+lag.Waiting
		}
	}
	return sum
}

func (c *console) rate(counter string, now sample) string {
	if rate, known := c.rates.of(counter, now); known {
		return compact(rate)
	}
	return unknown
}
