package main

import (
	"context"
	"fmt"
	"net/url"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/synchint/synchint/bench/load"
	"github.com/synchint/synchint/bench/proc"
	"github.com/synchint/synchint/internal/localpg"
)

// postgres is the one server that every contender uses in turn.
type postgres struct {
	admin     *database
	pid       int
	created   int
	templates map[string]*database
}

// database is one database of it, with the pool of the product that writes there.
type database struct {
	*pgxpool.Pool
	ctx       context.Context
	name, url string
	// description says what a copy held at first.
	description string
}

const (
	productConnections = 32
	postgresSettings   = "fsync on, 1 GB of shared buffers, a `max_wal_size` of 16 GB and pg_stat_statements, and is reached by a Unix socket"
)

func (b *bench) startPostgres() {
	server := must(localpg.Start(b.ctx, localpg.Options{Durable: true, Private: true, Settings: map[string]string{
		"shared_buffers": "1GB", "max_wal_size": "16GB", "shared_preload_libraries": "pg_stat_statements",
	}}))
	b.onExit(func() { check(server.Stop()) })
	b.postgres = postgres{admin: b.open(must(server.NewDatabase(b.ctx)), "postgres"), templates: map[string]*database{}}
	b.postgres.admin.exec("CREATE EXTENSION pg_stat_statements")
	b.postgres.pid = must(proc.Parent(query[int](b.postgres.admin, "SELECT pg_backend_pid()")))
}

func (b *bench) open(serverURL, name string) *database {
	address := must(url.Parse(serverURL))
	address.Path = "/" + name
	config := must(pgxpool.ParseConfig(address.String()))
	config.MaxConns = productConnections
	db := &database{Pool: must(pgxpool.NewWithConfig(b.ctx, config)), ctx: b.ctx, name: name, url: address.String()}
	b.onExit(db.Close)
	return db
}

// create copies files, which also makes a checkpoint, so every run starts from the same state.
func (b *bench) create(template string) *database {
	b.postgres.created++
	name := fmt.Sprintf("run%03d", b.postgres.created)
	b.postgres.admin.exec("CREATE DATABASE " + name + " STRATEGY FILE_COPY TEMPLATE " + template)
	return b.open(b.postgres.admin.url, name)
}

// copyOf returns a fresh copy of the template with this description, which fill builds on first use.
func (b *bench) copyOf(description string, fill func(*database)) *database {
	if b.postgres.templates[description] == nil {
		b.progress("storing %s", description)
		b.scope(func() {
			template := b.create("template0")
			template.exec(productSchema)
			fill(template)
			template.exec("VACUUM (FREEZE, ANALYZE)")
			b.postgres.templates[description] = template
		})
	}
	db := b.create(b.postgres.templates[description].name)
	db.description = description
	b.onExit(func() {
		db.Close()
		if b.ctx.Err() == nil {
			b.saveStatements(db)
			b.postgres.admin.exec("DROP DATABASE " + db.name + " WITH (FORCE)")
		}
	})
	// A copy has no statistics of activity. Without them autovacuum takes every table for empty.
	db.exec("ANALYZE")
	return db
}

func (db *database) exec(sql string, args ...any) { must(db.Exec(db.ctx, sql, args...)) }

func query[T any](db *database, sql string, args ...any) (value T) {
	check(db.QueryRow(db.ctx, sql, args...).Scan(&value))
	return value
}

// drain waits until a query counts nothing.
func (db *database) drain(what, sql string) {
	check(load.Drain(db.ctx, what, 200*time.Millisecond, func() (int, error) { return query[int](db, sql), nil }))
}

// commit runs one transaction of the product's, and returns the moment before it sent COMMIT.
func (db *database) commit(ctx context.Context, write func(pgx.Tx) error) (sent time.Time, err error) {
	err = pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
		defer func() { sent = time.Now() }()
		return write(tx)
	})
	if err != nil {
		return sent, fmt.Errorf("the product's transaction: %w", err)
	}
	return sent, nil
}

// warm opens connections ahead of a timed load.
func (db *database) warm(connections int) {
	for range connections {
		defer must(db.Acquire(db.ctx)).Release()
	}
}

// meter starts counting what a sender and PostgreSQL use. The function that it returns records
// the use so far, shared among so many units of work.
func (b *bench) meter(sender *proc.Process) func(subject, unit string, count int) {
	admin := b.postgres.admin
	senderCPU, postgresCPU := must(proc.CPU(sender.PID)), must(proc.CPU(b.postgres.pid))
	position := query[string](admin, "SELECT pg_current_wal_insert_lsn()::text")
	return func(subject, unit string, count int) {
		units := float64(count)
		b.Add(subject, "sender CPU µs/"+unit, microseconds(must(proc.CPU(sender.PID))-senderCPU)/units)
		b.Add(subject, "PostgreSQL CPU µs/"+unit, microseconds(must(proc.CPU(b.postgres.pid))-postgresCPU)/units)
		b.Add(subject, "WAL bytes/"+unit, query[float64](admin, "SELECT pg_current_wal_insert_lsn() - $1::text::pg_lsn", position)/units)
		b.Add(subject, peakMemory, must(sender.PeakMB()))
	}
}
