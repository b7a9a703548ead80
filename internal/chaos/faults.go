//go:build linux

package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/synchint/synchint/pipeline"
)

// kind is one sort of fault.
type kind struct {
	name string
	// part is what it breaks. A seed draws at most one fault for each part.
	part string
	// uncertain says that it may leave a send's outcome unknown. Without such a fault, a seed must quarantine nothing.
	uncertain bool
	// longHold, if set, outlasts some time-out of synchint's, and is drawn one time in four.
	longHold time.Duration
	// span, if set, stretches the workload over a fault that takes long.
	span time.Duration
	// inject returns once the fault is over and all that it stopped has been started.
	inject func(context.Context, *injection) error
}

var kinds = []kind{
	{name: "replica-kill", part: "replicas", uncertain: true, inject: killReplica},
	{name: "nats-wipe", part: "broker", uncertain: true, inject: wipeBroker},
	{name: "rolling-restart", part: "replicas", span: 8 * time.Second, inject: restartAll},
	{name: "commit-cut", part: "database", inject: cutDuringCommit},
	{name: "provider-faults", part: "providers", uncertain: true, inject: misbehave},
	{name: "postgres-crash", part: "database", uncertain: true, inject: crashPostgres},
	{name: "nats-leader-kill", part: "broker", uncertain: true, inject: killLeader},
	{name: "replica-freeze", part: "replicas", uncertain: true, longHold: 16 * time.Second, inject: freezeReplica},
	{name: "nats-partition", part: "broker", uncertain: true, longHold: 10 * time.Second, inject: partitionLeader},
	{name: "consumer-deleted", part: "broker", inject: deleteConsumer},
	{name: "consumer-ahead", part: "broker", inject: advanceConsumer},
	{name: "parcels-shuffled", part: "broker", inject: shuffleParcels},
	{name: "authority-outage", part: "authority", longHold: 6 * time.Second, inject: failAuthority},
	{name: "provider-outage", part: "providers", uncertain: true, inject: failProvider},
	{name: "long-transaction", part: "product", longHold: 8 * time.Second, inject: holdTransaction},
}

// injection is a fault in progress.
type injection struct {
	*workload
	fault
	random *rand.Rand
	// from is when its recovery is timed from: the blow itself, or the end of a condition that lasts.
	from time.Time
}

func (i *injection) mark() { i.from = time.Now() }

func (i *injection) last(ctx context.Context) { pipeline.Sleep(ctx, i.hold) }

// victim is the dispatcher half the time, where stages run apart, since it has the most to lose.
func (i *injection) victim() *process {
	anyOne, dispatcher := i.replicas[i.random.IntN(len(i.replicas))], i.random.IntN(2) == 0
	for _, r := range i.replicas {
		if dispatcher && r.name == "dispatch" {
			return r.process
		}
	}
	return anyOne.process
}

func killReplica(ctx context.Context, i *injection) error {
	victim := i.victim()
	i.mark()
	victim.kill()
	i.last(ctx)
	return victim.start()
}

func freezeReplica(ctx context.Context, i *injection) error {
	victim := i.victim()
	victim.signal(syscall.SIGSTOP)
	i.last(ctx)
	victim.signal(syscall.SIGCONT)
	i.mark()
	return nil
}

func restartAll(ctx context.Context, i *injection) error {
	defer i.mark()
	for _, index := range i.random.Perm(len(i.replicas)) {
		r := i.replicas[index]
		if err := r.stop(ctx); err != nil {
			return err
		}
		if err := errors.Join(r.start(), i.awaitReady(ctx, r)); err != nil {
			return err
		}
	}
	return nil
}

func crashPostgres(ctx context.Context, i *injection) error {
	if err := i.database.server.Crash(); err != nil {
		return err
	}
	i.last(ctx)
	i.mark()
	return i.database.server.Restart(ctx)
}

func cutDuringCommit(ctx context.Context, i *injection) error {
	var cuts atomic.Int64
	i.database.proxy.tamper.Store(new(cutCommits(&cuts)))
	defer i.mark()
	defer i.database.proxy.tamper.Store(nil)
	i.last(ctx)
	return eventually(ctx, func(context.Context) error {
		if cuts.Load() == 0 {
			return errors.New("no COMMIT came by to cut")
		}
		return nil
	})
}

func failAuthority(ctx context.Context, i *injection) error {
	i.authority.outage.Store(1 + i.random.Int32N(int32(outages)-1))
	i.last(ctx)
	i.authority.outage.Store(int32(authorityUp))
	i.mark()
	return nil
}

// holdTransaction keeps a snapshot and a Notify open. Work must flow around it, and its change must not be lost.
func holdTransaction(ctx context.Context, i *injection) error {
	i.mark()
	r := i.spareRoom()
	return eventually(ctx, func(ctx context.Context) error {
		_, err := i.transact(ctx, r, step{changes: []plannedChange{{topic: r.topics[0]}}}, pgx.RepeatableRead,
			func() { pipeline.Sleep(ctx, 2*time.Second+i.hold) })
		return err
	})
}
