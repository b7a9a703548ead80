package synchint

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	natsgo "github.com/nats-io/nats.go"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/synchint/synchint/authority"
	"github.com/synchint/synchint/devices"
	"github.com/synchint/synchint/pipeline"
	"github.com/synchint/synchint/stages/coalesce"
	"github.com/synchint/synchint/stages/dispatch"
	"github.com/synchint/synchint/stages/invalidate"
	"github.com/synchint/synchint/stages/prepare"
	"github.com/synchint/synchint/stages/receipts"
)

type (
	// Slot is one provider with one app identity and environment.
	Slot = pipeline.Slot
	// Pace limits how often a device is woken.
	Pace = pipeline.Pace
	// Delivery bounds every attempt.
	Delivery = pipeline.Delivery
)

const (
	stageRelay   = "relay"
	stageSweeper = "sweeper"
	maxSlots     = 200
	// scope names synchint to OpenTelemetry.
	scope = "github.com/synchint/synchint"
)

// StageNames lists the built-in stages.
func StageNames() []string {
	return []string{stageRelay, invalidate.Name, coalesce.Name, prepare.Name, dispatch.Name, receipts.Name, stageSweeper}
}

// Config holds built values. The Service closes none of them.
type Config struct {
	// Pool should allow about 8 connections, and 2 more per slot. Required.
	Pool *pgxpool.Pool
	// NATS should be made with nats.Options(), so that it outlives outages. Required.
	NATS *natsgo.Conn
	// PrivateNATS says that NATS is a server embedded in this process. Run then refuses to start
	// beside another such process, since each would reach only some of the connected clients.
	PrivateNATS bool
	// Namespace starts every subject and names the stream. Default "synchint".
	Namespace string
	// StreamReplicas is how many servers store the stream. Default 3 on a cluster that has them, else 1.
	StreamReplicas int
	// StreamMaxBytes bounds the stream. Default 1 GiB.
	StreamMaxBytes int64

	// Keyset seals tokens. Required.
	Keyset *devices.Keyset
	// Authority says who may still be told of a topic. Required; see authority.AllowAll.
	Authority authority.Authority
	// Slots are by name. With none, only invalidations are sent.
	Slots    map[string]Slot
	Delivery Delivery
	// Retention is how long finished attempts are kept. The stream keeps nothing longer. Default 7 days.
	Retention time.Duration

	// Stages names the built-in stages that this process runs. Nil means all; an empty list, none.
	Stages []string
	// CustomStages are the product's own, made with pipeline.NewStage.
	CustomStages []pipeline.Stage

	// Logger defaults to slog.Default.
	Logger *slog.Logger
	// TracerProvider defaults to OpenTelemetry's global one.
	TracerProvider trace.TracerProvider
	// MeterProvider defaults to OpenTelemetry's global one. docs/monitoring.md lists the metrics.
	MeterProvider metric.MeterProvider
}

func (c Config) withDefaults() Config {
	c.Delivery = c.Delivery.WithDefaults()
	c.Retention = cmp.Or(c.Retention, 7*24*time.Hour)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.Slots = maps.Clone(c.Slots)
	if c.TracerProvider == nil {
		c.TracerProvider = otel.GetTracerProvider()
	}
	if c.MeterProvider == nil {
		c.MeterProvider = otel.GetMeterProvider()
	}
	if c.Stages == nil {
		c.Stages = StageNames()
	}
	return c
}

func (c Config) check() error {
	problems := []error{c.Delivery.Check(), checkCustom(c.CustomStages)}
	require := func(holds bool, format string, args ...any) {
		if !holds {
			problems = append(problems, fmt.Errorf(format, args...))
		}
	}
	require(c.Pool != nil, "Pool is required")
	require(c.NATS != nil, "NATS is required")
	require(c.Keyset != nil, "Keyset is required; make one with devices.GenerateKeyset and keep it")
	require(c.Authority != nil, "Authority is required: authority.SQL, authority.HTTP, your own, or authority.AllowAll to skip the check")
	require(c.Retention >= time.Second, "retention must be at least 1s, got %s", c.Retention)
	require(len(c.Slots) <= maxSlots, "slots must number at most %d, got %d", maxSlots, len(c.Slots))
	for _, name := range c.Stages {
		require(slices.Contains(StageNames(), name), "unknown stage %q; the stages are %s", name, strings.Join(StageNames(), ", "))
	}
	for _, name := range slices.Sorted(maps.Keys(c.Slots)) {
		err := errors.Join(pipeline.CheckName("its name", name), c.Slots[name].Check())
		require(err == nil, "slots.%s: %w", name, err)
	}
	return errors.Join(problems...)
}

func checkCustom(stages []pipeline.Stage) error {
	taken := StageNames()
	for _, stage := range stages {
		name := stage.Name()
		switch err := pipeline.CheckName("a custom stage's name", name); {
		case err != nil:
			return err
		case slices.Contains(taken, name) || strings.HasPrefix(name, dispatch.Name+"-"):
			return fmt.Errorf("the stage name %q is taken; choose another", name)
		case stage.Workers < 1 || stage.Workers > 256:
			return fmt.Errorf("stage %s: Workers must be from 1 to 256, got %d", name, stage.Workers)
		}
		taken = append(taken, name)
	}
	return nil
}
