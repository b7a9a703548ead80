package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/synchint/synchint/pipeline"
)

// deviceOfOwner reads columns of the device of a batch or an attempt. It looks first where the row
// was last seen, which spares a descent of the index unless the row has moved since. The + 0 keeps
// the planner from taking the index anyway.
func deviceOfOwner(columns string) string {
	from := `SELECT id, tenant, recipient, device, slot, ` + columns + ` FROM synchint.devices`
	return `LATERAL (` + from + ` WHERE ctid = owner.device_row AND id + 0 = owner.device_id
    UNION ALL ` + from + ` WHERE id = owner.device_id LIMIT 1) d`
}

// anyWatermark is read once a statement, and spares a product that never confirms a lookup per device.
const anyWatermark = `(SELECT true FROM synchint.watermarks ORDER BY synced_at DESC LIMIT 1) IS NOT NULL`

// A topic b is confirmed once its device has synced to its revision.
const topicConfirmed = `coalesce((
    SELECT true FROM synchint.watermarks w
    WHERE w.device_id = b.device_id AND w.topic = b.topic AND w.revision >= b.revision LIMIT 1), false)`

const maxTopics = `20000`

// One closer works on a slot at a time, and the attempt's key catches the rare one that starts
// from an older snapshot. Topics are frozen from what DELETE returns under their row locks; one
// that is locked or added meanwhile stays, and is the next batch.
//
// A closing takes at most maxTopics. The device at which that falls is left whole for the next
// closing, unless it is alone: then its other topics spill into its next batch. Any one topic brings
// a batch back, so while it waits for its previous attempt the others are put off for longer.
//
// The budget is the generic cell rate algorithm. Each attempt carries the budget before it, and
// counts against it only once submitted, so an attempt that is never submitted needs no refund.
var (
	closeHead = `
WITH due AS (
    SELECT ctid AS row, device_id, device_row, tenant FROM synchint.batch_topics
    WHERE slot = $1 AND due_at <= now() AND (SELECT pg_try_advisory_xact_lock(hashtextextended('synchint.close.' || $1, 0)))`
	closeTail = `
    LIMIT $2 FOR UPDATE SKIP LOCKED
), decided AS MATERIALIZED (
    SELECT *, CASE WHEN slot <> $1 THEN now() -- enrolled in another slot since: that slot's closer takes it
        WHEN greatest(allowed_at, previous_until) > now() THEN greatest(allowed_at, previous_until) END AS held_until
    FROM (
        SELECT owner.device_id, owner.due_rows, d.row, d.tenant, d.recipient, d.device, d.slot, last.revision + 1 AS batch_revision, budget.whole_at,
            greatest(last.submitted_at + pace.min_gap, budget.whole_at - pace.slack) AS allowed_at,
            CASE WHEN last.unfinished THEN
                now() + least(greatest((now() - last.closed_at) / 2, interval '20 milliseconds'), interval '3 seconds')
            END AS previous_until
        FROM (SELECT device_id, max(device_row) AS device_row, array_agg(row) AS due_rows FROM due GROUP BY 1 ORDER BY 1) owner
        LEFT JOIN ` + deviceOfOwner(`ctid AS row, platform, pruned_revision, pruned_submitted_at, pruned_budget_at`) + ` ON true
        LEFT JOIN LATERAL (
            SELECT * FROM synchint.attempt_states a WHERE a.device_id = d.id AND a.batch_revision > d.pruned_revision
            ORDER BY a.batch_revision DESC LIMIT 1
        ) a ON true,
        LATERAL (SELECT array_position($3::text[], d.platform) AS n) platform,
        LATERAL (SELECT ($4::interval[])[n] AS min_gap, ($5::interval[])[n] AS slack, ($6::interval[])[n] AS refill) pace,
        LATERAL (
            SELECT coalesce(a.batch_revision, d.pruned_revision) AS revision, a.closed_at,
                synchint.unfinished(a.state) AND a.slot = d.slot AS unfinished,
                CASE WHEN a.id IS NULL THEN d.pruned_submitted_at ELSE a.submitted_at END AS submitted_at,
                CASE WHEN a.id IS NULL THEN d.pruned_budget_at ELSE a.budget_at END AS budget_at
        ) last,
        LATERAL (
            SELECT CASE WHEN last.submitted_at IS NULL THEN last.budget_at
                ELSE greatest(last.budget_at, last.submitted_at) + pace.refill END AS whole_at
        ) budget
        OFFSET 0
    ) paced
), held AS (
    UPDATE synchint.batch_topics b SET slot = free.slot, held_for = free.held_for, due_at = free.held_until
        + CASE WHEN free.held_for = 'previous_attempt' AND free.nth > 1 THEN least(now() - b.opened_at, '1 minute') ELSE '0' END
    FROM (
        SELECT topic.*, d.slot, d.held_until,
            CASE d.held_until WHEN d.allowed_at THEN 'budget' WHEN d.previous_until THEN 'previous_attempt' END AS held_for
        FROM decided d, unnest(d.due_rows) WITH ORDINALITY topic(row, nth) WHERE d.held_until IS NOT NULL
    ) free
    WHERE b.ctid = free.row
), locked AS MATERIALIZED (
    SELECT topic.row AS topic_row, d.device_id, d.row, d.tenant, d.recipient, d.device, d.batch_revision, d.whole_at
    FROM decided d, LATERAL (
        SELECT ctid AS row FROM synchint.batch_topics b WHERE b.device_id = d.device_id FOR UPDATE SKIP LOCKED
    ) topic
    WHERE d.held_until IS NULL LIMIT ` + maxTopics + `
), taken AS (
    DELETE FROM synchint.batch_topics b USING locked d
    WHERE b.ctid = d.topic_row AND d.device_id IS DISTINCT FROM (
        SELECT max(device_id) FROM locked HAVING count(*) = ` + maxTopics + ` AND min(device_id) < max(device_id))
    RETURNING b.topic, b.revision, b.origin_device, b.traceparent, d.*
), frozen AS (
    SELECT device_id, row, tenant, recipient, device, batch_revision, whole_at,
        array_agg(topic) AS topics, array_agg(revision) AS revisions,
        CASE WHEN count(origin_device) = count(*) AND min(origin_device) = max(origin_device) THEN min(origin_device) END AS origin_device,
        (array_agg(traceparent) FILTER (WHERE traceparent IS NOT NULL))[1:8] AS traceparents
    FROM taken b
    WHERE device IS NOT NULL AND NOT (` + anyWatermark + ` AND ` + topicConfirmed + `)
    GROUP BY device_id, row, tenant, recipient, device, batch_revision, whole_at
), ids AS MATERIALIZED (
    SELECT synchint.id_prefix(now()) || '7' || substr(replace(gen_random_uuid()::text, '-', ''), 14, 15) AS stem
), registered AS (
    INSERT INTO synchint.attempt_records (id, device_id, device_row, batch_revision, closed_at, request_hash,
        budget_at, tenant, origin_device, topics, revisions, traceparents)
    SELECT synchint.nth_id((SELECT stem FROM ids), row_number() OVER ()), device_id, row, batch_revision, now(),
        synchint.request_hash(tenant, recipient, device, batch_revision, $1, $7, now() + $8::interval, topics, revisions),
        whole_at, tenant, origin_device, topics, revisions, traceparents
    FROM frozen
    RETURNING 1
), span AS (
    SELECT synchint.nth_id(stem, 1) AS first, synchint.nth_id(stem, size) AS last, 1 AS try, size, now() + $8::interval AS deadline
    FROM ids, (SELECT count(*) AS size FROM registered) counted WHERE size > 0
), stored AS (
    INSERT INTO synchint.attempt_spans (first_id, last_id, identity, closed_at, deadline, updated_at, max_tries, slot)
    SELECT first, last, $7, now(), deadline, now(), $9, $1 FROM span
), ` + appendParcel + `
SELECT count(*), coalesce((SELECT size FROM span), 0), coalesce(max(tenant), '') FROM due`

	closeOldest = closeHead + ` AND ` + byDue + ` ORDER BY due_at` + closeTail
	closeInTurn = closeHead + ` AND ` + byTenant + ` AND tenant > $10 ORDER BY tenant, due_at` + closeTail
)

// appendParcel gives the attempts of a "span" step, all of slot $1, to the relay.
const appendParcel = `appended AS (
    INSERT INTO synchint.parcels (feed, slot, size, deadline, firsts, lasts, tries)
    SELECT 'closed', $1, sum(size), min(deadline), array_agg(first), array_agg(last), array_agg(try) FROM span HAVING count(*) > 0
)`

// Closing asks for due batches of one slot to be closed.
type Closing struct {
	Slot      Slot
	Limit     int
	Freshness time.Duration
	MaxTries  int
	// AfterTenant, if set, takes the tenants after this one in place of the oldest batches.
	AfterTenant *string
}

// Closed is what became of a Closing.
type Closed struct {
	// Due counts the topics looked at. Those that were not registered were held or confirmed.
	Due        int
	Registered int
	LastTenant string
}

// Close freezes due batches, registers their attempts and appends their parcel, in one transaction.
func (s *Store) Close(ctx context.Context, c Closing) (Closed, error) {
	budgets := c.Slot.Budgets()
	sql, args := closeOldest, []any{c.Slot.Name, c.Limit,
		column(budgets, func(p *pipeline.Budget) string { return string(p.Platform) }),
		column(budgets, func(p *pipeline.Budget) pgtype.Interval { return interval(p.MinGap) }),
		column(budgets, func(p *pipeline.Budget) pgtype.Interval { return interval(p.Refill * time.Duration(p.Burst-1)) }),
		column(budgets, func(p *pipeline.Budget) pgtype.Interval { return interval(p.Refill) }),
		c.Slot.Identity, interval(c.Freshness), c.MaxTries}
	if c.AfterTenant != nil {
		sql, args = closeInTurn, append(args, *c.AfterTenant)
	}
	closed, err := query(ctx, s, redoable, pgx.RowToStructByPos[Closed], sql, args...)
	if err != nil {
		return Closed{}, err
	}
	return closed[0], nil
}
