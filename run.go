package synchint

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/errgroup"

	"github.com/synchint/synchint/devices"
	"github.com/synchint/synchint/internal/metrics"
	"github.com/synchint/synchint/internal/store"
	"github.com/synchint/synchint/pipeline"
	"github.com/synchint/synchint/stages/receipts"
)

// Run works until ctx ends, then finishes the sends in flight, stores their outcomes and returns
// nil. It outlives outages of Postgres and NATS, and fails only on what waiting cannot cure, such
// as ErrSchema or devices.ErrKeyMissing. A Service runs once.
func (s *Service) Run(ctx context.Context) error {
	if s.ran.Swap(true) {
		return errors.New("this Service has already run; make another with New")
	}
	meter := s.config.MeterProvider.Meter(scope)
	defer metrics.WatchDeployment(meter, s.store, s.broker, store.Slots(s.config.Slots))()
	if err := s.awaitDatabase(ctx); err != nil || ctx.Err() != nil {
		return err
	}
	// The closing context outlives the working one by the time that dispatch takes to drain.
	closing, closed := context.WithCancel(context.WithoutCancel(ctx))
	var closers sync.WaitGroup
	defer closers.Wait()
	defer closed()
	if s.config.PrivateNATS {
		hold, err := s.claimPrivateNATS(ctx)
		if err != nil || ctx.Err() != nil {
			return err
		}
		closers.Go(func() { hold(closing) })
	}

	runner := pipeline.Runner{Subscriber: s.broker.Subscriber, Record: s.store.SetAside,
		Observe: metrics.Stages(meter, slices.Concat(s.stages, s.closingStages)), Logger: s.config.Logger}
	group, working := errgroup.WithContext(ctx)
	var closingErr error
	closers.Go(func() { s.broker.Watch(closing) })
	closers.Go(func() { closingErr = runner.Run(closing, s.closingStages) })
	stagesStopped := make(chan struct{})
	group.Go(func() error {
		defer close(stagesStopped)
		return runner.Run(working, s.stages)
	})
	for _, job := range s.jobs {
		group.Go(func() error { return job(working) })
	}
	for _, dispatcher := range s.dispatchers {
		group.Go(func() error { dispatcher.Run(working, stagesStopped); return nil })
	}
	s.running.Store(true)
	<-working.Done()
	s.running.Store(false)

	err := group.Wait()
	s.awaitReceipts(closing)
	closed()
	closers.Wait()
	return errors.Join(err, closingErr)
}

// awaitDatabase waits for Postgres, then checks that the schema and the keyset fit what is stored.
func (s *Service) awaitDatabase(ctx context.Context) error {
	for failures := 1; ctx.Err() == nil; failures++ {
		err := s.store.CheckSchema(ctx)
		if err == nil {
			err = s.devices.CheckKeyset(ctx, s.config.Keyset)
		}
		if ctx.Err() != nil {
			break
		}
		if err == nil || isPermanent(err) {
			return err
		}
		s.config.Logger.Error("waiting for PostgreSQL", "error", err)
		pipeline.Sleep(ctx, pipeline.Backoff(failures, 250*time.Millisecond, 3*time.Second))
	}
	return nil
}

func isPermanent(err error) bool {
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		// A refused login, an unknown database or a missing privilege.
		if slices.ContainsFunc([]string{"28", "3D", "42"}, func(class string) bool { return strings.HasPrefix(pgErr.Code, class) }) {
			return true
		}
	}
	return errors.Is(err, ErrSchema) || errors.Is(err, devices.ErrKeyMissing)
}

// awaitReceipts lets this process's receipts stage catch up with the outcomes published so far, so
// that a stop leaves no attempt submitted.
func (s *Service) awaitReceipts(ctx context.Context) {
	if len(s.dispatchers) == 0 || !slices.Contains(s.config.Stages, receipts.Name) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	first, err := s.broker.Ensure(ctx)
	for state := first; err == nil && state.Consumers[receipts.Name].Floor < first.LastSequence; {
		pipeline.Sleep(ctx, 20*time.Millisecond)
		state, err = s.broker.Ensure(ctx)
	}
}
