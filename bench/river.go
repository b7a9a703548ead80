package main

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
)

const (
	riverPlain   = "River, a job per push"
	riverChecked = "River with checks and records"

	riverSettings = "River inserts with InsertManyFastTx, and has 900 workers, 32 connections and a 2 ms fetch cooldown and poll. " +
		"Its connections have sorts and sequential scans off, which keeps its fetch on the index. " +
		"A job reads its token, which is not sealed, and sends. With checks and records, one statement also checks membership " +
		"and commits the submission, and another commits the receipt."
)

const riverSchema = `
CREATE TABLE app.devices (tenant text, recipient text, token text NOT NULL, PRIMARY KEY (tenant, recipient));
CREATE TABLE app.sends (
    job_id bigint PRIMARY KEY, tenant text NOT NULL, recipient text NOT NULL, state text NOT NULL,
    updated_at timestamptz NOT NULL DEFAULT now()
) WITH (fillfactor = 50)`

const (
	readToken = `SELECT token FROM app.devices WHERE tenant = $1 AND recipient = $2`
	// A job that runs again finds its row, and so gets no token.
	checkAndSubmit = `
		WITH allowed AS (` + readToken + ` AND app.may_sync($1, $2, '` + deviceName + `', $3)),
		submitted AS (
			INSERT INTO app.sends SELECT $4, $1, $2, 'submitted' FROM allowed ON CONFLICT DO NOTHING RETURNING 1)
		SELECT token FROM allowed, submitted`
	storeReceipt = `UPDATE app.sends SET state = 'accepted', updated_at = now() WHERE job_id = $1`
)

type pushJob struct {
	Tenant    string `json:"t"`
	Recipient string `json:"r"`
	Topic     string `json:"p"`
}

func (pushJob) Kind() string { return "push" }

// riverDatabase returns a database with River's tables and so many users, and a client that only inserts.
func (b *bench) riverDatabase(count int) (*database, *river.Client[pgx.Tx]) {
	db := b.copyOf(fmt.Sprintf("%d devices for River", count), func(db *database) {
		must(must(rivermigrate.New(riverpgxv5.New(db.Pool), nil)).Migrate(b.ctx, rivermigrate.DirectionUp, nil))
		all := users(0, count)
		db.addMembers(mainTenant, all)
		db.exec(riverSchema)
		db.exec("INSERT INTO app.devices SELECT $1, * FROM unnest($2::text[], $3::text[])", mainTenant, recipients(all),
			b.provider.tokens(apns, count))
	})
	return db, must(river.NewClient(riverpgxv5.New(db.Pool), &river.Config{}))
}

func (b *bench) raceRiver(subject string, f fanOut) {
	b.scope(func() {
		db, jobs := b.riverDatabase(f.enrolled)
		worker := b.startChild()
		check(worker.Call("River.Start", RiverSetup{db.url, b.provider.access[apns], subject == riverChecked}, &None{}))
		b.race(subject, f, worker.Process, func() {
			f.write(db, func(ctx context.Context, topic string, users []int) error {
				_, err := db.commit(ctx, func(tx pgx.Tx) error {
					_, err := jobs.InsertManyFastTx(ctx, tx, mapped(users, func(user int) river.InsertManyParams {
						return river.InsertManyParams{Args: pushJob{mainTenant, recipient(user), topic}}
					}))
					return err
				})
				return err
			})
		}, func() {
			db.drain("jobs to complete", "SELECT count(*) FROM river_job WHERE state IN ('available', 'running', 'retryable')")
		})
	})
}

// River is a child that works jobs until it is stopped.
type River struct {
	river.WorkerDefaults[pushJob]
	pool    *pgxpool.Pool
	send    sendFunc
	checked bool
}

// RiverSetup is what River.Start needs.
type RiverSetup struct {
	DatabaseURL string
	Access      Access
	Checked     bool
}

// Start returns once jobs are being fetched.
func (r *River) Start(setup RiverSetup, _ *None) error {
	return attempt(func() {
		ctx, config, workers := context.Background(), must(pgxpool.ParseConfig(setup.DatabaseURL)), river.NewWorkers()
		config.MinConns, config.MaxConns = 32, 32
		// Planned while the table is empty, River's fetch would sort all waiting jobs each time, until
		// the next ANALYZE. These keep it on its index from the start.
		maps.Copy(config.ConnConfig.RuntimeParams, map[string]string{"enable_sort": "off", "enable_seqscan": "off", "jit": "off"})
		r.pool, r.send, r.checked = must(pgxpool.NewWithConfig(ctx, config)), bareAPNs(setup.Access), setup.Checked
		river.AddWorker(workers, r)
		check(must(river.NewClient(riverpgxv5.New(r.pool), &river.Config{
			Queues:            map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: peerInFlight}},
			Workers:           workers,
			FetchCooldown:     2 * time.Millisecond,
			FetchPollInterval: 2 * time.Millisecond,
			Logger:            slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})),
		})).Start(ctx))
	})
}

// Work sends one push.
func (r *River) Work(ctx context.Context, job *river.Job[pushJob]) error {
	sql, args := readToken, []any{job.Args.Tenant, job.Args.Recipient}
	if r.checked {
		sql, args = checkAndSubmit, append(args, job.Args.Topic, job.ID)
	}
	var token string
	if err := r.pool.QueryRow(ctx, sql, args...).Scan(&token); err != nil {
		return err
	}
	if err := r.send(ctx, []string{token}); err != nil || !r.checked {
		return err
	}
	_, err := r.pool.Exec(ctx, storeReceipt, job.ID)
	return err
}
