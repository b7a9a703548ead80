package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/synchint/synchint/pipeline"
	"github.com/synchint/synchint/providers"
)

// The reasons for a denial that Go code also names. The others are in selectCandidates.
const (
	ReasonExpired      = "deadline_passed"
	ReasonForgotten    = "forgotten"
	ReasonSlotChanged  = "slot_changed"
	ReasonUnauthorized = "unauthorized"
)

// Candidate is an attempt that waits for the try that its Ref names, as things stand now.
type Candidate struct {
	pipeline.Ref
	// Target has its name only, unless the candidate was loaded for sending.
	Target Target
	// Token is set by dispatch, once it has opened the target's.
	Token    providers.Token
	Identity int64
	// Topics are those that the device has not confirmed.
	Topics []string
	// Denial is why our own tables forbid the push, or empty.
	Denial string
	// Remaining is the time until the freshness deadline.
	Remaining    time.Duration
	Traceparents []string
}

var (
	candidateColumns = `
SELECT ` + placeOf(`a.id`) + `, coalesce(d.tenant, ''), coalesce(d.recipient, ''), coalesce(d.device, ''), s.identity, open.topics,
    CASE
        WHEN d.id IS NULL THEN '` + ReasonForgotten + `'
        WHEN s.deadline <= now() THEN '` + ReasonExpired + `'
        WHEN s.state = 'registered' AND a.request_hash <> synchint.request_hash(d.tenant, d.recipient, d.device,
            a.batch_revision, s.slot, s.identity, s.deadline, a.topics, a.revisions) THEN 'request_hash_mismatch'
        WHEN d.state = 'dead' THEN 'token_dead'
        WHEN d.state <> 'active' THEN 'not_enrolled'
        WHEN d.slot <> s.slot THEN '` + ReasonSlotChanged + `'
        WHEN d.expires_at <= now() THEN 'enrollment_expired'
        WHEN d.paused_identity = s.identity THEN 'paused'
        WHEN d.muted THEN 'muted'
        WHEN d.suppressed_until > now() THEN 'suppressed'
        WHEN a.origin_device = d.device THEN 'origin'
        WHEN cardinality(open.topics) = 0 THEN 'synced'
        ELSE ''
    END`
	candidateTables = `
FROM unnest(` + spanColumns + `, $5::text[]) ref(` + spanNames + `, slot)
JOIN synchint.spans_over(ref.first, ref.last) s ON s.slot = ref.slot AND ` + awaitsTry + `
CROSS JOIN LATERAL (
    SELECT * FROM synchint.attempt_records WHERE id BETWEEN greatest(s.first_id, ref.first) AND least(s.last_id, ref.last) OFFSET 0) a
CROSS JOIN LATERAL (SELECT a.device_id, a.device_row) owner
LEFT JOIN ` + deviceOfOwner(`state, expires_at, paused_identity, muted, suppressed_until,
    key_id, sealed_token, platform, push_group, generation, enrolled_at`) + ` ON true,
LATERAL (
    -- Asking first whether the device ever confirms spares a lookup per topic, unless there is only one.
    SELECT CASE WHEN ` + anyWatermark + `
        AND (cardinality(a.topics) = 1 OR (SELECT true FROM synchint.watermarks w WHERE w.device_id = a.device_id LIMIT 1)) THEN ARRAY(
        SELECT topic FROM (SELECT a.device_id, unnest(a.topics) AS topic, unnest(a.revisions) AS revision) b
        WHERE NOT ` + topicConfirmed + `
    ) ELSE a.topics END AS topics OFFSET 0
) open`

	selectCandidates = candidateColumns + candidateTables
	selectSendable   = candidateColumns + `, coalesce(d.key_id, ''), d.sealed_token, coalesce(d.platform, ''),
    coalesce(d.push_group, ''), coalesce(d.generation, 0), coalesce(d.enrolled_at, now()), s.deadline - now(), a.traceparents` +
		candidateTables + ` WHERE s.state = 'prepared'`

	selectBreakers = `SELECT coalesce((SELECT synchint.breaker_state(b) FROM synchint.breakers b WHERE name = $1), 0),
    coalesce((SELECT synchint.breaker_state(b) FROM synchint.breakers b WHERE name = '` + AuthorityBreaker + `'), 0)`
)

// Candidates is the live state of a set of references.
type Candidates struct {
	// Waiting leaves out references whose attempt has moved on.
	Waiting          []Candidate
	SlotBreaker      BreakerState
	AuthorityBreaker BreakerState
}

// LoadCandidates reads what a live check needs. With toSend it takes only prepared attempts, all
// of one slot, and also reads their tokens. refs must not be empty.
func (s *Store) LoadCandidates(ctx context.Context, refs []pipeline.Ref, toSend bool) (loaded Candidates, err error) {
	var (
		c     Candidate
		index int
	)
	sql, fields := selectCandidates, []any{&index, &c.Target.Tenant, &c.Target.Recipient, &c.Target.Device, &c.Identity, &c.Topics, &c.Denial}
	if toSend {
		sql, fields = selectSendable, append(fields, &c.Target.KeyID, &c.Target.Sealed, (*string)(&c.Target.Platform),
			&c.Target.Group, &c.Target.Generation, &c.Target.EnrolledAt, &c.Remaining, &c.Traceparents)
	}
	err = s.transact(ctx, redoable, func(batch *pgx.Batch) {
		loaded.Waiting = make([]Candidate, 0, len(refs))
		spans := spansOf(refs, func(r *pipeline.Ref) *pipeline.Ref { return r }, nil)
		batch.Queue(sql, spans.args(column(spans.heads, func(r *pipeline.Ref) string { return r.Slot }))...).Query(func(rows pgx.Rows) error {
			_, err := pgx.ForEachRow(rows, fields, func() error {
				c.Ref = refs[index]
				c.Target.Slot = c.Slot
				loaded.Waiting = append(loaded.Waiting, c)
				return nil
			})
			return err
		})
		batch.Queue(selectBreakers, refs[0].Slot).QueryRow(func(row pgx.Row) error {
			return row.Scan(&loaded.SlotBreaker, &loaded.AuthorityBreaker)
		})
	})
	return loaded, err
}
