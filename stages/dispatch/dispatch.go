// Package dispatch submits one slot's prepared attempts to its provider, each try at most once (P2).
//
// For each run of attempts it takes send capacity, repeats the live check, commits their
// submission, and only then sends, with no queue in between. The parcel is acknowledged once its
// attempts are submitted: from there Postgres alone knows of them. A redelivery finds nothing
// prepared, and after a crash the sweeper quarantines what has no outcome (P3).
package dispatch

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgxpool"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/synchint/synchint/authority"
	"github.com/synchint/synchint/devices"
	"github.com/synchint/synchint/internal/livecheck"
	"github.com/synchint/synchint/internal/metrics"
	"github.com/synchint/synchint/internal/store"
	"github.com/synchint/synchint/pipeline"
	"github.com/synchint/synchint/providers"
)

// Name is the name of the stages of all slots together. Each slot's is Name-slot.
const Name = "dispatch"

const (
	// sendWindow is how long a live check stays good. A sender that freezes past it does not send.
	sendWindow = livecheck.Timeout + time.Second
	// outcomeGrace is how long an outcome may take to be stored before its try is quarantined.
	outcomeGrace = 5 * time.Second
)

// Config holds what one slot's stage needs. Every field but Delivery and Meter is required.
type Config struct {
	Pool      *pgxpool.Pool
	Publisher pipeline.Publisher
	Authority authority.Authority
	Keyset    *devices.Keyset
	SlotName  string
	Slot      pipeline.Slot
	Delivery  pipeline.Delivery
	Tracer    trace.Tracer
	Meter     metric.Meter
	Logger    *slog.Logger
}

// Dispatcher is one slot's stage and the sends that it has in flight.
type Dispatcher struct {
	config   Config
	info     providers.Info
	store    *store.Store
	checker  *livecheck.Checker
	capacity *capacity
	breaker  *breaker
	outcomes *handoff
	checks   metrics.Checks
	sends    *metrics.Sends
	// idle hands a request to a sender that has finished its last.
	idle    chan request
	sending sync.WaitGroup

	stopping context.Context
	stop     context.CancelFunc
}

// New does no I/O.
func New(config Config) *Dispatcher {
	config.Delivery = config.Delivery.WithDefaults()
	config.Logger = config.Logger.With("slot", config.SlotName)
	db := store.New(config.Pool)
	sends := metrics.NewSends(config.Meter, config.SlotName)
	d := &Dispatcher{
		config:   config,
		info:     config.Slot.Provider.Info(),
		store:    db,
		checker:  livecheck.New(db, config.Authority, map[string]pipeline.Slot{config.SlotName: config.Slot}, config.Logger),
		capacity: newCapacity(config.Slot),
		breaker:  &breaker{store: db, slot: config.SlotName, logger: config.Logger},
		outcomes: newHandoff(db, config.Publisher, sends, config.Logger),
		checks:   metrics.NewChecks(config.Meter),
		sends:    sends,
		idle:     make(chan request),
	}
	d.stopping, d.stop = context.WithCancel(context.Background())
	return d
}

// Stage returns the slot's consumer. Run must run beside it.
func (d *Dispatcher) Stage() pipeline.Stage {
	stage := pipeline.NewStage(Name+"-"+d.config.SlotName, pipeline.Prepared(d.config.SlotName), d.handle)
	stage.Workers = 2
	return stage
}

// Run hands outcomes on. When ctx ends it takes no new work; once stageStopped is closed too, it
// waits for the sends in flight and their outcomes, so a clean stop quarantines nothing.
func (d *Dispatcher) Run(ctx context.Context, stageStopped <-chan struct{}) {
	defer d.sends.Watch(func() int { return len(d.capacity.inFlight) }, cap(d.capacity.inFlight))()
	sent, finish := context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		defer finish()
		<-ctx.Done()
		d.stop()
		<-stageStopped
		done := make(chan struct{})
		go func() {
			d.sending.Wait()
			close(done)
		}()
		select {
		case <-done:
		case <-time.After(d.staleAfter()): // the provider ignores its context
		}
	}()
	d.outcomes.run(sent)
}

func (d *Dispatcher) staleAfter() time.Duration {
	return sendWindow + d.config.Delivery.SendTimeout + outcomeGrace
}

func (d *Dispatcher) handle(ctx context.Context, parcel pipeline.Parcel[pipeline.Ref]) error {
	waitCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(d.stopping, cancel)()

	for refs := parcel.Items; len(refs) > 0; {
		if err := d.outcomes.awaitRoom(waitCtx); err != nil {
			return err
		}
		taken, err := d.capacity.take(waitCtx, min(len(refs), pipeline.MaxRefs))
		if err != nil {
			return err
		}
		var retire []uuid.UUID
		if taken == len(refs) {
			retire = parcel.Rows
		}
		started, err := d.submit(ctx, refs[:taken], retire)
		d.capacity.give(taken - started)
		if err != nil {
			return err
		}
		refs = refs[taken:]
	}
	return nil
}

// submit checks, commits and starts sending. It returns how many sends it started, each of which
// gives its capacity back.
func (d *Dispatcher) submit(ctx context.Context, refs []pipeline.Ref, retire []uuid.UUID) (started int, err error) {
	ready := d.ready(ctx)
	checkedAt := time.Now()
	result, err := d.checker.ToSend(ctx, refs)
	if err != nil {
		return 0, err
	}
	d.openTokens(&result.Checked)
	if !ready {
		result.Defer(0, "provider_not_ready")
	}
	probe, err := d.breaker.permit(ctx, &result, sendWindow+d.config.Delivery.SendTimeout)
	if err != nil {
		return 0, err
	}

	submission := store.Submission{Checked: result.Checked, Claim: uuid.New(), StaleAfter: d.staleAfter(), Rows: retire}
	claimed, err := d.commit(ctx, submission, checkedAt.Add(sendWindow))
	if err != nil {
		// The commit may yet land. These outcomes then apply, and otherwise match no claim.
		d.newFlight(submission.Claim, submission.Allowed).land(0, repeat(notSent, len(submission.Allowed)))
		return 0, err
	}
	d.checks.Count(submission.Checked)
	if len(claimed) > 0 {
		d.launch(submission.Claim, claimed, checkedAt, probe)
	}
	return len(claimed), nil
}

func (d *Dispatcher) ready(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, d.config.Delivery.SendTimeout)
	defer cancel()
	err := d.config.Slot.Provider.Ready(ctx)
	if err != nil {
		d.config.Logger.Warn("the provider is not ready; attempts are deferred", "error", err)
		d.breaker.observe([]providers.Outcome{{Reason: "provider_not_ready"}}, false)
	}
	return err == nil
}

// openTokens leaves allowed only the attempts whose token opens.
func (d *Dispatcher) openTokens(checked *store.Checked) {
	opened := checked.Allowed[:0]
	for _, candidate := range checked.Allowed {
		switch token, err := d.config.Keyset.Open(candidate.Target.SealedToken); {
		case err == nil:
			candidate.Token = token
			opened = append(opened, candidate)
		case errors.Is(err, devices.ErrKeyMissing): // a rotation may not have reached this replica yet
			checked.Deferred = append(checked.Deferred, store.Held{Ref: candidate.Ref, Reason: "key_missing"})
		default:
			checked.Denied = append(checked.Denied, store.Held{Ref: candidate.Ref, Reason: "token_unreadable"})
		}
	}
	checked.Allowed = opened
}

// commit repeats the guarded write after an error, because a re-read could not tell a failed
// COMMIT from a pending one. A stop never cancels it.
func (d *Dispatcher) commit(ctx context.Context, submission store.Submission, sendBy time.Time) ([]store.Candidate, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), pipeline.HandlerTimeout)
	defer cancel()
	for failures := 1; ; failures++ {
		claimed, err := d.store.Submit(ctx, submission)
		if err == nil || !pipeline.Sleep(ctx, pipeline.Backoff(failures, 10*time.Millisecond, time.Second)) || time.Now().After(sendBy) {
			return claimed, err
		}
	}
}
