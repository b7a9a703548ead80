package metrics

import (
	"context"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/synchint/synchint/internal/store"
	"github.com/synchint/synchint/nats"
)

const (
	// statusLife bounds the queries that scrapes can cause, since a scrape needs no key.
	statusLife = 2 * time.Second
	// statusTimeout leaves time to answer a scrape while Postgres hangs.
	statusTimeout = 3 * time.Second
)

// breakerStates are indexed by the value that is reported.
var breakerStates = []string{"ok", "probing", "down"}

// WatchDeployment reports what all processes share, until stop is called. It asks Postgres only
// when metrics are collected. What cannot be read is left out, never reported as zero.
func WatchDeployment(meter metric.Meter, db *store.Store, broker *nats.Broker, slots []store.Slot) (stop func()) {
	i := on(meter)
	var (
		up         = i.gauge("synchint.dependency.up", "", "Whether this process can use PostgreSQL, and NATS.")
		lag        = i.gauge("synchint.consumer.lag", "", "Parcels that a stage has not acknowledged.")
		backlog    = i.gauge("synchint.backlog", "", "Work that waits at a step. Counting stops at 10,000 rows.")
		age        = i.gauge("synchint.backlog.age", "s", "How long the oldest work at a step has waited.")
		slot       = i.gauge("synchint.slot.breaker", "", "A slot's breaker: 0 ok, 1 probing, 2 down.")
		authority  = i.gauge("synchint.authority.breaker", "", "The authority's breaker: 0 ok, 1 probing, 2 down.")
		quarantine = i.gauge("synchint.quarantine.size", "", "Attempts now in quarantine. Counting stops at 10,000.")
		xmin       = i.gauge("synchint.postgres.xmin_age", "", "How many transactions old the database's oldest snapshot is.")
	)
	cache := &statusCache{db: db}
	return i.watch(func(ctx context.Context, o metric.Observer) {
		works := func(dependency string, err error) bool {
			value := 0.0
			if err == nil {
				value = 1
			}
			o.ObserveFloat64(up, value, labels(attribute.String("dependency", dependency)))
			return err == nil
		}
		if state, err := broker.State(); works("nats", err) {
			for name, consumer := range state.Consumers {
				o.ObserveFloat64(lag, float64(consumer.Waiting), labels(stageLabel.String(name)))
			}
		}
		if status, err := cache.read(ctx); works("postgres", err) {
			for _, waiting := range status.Backlog {
				step := labels(attribute.String("step", waiting.Step))
				o.ObserveFloat64(backlog, float64(waiting.Count.Count), step)
				o.ObserveFloat64(age, waiting.OldestSeconds, step)
			}
			for _, s := range slots {
				o.ObserveFloat64(slot, severity(status.Slot(s.Name)), labels(slotLabel.String(s.Name)))
			}
			o.ObserveFloat64(authority, severity(status.Authority))
			o.ObserveFloat64(quarantine, float64(status.Quarantined.Count))
			o.ObserveFloat64(xmin, float64(status.OldestXminAge))
		}
	}, up, lag, backlog, age, slot, authority, quarantine, xmin)
}

func severity(health store.Health) float64 { return float64(slices.Index(breakerStates, health.State)) }

type statusCache struct {
	db *store.Store

	mu     sync.Mutex
	readAt time.Time
	status store.PipelineStatus
	err    error
}

func (c *statusCache) read(ctx context.Context) (store.PipelineStatus, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.readAt) > statusLife {
		ctx, cancel := context.WithTimeout(ctx, statusTimeout)
		defer cancel()
		c.status, c.err = c.db.Status(ctx, nil)
		c.readAt = time.Now()
	}
	return c.status, c.err
}
