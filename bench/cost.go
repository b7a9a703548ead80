package main

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/bench/load"
)

// changeJob is a whole intent as one job, the cheapest way to give it to River.
type changeJob struct {
	Tenant, Topic string
	Revision      uint64
	Recipients    []string
}

func (changeJob) Kind() string { return "change" }

func notifyCost(b *bench) {
	const viaGo, viaSQL, viaRiver = "Notify in Go", "synchint.notify in SQL", "River's InsertTx"
	b.Note("Each transaction inserts a row of the product's and reports a change with 10 recipients, which River takes as one job. Nothing consumes them meanwhile.")
	db := b.enrolled(0, apns)
	riverDB, jobs := b.riverDatabase(0)
	ways := []struct {
		subject string
		db      *database
		report  func(context.Context, pgx.Tx, synchint.Intent) error
	}{
		{"the product's row alone", db, func(context.Context, pgx.Tx, synchint.Intent) error { return nil }},
		{viaGo, db, synchint.Notify},
		{viaSQL, db, func(ctx context.Context, tx pgx.Tx, in synchint.Intent) error {
			_, err := tx.Exec(ctx, "SELECT synchint.notify($1, $2, $3, $4)", in.Tenant, in.Topic, in.Revision, in.Recipients)
			return err
		}},
		{viaRiver, riverDB, func(ctx context.Context, tx pgx.Tx, in synchint.Intent) error {
			_, err := jobs.InsertTx(ctx, tx, changeJob{in.Tenant, in.Topic, in.Revision, in.Recipients}, nil)
			return err
		}},
	}
	for _, size := range []struct{ writers, commits int }{{1, 1000}, {productConnections, 3000}} {
		metric, count := fmt.Sprint("µs/transaction, writers: ", size.writers), b.count(size.commits)
		b.repeat(func() {
			for _, way := range ways {
				write := func(count int) {
					check(load.Closed(b.ctx, size.writers, count, func(ctx context.Context, i int) error {
						intent := b.change(mainTenant, topic(i), recipients(users(10*i, 10))...)
						_, err := way.db.commit(ctx, func(tx pgx.Tx) error {
							if _, err := tx.Exec(ctx, "INSERT INTO app.edits (topic) VALUES ($1)", intent.Topic); err != nil {
								return err
							}
							return way.report(ctx, tx, intent)
						})
						return err
					}))
				}
				write(10 * size.writers) // opens connections and prepares statements
				b.Add(way.subject, metric, microseconds(timed(func() { write(count) })*time.Duration(size.writers))/float64(count))
			}
		})
		for _, subject := range []string{viaGo, viaSQL} {
			b.AtMost(fmt.Sprintf("%s, time over River's, writers: %d", subject, size.writers), b.Median(subject, metric)/b.Median(viaRiver, metric), 1)
		}
	}
}
