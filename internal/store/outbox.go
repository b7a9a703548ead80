package store

import (
	"context"
	"strconv"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/synchint/synchint/pipeline"
)

// Outgoing is a parcel row that the relay has claimed. It holds intents or references, never both.
type Outgoing struct {
	ID uuid.UUID
	// Drives counts re-drives, each of which needs a new dedup id.
	Drives  int
	Intents []pipeline.Intent
	Refs    []pipeline.Ref
}

// OutboxWaiting is the idle relay's poll: one cheap query.
func (s *Store) OutboxWaiting(ctx context.Context) (waiting bool, err error) {
	err = s.pool.QueryRow(ctx, `SELECT synchint.outbox_waiting()`).Scan(&waiting)
	return waiting, err
}

// Rows are claimed by state, never by cursor, so a late commit is found. $1 only says whose turn
// it is. The cap counts recent parcels alone, so a stopped coalesce stage slows invalidations
// without stopping them.
const packIntents = `
WITH waiting AS (
    SELECT row, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS ahead, row_number() OVER () AS position
    FROM (
        (SELECT ctid AS row, size FROM synchint.outbox WHERE tenant > $1 ORDER BY tenant, id LIMIT $2)
        UNION ALL
        (SELECT ctid, size FROM synchint.outbox WHERE tenant <= $1 ORDER BY tenant, id LIMIT $2)
        LIMIT $2
    ) in_turn
    WHERE (SELECT coalesce(sum(size), 0) FROM synchint.parcels WHERE slot = '' AND created_at > now() - interval '3 seconds') < $3
), taken AS (
    DELETE FROM synchint.outbox o WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM synchint.outbox WHERE ctid = ANY (ARRAY(SELECT row FROM waiting WHERE ahead < $2))
        FOR UPDATE SKIP LOCKED))
    RETURNING o AS intent, tenant, id, size
)
INSERT INTO synchint.parcels (feed, slot, size, intents)
SELECT 'intents', '', sum(size), array_agg(intent ORDER BY id) FROM taken HAVING count(*) > 0
RETURNING size, (SELECT tenant FROM taken ORDER BY tenant <= $1 DESC, tenant DESC LIMIT 1)`

// publishLease is how long a process has to publish a parcel before the relay does it again.
const publishLease = `interval '4 seconds'`

const claimParcels = `
WITH claimed AS (
    UPDATE synchint.parcels
    SET due_at = now() + ` + publishLease + `,
        drives = drives + (feed = 'prepared')::integer, feed = CASE feed WHEN 'prepared' THEN 'closed' ELSE feed END
    WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM synchint.parcels WHERE sequence IS NULL AND due_at <= now() ORDER BY due_at LIMIT $1
        FOR UPDATE SKIP LOCKED))
    RETURNING id, drives, slot, firsts, lasts, tries, intents
)
SELECT c.id, c.drives, c.slot, c.firsts, c.lasts, c.tries, coalesce(i.tenant, ''), coalesce(i.topic, ''),
    coalesce(i.revision, 0)::text, i.recipients, coalesce(i.origin_recipient, ''), coalesce(i.origin_device, ''), i.notified_at
FROM claimed c LEFT JOIN LATERAL unnest(c.intents) i ON true`

// RelayTurn is one round of the relay.
type RelayTurn struct {
	// AfterTenant is the tenant served last; those after it go first.
	AfterTenant string
	// MaxInFlight caps the recipients in parcels that coalesce has yet to retire.
	MaxInFlight int
	MaxParcels  int
}

// Claimed is what a round of the relay must publish.
type Claimed struct {
	Parcels []Outgoing
	// Recipients were packed into a new parcel, and LastTenant was the last one served by it.
	Recipients int
	LastTenant string
}

// ClaimOutgoing packs waiting intents into a parcel, and claims the parcels that are due to be
// published. The caller must Place them.
func (s *Store) ClaimOutgoing(ctx context.Context, turn RelayTurn) (claimed Claimed, err error) {
	err = s.transact(ctx, redoable, func(batch *pgx.Batch) {
		claimed = Claimed{LastTenant: turn.AfterTenant}
		batch.Queue(packIntents, turn.AfterTenant, pipeline.MaxItems, turn.MaxInFlight).Query(func(rows pgx.Rows) error {
			_, err := pgx.ForEachRow(rows, []any{&claimed.Recipients, &claimed.LastTenant}, func() error { return nil })
			return err
		})
		batch.Queue(claimParcels, turn.MaxParcels).Query(func(rows pgx.Rows) (err error) {
			claimed.Parcels, err = scanOutgoing(rows)
			return err
		})
	})
	return claimed, err
}

func scanOutgoing(rows pgx.Rows) (parcels []Outgoing, err error) {
	var (
		row            Outgoing
		slot, revision string
		firsts, lasts  [][16]byte
		tries          []int
		intent         pipeline.Intent
		notifiedAt     pgtype.Timestamptz
	)
	_, err = pgx.ForEachRow(rows, []any{scanID(&row.ID), &row.Drives, &slot, &firsts, &lasts, &tries, &intent.Tenant, &intent.Topic,
		&revision, &intent.Recipients, &intent.Origin.Recipient, &intent.Origin.Device, &notifiedAt}, func() (err error) {
		if len(parcels) == 0 || parcels[len(parcels)-1].ID != row.ID {
			parcels = append(parcels, row)
		}
		parcel := &parcels[len(parcels)-1]
		for i, first := range firsts {
			parcel.Refs = appendSpan(parcel.Refs, pipeline.Ref{Attempt: first, Try: tries[i], Slot: slot}, lasts[i])
		}
		if notifiedAt.Valid {
			intent.NotifiedAt = notifiedAt.Time.In(time.UTC)
			intent.Revision, err = strconv.ParseUint(revision, 10, 64)
			parcel.Intents = append(parcel.Intents, intent)
		}
		return err
	})
	return parcels, err
}
