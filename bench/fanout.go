package main

import (
	"context"
	"slices"
	"time"

	"github.com/synchint/synchint/bench/load"
	"github.com/synchint/synchint/bench/proc"
)

// fanOut wakes each of some users once, through one slot.
type fanOut struct {
	slot           string
	enrolled       int
	woken          []int
	perTransaction int
	someDead       bool
}

const (
	ours       = "synchint"
	comparison = "the fan-out, for comparison"
	writers    = 4
)

// fanOut wakes every enrolled user, ten to a transaction.
func (b *bench) fanOut(slot string, pushes int) fanOut {
	pushes = b.count(pushes)
	return fanOut{slot: slot, enrolled: pushes, woken: scattered(pushes, pushes), perTransaction: 10}
}

// standardFanOut is the one that other workloads are judged against.
func (b *bench) standardFanOut() fanOut { return b.fanOut(apns, 100_000) }

// write calls commit for each transaction, as fast as the writers can.
func (f fanOut) write(db *database, commit func(ctx context.Context, topic string, users []int) error) {
	check(load.Closed(db.ctx, writers, len(f.woken)/f.perTransaction, func(ctx context.Context, i int) error {
		return commit(ctx, topic(i), f.woken[i*f.perTransaction:][:f.perTransaction])
	}))
}

func (b *bench) notifyAll(db *database, f fanOut) {
	f.write(db, func(ctx context.Context, topic string, users []int) error {
		_, err := db.notify(ctx, b.change(mainTenant, topic, recipients(users)...))
		return err
	})
}

// race times a sender from the start of offer to the last push's arrival, and records its costs
// up to the end of settle, which waits for its records. It returns the rate.
func (b *bench) race(subject string, f fanOut, sender *proc.Process, offer, settle func()) float64 {
	record, start := b.meter(sender), time.Now()
	offer()
	rate := perSecond(len(f.woken), slices.MaxFunc(b.pushedOnce(f.woken, settle), time.Time.Compare).Sub(start))
	b.Add(subject, pushRate, rate)
	record(subject, "push", len(f.woken))
	b.progress("%s: %.0f pushes/s", subject, rate)
	return rate
}

// raceOurs runs the fan-out through synchint, on a database where its users are enrolled.
func (b *bench) raceOurs(subject string, f fanOut, db *database, authority string) float64 {
	s := b.serve(db, settings{slots: []string{f.slot}, pace: atOnce, authority: authority})
	began := time.Now()
	rate := b.race(subject, f, s.Process, func() { b.notifyAll(db, f) }, db.settle)
	answered := query[int](db, `SELECT count(*) FROM synchint.attempts
		WHERE closed_at >= $1 AND (state = 'accepted' OR $2 AND state = 'rejected')`, began, f.someDead)
	require(answered == len(f.woken), "%d of %d pushes have their answer on record", answered, len(f.woken))
	return rate
}

// racePlain is raceOurs in a scope of its own, with nothing else stored.
func (b *bench) racePlain(subject string, f fanOut) (rate float64) {
	b.scope(func() { rate = b.raceOurs(subject, f, b.enrolled(f.enrolled, f.slot), "") })
	return rate
}

// baseline is our rate in the standard fan-out. It is measured now if this run has not done so.
func (b *bench) baseline() float64 {
	if b.fanOutRate == 0 {
		b.fanOutRate = b.racePlain(comparison, b.standardFanOut())
	} else {
		b.Add(comparison, pushRate, b.fanOutRate)
	}
	return b.fanOutRate
}
