// Package store holds all of synchint's SQL. Postgres is the source of truth: every method is one
// guarded state change, so repeating it does nothing.
//
// A transaction is sent as one batch, BEGIN and COMMIT included. It costs one round trip, works
// through a pooler, and a process that freezes can hold no lock.
//
// The queue tables swing between empty and huge faster than their statistics follow, so plans must
// not depend on statistics. Each transaction switches off every strategy but index lookups, and
// joins are written as "key = ANY (ARRAY[value])", or as a range over a span of ids, which can only
// run as one lookup per value or span. Each lookup must fit one index only, which plans_test.go checks.
package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"
)

// Store is safe for concurrent use.
type Store struct {
	pool *pgxpool.Pool
}

// New does no I/O.
func New(pool *pgxpool.Pool) *Store { return &Store{pool} }

// durability is the statement that sets a transaction up.
type durability string

const indexLookupsOnly = `SELECT set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
	set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true),
	set_config('enable_memoize', 'off', true), set_config('jit', 'off', true),
	set_config('plan_cache_mode', 'force_generic_plan', true), `

const (
	// asConfigured leaves the server's settings alone, as a product's own transaction would.
	asConfigured durability = ""
	// redoable commits do not wait for the disk. A crash undoes only the last of them, which leaves
	// the parcel rows that bring the work back; and a later durable commit flushes them first.
	redoable durability = indexLookupsOnly + `set_config('synchronous_commit', 'off', true)`
	// durable commits wait for the disk and any synchronous standby, whatever the server's default.
	durable durability = indexLookupsOnly + `set_config('synchronous_commit',
		CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, true)`
)

const (
	codeUniqueViolation = "23505"
	codeDeadlock        = "40P01"
	maxConflicts        = 5
)

// transact runs the statements that queue adds as one transaction. It starts over after losing a
// race, so queue may be called again and its callbacks must overwrite their results.
func (s *Store) transact(ctx context.Context, setup durability, queue func(*pgx.Batch)) error {
	for conflicts := 0; ; conflicts++ {
		batch := &pgx.Batch{}
		batch.Queue("BEGIN ISOLATION LEVEL READ COMMITTED")
		if setup != asConfigured {
			batch.Queue(string(setup))
		}
		queue(batch)
		batch.Queue("COMMIT")
		err := s.pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
			err := conn.SendBatch(ctx, batch).Close()
			if err != nil && !conn.Conn().IsClosed() {
				_, _ = conn.Exec(ctx, "ROLLBACK") // if this fails too, the pool discards the connection
			}
			return err
		})
		if !hasCode(err, codeDeadlock, codeUniqueViolation) || conflicts == maxConflicts {
			return err
		}
	}
}

// exec runs one statement as a transaction, and returns how many rows it changed.
func (s *Store) exec(ctx context.Context, setup durability, sql string, args ...any) (changed int, err error) {
	err = s.transact(ctx, setup, func(batch *pgx.Batch) {
		batch.Queue(sql, args...).Exec(func(tag pgconn.CommandTag) error {
			changed = int(tag.RowsAffected())
			return nil
		})
	})
	return changed, err
}

// query runs one statement as a transaction, and returns its rows.
func query[T any](ctx context.Context, s *Store, setup durability, scan pgx.RowToFunc[T], sql string, args ...any) (rows []T, err error) {
	err = s.transact(ctx, setup, func(batch *pgx.Batch) { batch.Queue(sql, args...).Query(into(&rows, scan)) })
	return rows, err
}

func into[T any](result *[]T, scan pgx.RowToFunc[T]) func(pgx.Rows) error {
	return func(rows pgx.Rows) (err error) {
		*result, err = pgx.CollectRows(rows, scan)
		return err
	}
}

func hasCode(err error, codes ...string) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.Contains(codes, pgErr.Code)
}

// column picks one field of each item, as an array for unnest.
func column[T, V any](items []T, field func(*T) V) []V {
	values := make([]V, len(items))
	for i := range items {
		values[i] = field(&items[i])
	}
	return values
}

// pgID avoids the detour through text that pgx takes for a uuid.UUID.
func pgID(id uuid.UUID) pgtype.UUID { return pgtype.UUID{Bytes: id, Valid: true} }

func pgIDs(ids []uuid.UUID) []pgtype.UUID {
	return column(ids, func(id *uuid.UUID) pgtype.UUID { return pgID(*id) })
}

func scanID(id *uuid.UUID) *[16]byte { return (*[16]byte)(id) }

func interval(d time.Duration) pgtype.Interval {
	return pgtype.Interval{Microseconds: d.Microseconds(), Valid: true}
}

func nullTime(t time.Time) pgtype.Timestamptz { return pgtype.Timestamptz{Time: t, Valid: !t.IsZero()} }

func nullText(s string) pgtype.Text { return pgtype.Text{String: s, Valid: s != ""} }
