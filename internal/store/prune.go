package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// oldSpan and spanIsOver are conditions on a span s.
const (
	oldSpan    = `s.last_id < synchint.first_id_at(now() - $1::interval) AND s.updated_at < now() - $1::interval`
	spanIsOver = `NOT synchint.unfinished(s.state) AND (s.poll_at IS NULL OR s.submitted_at < now() - ` + receiptLife + `)`
)

// A device keeps what the closer needs of its last attempt, so batch revisions and budgets go on.
// If a product's transaction has locked the device, that attempt is left for a later pass.
const pruneAttempts = `
WITH old AS MATERIALIZED (
    SELECT a.*, s.submitted_at FROM (
        SELECT * FROM synchint.attempt_spans s WHERE ` + oldSpan + ` AND ` + spanIsOver + ` ORDER BY last_id FOR UPDATE SKIP LOCKED
    ) s, LATERAL (
        SELECT a.ctid AS row, later.batch_revision IS NULL AS is_last FROM synchint.attempt_records a
        LEFT JOIN LATERAL (
            SELECT batch_revision FROM synchint.attempt_records
            WHERE device_id = a.device_id AND batch_revision > a.batch_revision LIMIT 1) later ON true
        WHERE a.id BETWEEN s.first_id AND s.last_id AND (later.batch_revision IS NOT NULL
            OR coalesce((SELECT true FROM synchint.devices d WHERE d.id = a.device_id FOR NO KEY UPDATE SKIP LOCKED),
                (SELECT false FROM synchint.devices d WHERE d.id = a.device_id), true))
        FOR UPDATE OF a SKIP LOCKED
    ) a LIMIT $2
), pruned AS (
    DELETE FROM synchint.attempt_records a USING old WHERE a.ctid = old.row
    RETURNING id, device_id, batch_revision, budget_at, submitted_at, is_last
), evidence AS (
    DELETE FROM synchint.reconciliations WHERE attempt_id = ANY (ARRAY(SELECT id FROM pruned))
), remembered AS (
    UPDATE synchint.devices d
    SET pruned_revision = last.batch_revision, pruned_budget_at = last.budget_at, pruned_submitted_at = last.submitted_at
    FROM pruned last WHERE last.is_last AND d.id = ANY (ARRAY[last.device_id]) AND d.pruned_revision < last.batch_revision
)
SELECT count(*) FROM pruned`

// A span that was closed while forget ran can be empty and unfinished.
const pruneEmptySpans = `
WITH pruned AS (
    DELETE FROM synchint.attempt_spans WHERE ctid = ANY (ARRAY(
        SELECT row FROM (
            SELECT ctid AS row, empty FROM synchint.attempt_spans s,
                LATERAL (SELECT (SELECT true FROM ` + attemptsOfSpan + ` LIMIT 1) IS NULL AS empty) records
            WHERE ` + oldSpan + ` AND (` + spanIsOver + ` OR empty) ORDER BY last_id LIMIT $2 FOR UPDATE OF s SKIP LOCKED
        ) oldest WHERE empty))
    RETURNING 1
)
SELECT count(*) FROM pruned`

func pruneByAge(table, column string) string {
	return `WITH pruned AS (DELETE FROM ` + table + ` WHERE ctid = ANY (ARRAY(
		SELECT ctid FROM ` + table + ` WHERE ` + column + ` < now() - $1::interval ORDER BY ` + column + ` LIMIT $2
		FOR UPDATE SKIP LOCKED)) RETURNING 1) SELECT count(*) FROM pruned`
}

// intentKeyLife is how long a repeated Notify is recognised.
const intentKeyLife = 24 * time.Hour

// Prune deletes up to limit old rows of each table, and reports whether any table has more.
func (s *Store) Prune(ctx context.Context, retention time.Duration, limit int) (more bool, err error) {
	err = s.transact(ctx, redoable, func(batch *pgx.Batch) {
		prune := func(sql string, age time.Duration) {
			batch.Queue(sql, interval(age), limit).QueryRow(func(row pgx.Row) error {
				var count int
				err := row.Scan(&count)
				more = more || count == limit
				return err
			})
		}
		prune(pruneAttempts, retention)
		prune(pruneEmptySpans, retention)
		prune(pruneByAge("synchint.intent_keys", "recorded_at"), intentKeyLife)
		// A watermark must outlast the longest that pacing holds a batch, whatever the retention.
		prune(pruneByAge("synchint.watermarks", "synced_at"), max(retention, intentKeyLife))
		prune(pruneByAge("synchint.set_aside", "recorded_at"), retention)
		prune(pruneByAge("synchint.breakers", "expires_at"), 0)
	})
	return more, err
}

const dropSuperseded = `
DELETE FROM synchint.watermarks WHERE ctid = ANY (ARRAY(
    SELECT old.row
    FROM (SELECT DISTINCT device_id, topic FROM (SELECT * FROM synchint.watermarks WHERE synced_at > now() - $1::interval OFFSET 0) w) recent,
    LATERAL (
        SELECT ctid AS row FROM synchint.watermarks w WHERE w.device_id = recent.device_id AND w.topic = recent.topic
        ORDER BY w.revision DESC, w.synced_at DESC, ctid OFFSET 1
    ) old))`

// CompactWatermarks keeps only the highest watermark of each topic confirmed within this long.
func (s *Store) CompactWatermarks(ctx context.Context, within time.Duration) error {
	_, err := s.exec(ctx, redoable, dropSuperseded, interval(within))
	return err
}

// The fixed list keeps the names safe to put in a statement. Only a table's owner may vacuum it.
const selectBloated = `
SELECT name FROM unnest(ARRAY['synchint.outbox', 'synchint.parcels', 'synchint.batch_topics', 'synchint.claims']) name,
    LATERAL (SELECT * FROM pg_class WHERE oid = name::regclass) class
WHERE pg_has_role(class.relowner, 'USAGE')
    AND pg_stat_get_dead_tuples(class.oid) > 2000 + pg_stat_get_live_tuples(class.oid) / 5`

// VacuumQueues vacuums the queue tables that need it, and counts them. Each poll steps over the
// index entries of deleted rows, and autovacuum looks only once a minute.
func (s *Store) VacuumQueues(ctx context.Context) (int, error) {
	rows, _ := s.pool.Query(ctx, selectBloated) // the error shows in CollectRows
	tables, err := pgx.CollectRows(rows, pgx.RowTo[string])
	for i := 0; err == nil && i < len(tables); i++ {
		_, err = s.pool.Exec(ctx, `VACUUM (SKIP_LOCKED, INDEX_CLEANUP ON, PARALLEL 0) `+tables[i])
	}
	return len(tables), err
}
