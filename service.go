package synchint

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/synchint/synchint/devices"
	"github.com/synchint/synchint/internal/metrics"
	"github.com/synchint/synchint/internal/store"
	"github.com/synchint/synchint/internal/sweeper"
	"github.com/synchint/synchint/nats"
	"github.com/synchint/synchint/outboxrelay"
	"github.com/synchint/synchint/pipeline"
	"github.com/synchint/synchint/stages/coalesce"
	"github.com/synchint/synchint/stages/dispatch"
	"github.com/synchint/synchint/stages/invalidate"
	"github.com/synchint/synchint/stages/prepare"
	"github.com/synchint/synchint/stages/receipts"
)

// Service is one process's share of the pipeline. Any number may run on one database and one NATS.
type Service struct {
	config  Config
	store   *store.Store
	broker  *nats.Broker
	devices *devices.Registry

	// What this process runs. The closing stages stop last, to store the outcomes of the final sends.
	stages, closingStages []pipeline.Stage
	dispatchers           []*dispatch.Dispatcher
	jobs                  []func(context.Context) error

	ran, running atomic.Bool
}

// New validates the configuration and does no I/O.
func New(config Config) (*Service, error) {
	config = config.withDefaults()
	if err := config.check(); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	broker, err := nats.New(config.NATS, nats.Config{Namespace: config.Namespace, Replicas: config.StreamReplicas,
		MaxBytes: config.StreamMaxBytes, MaxAge: config.Retention, OwnsLimits: slices.Contains(config.Stages, stageRelay), Logger: config.Logger})
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	s := &Service{config: config, store: store.New(config.Pool), broker: broker,
		devices: devices.NewRegistry(config.Pool, config.Keyset, config.Slots)}
	s.assemble()
	return s, nil
}

// assemble builds every built-in stage, so that the broker keeps all their consumers, and picks
// those that this process runs.
func (s *Service) assemble() {
	c := s.config
	meter := c.MeterProvider.Meter(scope)
	runs := func(name string) bool { return slices.Contains(c.Stages, name) }
	job := func(name string, run func(context.Context)) {
		if runs(name) {
			s.jobs = append(s.jobs, func(ctx context.Context) error { run(ctx); return nil })
		}
	}
	var builtIn []pipeline.Stage
	add := func(name string, to *[]pipeline.Stage, stage pipeline.Stage) pipeline.Stage {
		if builtIn = append(builtIn, stage); runs(name) {
			*to = append(*to, stage)
		}
		return stage
	}

	coalescer := coalesce.New(coalesce.Config{Pool: c.Pool, Slots: c.Slots, Delivery: c.Delivery, WakeRelay: s.broker.WakeRelay, Logger: c.Logger})
	retirers := []pipeline.Stage{
		add(coalesce.Name, &s.stages, coalescer.Stage()),
		add(prepare.Name, &s.stages, prepare.New(prepare.Config{Pool: c.Pool, Publisher: s.broker, Authority: c.Authority, Slots: c.Slots, Meter: meter, Logger: c.Logger})),
	}
	for name, slot := range c.Slots {
		dispatcher := dispatch.New(dispatch.Config{Pool: c.Pool, Publisher: s.broker, Authority: c.Authority, Keyset: c.Keyset,
			SlotName: name, Slot: slot, Delivery: c.Delivery, Tracer: c.TracerProvider.Tracer(scope), Meter: meter, Logger: c.Logger})
		if retirers = append(retirers, add(dispatch.Name, &s.stages, dispatcher.Stage())); runs(dispatch.Name) {
			s.dispatchers = append(s.dispatchers, dispatcher)
		}
	}
	add(invalidate.Name, &s.stages, invalidate.New(c.NATS, s.broker.Namespace()))
	add(receipts.Name, &s.closingStages, receipts.New(c.Pool))
	s.closingStages = append(s.closingStages, c.CustomStages...)
	s.broker.Declare(builtIn, c.CustomStages)

	job(coalesce.Name, coalescer.RunCloser)
	job(receipts.Name, func(ctx context.Context) { receipts.RunPoller(ctx, c.Pool, c.Slots, c.Logger) })
	job(stageSweeper, sweeper.Sweeper{Store: s.store, Broker: s.broker, Slots: store.Slots(c.Slots), Retirers: retirers,
		Retention: c.Retention, Repairs: metrics.NewRepairs(meter), Logger: c.Logger}.Run)
	if runs(stageRelay) {
		s.jobs = append(s.jobs, outboxrelay.New(c.Pool, s.broker, c.Logger).Run)
	}
}

// Devices enrolls and removes devices. It works whether or not Run has been called.
func (s *Service) Devices() *devices.Registry { return s.devices }

// Notify reports a change in a transaction of its own, for a change that was not made in this
// database. Prefer the package's Notify: a crash between the change and this call loses the hint.
func (s *Service) Notify(ctx context.Context, intent Intent) error {
	err := s.store.Notify(ctx, intent, traceparent(ctx))
	if err == nil {
		s.broker.WakeRelay()
	}
	return err
}

// Stream returns the stream and each stage's lag, for the whole deployment, as Run saw them in the
// last few seconds. It does no I/O.
func (s *Service) Stream() (*nats.State, error) { return s.broker.State() }

// Ready returns nil once this process's stages can work, and otherwise says what they lack.
func (s *Service) Ready(ctx context.Context) error {
	if !s.running.Load() {
		return errors.New("the service is not running")
	}
	if err := s.config.Pool.Ping(ctx); err != nil {
		return fmt.Errorf("PostgreSQL is not available: %w", err)
	}
	if len(s.config.Stages)+len(s.config.CustomStages) == 0 {
		return nil
	}
	_, err := s.broker.State()
	return err
}
