//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/synchint/synchint/pipeline"
)

// workload plays the product for one seed, and writes down all that it does.
type workload struct {
	*lane
	*history
	plan plan
	// The maps below are guarded by the history's lock.
	fates     map[*device]fate
	byToken   map[string]*device
	revisions map[string]int64

	// background holds API calls that began in the authority or a provider, which must answer in time.
	background    func(func(context.Context) error) (done <-chan struct{})
	backgroundErr error
}

// spareRoom is for the long transaction.
func (w *workload) spareRoom() room {
	name, tenant := fmt.Sprintf("seed%d-spare", w.plan.seed), w.plan.rooms[0].tenant
	r := room{tenant: tenant, topics: []string{name}}
	for slot := range slotNames {
		r.members = append(r.members, member{deviceName{tenant, name, fmt.Sprintf("device%d", slot)}, slot, stays})
	}
	return r
}

func newWorkload(l *lane, p plan) *workload {
	w := &workload{lane: l, plan: p, fates: map[*device]fate{}, byToken: map[string]*device{}, revisions: map[string]int64{},
		history: &history{began: time.Now(), devices: map[deviceName]*device{}, texts: map[string][]byte{},
			uncertain: slices.ContainsFunc(p.faults, func(f fault) bool { return f.uncertain })}}
	for _, r := range append(slices.Clone(p.rooms), w.spareRoom()) {
		if !slices.Contains(w.tenants, r.tenant) {
			w.tenants = append(w.tenants, r.tenant)
		}
		for _, m := range r.members {
			d := &device{deviceName: m.deviceName, slot: slotNames[m.slot], synced: map[string]int64{}}
			w.devices[m.deviceName], w.fates[d] = d, m.fate
		}
	}
	return w
}

func (w *workload) enrollAll(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for _, d := range w.devices {
		group.Go(func() error { return w.enroll(ctx, d) })
	}
	return group.Wait()
}

// enroll gives the device a new token.
func (w *workload) enroll(ctx context.Context, d *device) error {
	token, body := w.providers.newToken(d.slot)
	next := &enrollment{token: token}
	w.secrets.add(token)
	w.update(func() {
		// Expo's verdict on the old token then comes a second after its push, when there may be a new one.
		if next.deadInReceipts = d.slot == "expo" && w.fates[d] == reEnrolls && len(d.enrollments) == 0; next.deadInReceipts {
			w.providers.fakes[d.slot].Expo.SetReceipt(token, "DeviceNotRegistered")
		}
		d.enrollments, w.byToken[token] = append(d.enrollments, next), d
	})
	err := w.call(ctx, http.MethodPut, d, body)
	w.update(func() {
		if next.from = time.Now(); len(d.enrollments) > 1 {
			d.enrollments[0].until = next.from
		}
	})
	return err
}

func (w *workload) remove(ctx context.Context, d *device) error {
	w.update(func() { d.removed = true })
	err := w.call(ctx, http.MethodDelete, d, nil)
	w.update(func() { d.enrollments[0].until = time.Now() })
	return err
}

// play runs the rooms. The late ones wait for calm, and show that work flows again.
func (w *workload) play(ctx context.Context, calm <-chan struct{}) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, r := range w.plan.rooms {
		group.Go(func() error {
			if r.late {
				<-calm
			}
			pipeline.Sleep(ctx, r.at)
			return w.playRoom(ctx, r)
		})
	}
	return group.Wait()
}

func (w *workload) playRoom(ctx context.Context, r room) error {
	for _, s := range r.steps {
		pipeline.Sleep(ctx, s.pause)
		var changes []change
		err := eventually(ctx, func(ctx context.Context) (err error) {
			changes, err = w.transact(ctx, r, s, pgx.ReadCommitted, func() { pipeline.Sleep(ctx, s.linger) })
			return err
		})
		if err == nil && s.repeat && !s.rollBack {
			err = eventually(ctx, func(ctx context.Context) error {
				_, err := w.database.pool.Exec(ctx, notify, r.notifyArgs(changes[0])...)
				return err
			})
		}
		if err == nil && s.turn {
			err = w.meetFates(ctx, r, changes[len(changes)-1])
		}
		if err != nil {
			return fmt.Errorf("workload: %w", err)
		}
	}
	return nil
}

const notify = `SELECT synchint.notify($1, $2, $3::bigint, $4, nullif($5, ''), nullif($6, ''))`

func (r room) notifyArgs(c change) []any {
	var recipients []string
	for _, m := range r.members {
		recipients = append(recipients, m.recipient)
	}
	return []any{r.tenant, c.topic, c.revision, recipients, c.origin.recipient, c.origin.device}
}

// transact takes new revisions each time, so a transaction that failed can be told from its retry.
// Its row in commits settles one whose COMMIT went unanswered.
func (w *workload) transact(ctx context.Context, r room, s step, level pgx.TxIsoLevel, whileOpen func()) (changes []change, err error) {
	tx, err := w.database.pool.BeginTx(ctx, pgx.TxOptions{IsoLevel: level})
	if err != nil {
		return nil, err
	}
	defer func() { _ = tx.Rollback(ctx) }() // a connection that cannot roll back is closed
	record, batch := &transaction{began: time.Now()}, &pgx.Batch{}
	w.update(func() {
		batch.Queue(`INSERT INTO commits VALUES ($1, $2)`, r.tenant, len(w.transactions))
		w.transactions = append(w.transactions, record)
		for _, planned := range s.changes {
			w.revisions[planned.topic]++
			c := change{record, planned.topic, w.revisions[planned.topic], planned.origin}
			for _, m := range r.members {
				w.devices[m.deviceName].changes = append(w.devices[m.deviceName].changes, c)
			}
			changes = append(changes, c)
			batch.Queue(notify, r.notifyArgs(c)...)
		}
	})
	if err := tx.SendBatch(ctx, batch).Close(); err != nil {
		return nil, err
	}
	if whileOpen(); !s.rollBack {
		err = tx.Commit(ctx)
		w.update(func() { record.committed = err == nil })
	}
	return changes, err
}

// meetFates acts on the fates that the room itself times. latest is its newest change.
func (w *workload) meetFates(ctx context.Context, r room, latest change) (err error) {
	var calls sync.WaitGroup
	errs := make([]error, len(r.members))
	for i, m := range r.members {
		d := w.devices[m.deviceName]
		calls.Go(func() {
			switch m.fate {
			case syncs:
				w.update(func() { d.synced[latest.topic] = latest.revision })
				errs[i] = eventually(ctx, func(ctx context.Context) error {
					_, err := w.database.pool.Exec(ctx, `SELECT synchint.synced($1, $2, $3, $4, $5::bigint)`,
						d.tenant, d.recipient, d.device, latest.topic, latest.revision)
					return err
				})
			case isRevoked:
				w.update(func() { d.revoked = true })
			case isRemoved:
				errs[i] = w.remove(ctx, d)
			case reEnrolls:
				errs[i] = w.enroll(ctx, d)
			}
		})
	}
	calls.Wait()
	return errors.Join(errs...)
}
