package store

import (
	"context"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgtype"
)

// These name the index of open batches that a statement reads, by repeating its predicate.
const (
	byDue    = `slot > ''`
	byTenant = `tenant > ''`
)

// The intents are read from the parcel's row and not from its message, so that a repeated message
// finds nothing and a forgotten recipient is gone. Repeats of a topic are merged before devices are
// looked up. Rows are locked in key order.
const coalesceIntents = `
WITH retired AS (
    DELETE FROM synchint.parcels WHERE id = ANY ($1::uuid[]) AND feed = 'intents' RETURNING intents
), intent AS MATERIALIZED (
    SELECT i.*, synchint.key_of(i) AS key FROM retired, unnest(retired.intents) i
), recorded AS (
    INSERT INTO synchint.intent_keys (key) SELECT key FROM intent ORDER BY key ON CONFLICT DO NOTHING RETURNING key
), change AS (
    SELECT d.id AS device_id, d.row, d.slot, i.*
    FROM (
        SELECT recipient, tenant, topic, CASE WHEN origin_recipient = recipient THEN origin_device END AS origin_device,
            max(revision) AS revision, max(traceparent) AS traceparent
        FROM (
            SELECT unnest(recipients) AS recipient, * FROM intent i
            WHERE (i.key IN (SELECT key FROM recorded)) IS TRUE -- IS TRUE makes it one hashed lookup, not a join
        ) fresh
        GROUP BY 1, 2, 3, 4 ORDER BY 1, 2, 3, 4
    ) i, LATERAL (
        SELECT id, ctid AS row, slot FROM synchint.devices d
        WHERE d.tenant = i.tenant AND d.recipient = i.recipient AND d.state = 'active' AND (d.device = i.origin_device) IS NOT TRUE
        OFFSET 0
    ) d
)
INSERT INTO synchint.batch_topics AS b (device_id, device_row, topic, tenant, slot, revision, due_at, origin_device, traceparent)
SELECT device_id, max(row), topic, tenant, slot, max(revision),
    now() + coalesce(($3::interval[])[array_position($2::text[], slot)], interval '0'),
    CASE WHEN count(origin_device) = count(*) AND min(origin_device) = max(origin_device) THEN min(origin_device) END,
    max(traceparent)
FROM change GROUP BY device_id, topic, tenant, slot ORDER BY device_id, topic
ON CONFLICT (device_id, topic) DO UPDATE
SET revision = greatest(b.revision, excluded.revision), traceparent = coalesce(b.traceparent, excluded.traceparent),
    origin_device = CASE WHEN b.origin_device = excluded.origin_device THEN b.origin_device END,
    slot = excluded.slot -- the slot that the device has left may be down, or gone
WHERE excluded.revision > b.revision OR b.origin_device IS NOT NULL OR b.slot <> excluded.slot`

// Coalesce retires intent parcels, records their keys, and opens or extends the batches of their
// recipients' devices. It returns how many topics of batches it wrote.
func (s *Store) Coalesce(ctx context.Context, rows []uuid.UUID, slots []Slot) (int, error) {
	return s.exec(ctx, redoable, coalesceIntents, pgIDs(rows), slotNames(slots),
		column(slots, func(s *Slot) pgtype.Interval { return interval(s.Window()) }))
}
