package store

// Every change of an attempt's state is a statement in this file.
//
//	registered -> prepared -> submitted -> accepted | rejected | failed
//	    |            |            |-> refused -> registered
//	    '------------'-> denied   '-> quarantined -> as from submitted, on a late outcome or evidence
//	                  | expired
//
// The states form a cycle, so each statement guards on the try as well as the state.

const markPrepared = `
UPDATE synchint.attempt_records a SET state = 'prepared', reason = NULL, updated_at = now()
FROM unnest(` + spanColumns + `) ref(` + spanNames + `)
WHERE ` + inSpan + ` AND a.state = 'registered' AND ` + awaitsTry

const heldSpans = `unnest(` + spanColumns + `, $5::text[]) ref(` + spanNames + `, reason)`

// An attempt whose device is gone was registered while forget ran, and goes the same way.
const markDenied = `
WITH ref AS (
    SELECT * FROM ` + heldSpans + `
), erased AS (
    DELETE FROM synchint.attempt_records a USING ref WHERE ` + inSpan + ` AND ref.reason = '` + ReasonForgotten + `'
), denied AS (
    UPDATE synchint.attempt_records a SET reason = ref.reason, updated_at = now(),
        state = CASE ref.reason WHEN '` + ReasonExpired + `' THEN 'expired' ELSE 'denied' END::synchint.attempt_state
    FROM ref WHERE ` + inSpan + ` AND ref.reason <> '` + ReasonForgotten + `' AND ` + awaitsTry + `
    RETURNING a.*
)
-- A device that has moved to another slot is still owed its wake-up, so its topics open a batch there.
INSERT INTO synchint.batch_topics AS b (device_id, topic, tenant, slot, revision, due_at)
SELECT d.id, t.topic, d.tenant, d.slot, max(t.revision), now()
FROM denied a, LATERAL (SELECT * FROM synchint.devices d WHERE d.id = a.device_id AND d.slot <> a.slot OFFSET 0) d,
    unnest(a.topics, a.revisions) t(topic, revision)
WHERE a.reason = '` + ReasonSlotChanged + `' GROUP BY d.id, t.topic, d.tenant, d.slot
ON CONFLICT (device_id, topic) DO UPDATE
SET revision = greatest(b.revision, excluded.revision), slot = excluded.slot, origin_device = NULL`

// The wait is about half the attempt's age, from 1 s to 30 s. Jitter parts good items from a bad one.
const markDeferred = `
UPDATE synchint.attempt_records a SET reason = ref.reason, updated_at = now(), due_at = least(a.deadline,
    now() + least(greatest((now() - a.closed_at) / 2, interval '1 second'), interval '30 seconds') * (1 - random() / 2))
FROM ` + heldSpans + `
WHERE ` + inSpan + ` AND ` + awaitsTry

// The second condition makes the write repeatable after a COMMIT of unknown result: it waits for
// that commit if it is pending, and returns only the rows that bear this claim.
const markSubmitted = `
WITH claimed AS (
    INSERT INTO synchint.claims VALUES ($6, now() + $7::interval, $1, $2) ON CONFLICT (id) DO UPDATE SET stale_at = excluded.stale_at
)
UPDATE synchint.attempt_records a
SET state = 'submitted', tries = ref.try, claim = $6, generation = ($5::bigint[])[` + spanIndex + ` + 1], reason = NULL,
    submitted_at = now(), updated_at = now()
FROM unnest(` + spanColumns + `) ref(` + spanNames + `)
WHERE ` + inSpan + ` AND (
    a.state = 'prepared' AND ` + awaitsTry + ` AND a.deadline > now()
    OR a.state = 'submitted' AND a.tries = ref.try AND a.claim = $6)
RETURNING ` + spanIndex

// applyToDevices follows a "settled" step. Only the enrollment that was pushed to is touched.
const applyToDevices = `
UPDATE synchint.devices d
SET state = CASE WHEN s.dead THEN 'dead' ELSE d.state END,
    retired_at = CASE WHEN s.dead THEN now() END,
    key_id = CASE WHEN NOT s.dead THEN d.key_id END,
    sealed_token = CASE WHEN NOT s.dead THEN d.sealed_token END,
    fingerprint = CASE WHEN NOT s.dead THEN d.fingerprint END,
    paused_identity = CASE WHEN s.pause THEN s.identity ELSE d.paused_identity END,
    reason = CASE WHEN s.dead OR s.pause THEN s.reason ELSE d.reason END,
    push_group = coalesce(s.push_group, d.push_group)
FROM (
    SELECT DISTINCT ON (device_id, generation) * FROM settled WHERE dead OR pause OR push_group IS NOT NULL
    ORDER BY device_id, generation, dead DESC
) s
WHERE d.id = ANY (ARRAY[s.device_id]) AND d.generation = s.generation AND d.state = 'active'`

// An outcome speaks only for its own try and claim. An acceptance also overrides a reconciler's
// word that the try was refused, as long as the next try has not been submitted.
const markSettled = `
WITH settled AS (
    UPDATE synchint.attempt_records a
    SET (state, due_at, quarantined_at, max_tries) = (
            SELECT next.state,
                CASE next.state WHEN 'refused' THEN now() + ref.wait END,
                CASE next.state WHEN 'quarantined' THEN coalesce(a.quarantined_at, now()) END,
                a.max_tries + ref.uncharged::integer
            FROM (SELECT CASE
                WHEN ref.state <> 'refused' THEN ref.state
                WHEN a.tries >= a.max_tries + ref.uncharged::integer THEN 'failed'
                WHEN now() + ref.wait >= a.deadline THEN 'expired'
                ELSE 'refused'
            END AS state) next),
        reason = nullif(ref.reason, ''), ticket = nullif(ref.ticket, ''), updated_at = now(),
        poll_at = CASE WHEN ref.ticket <> '' THEN now() + ref.wait END
    FROM unnest(` + spanColumns + `, $5::uuid[], $6::text[]::synchint.attempt_state[], $7::text[], $8::interval[],
        $9::boolean[], $10::boolean[], $11::text[], $12::text[])
        ref(` + spanNames + `, claim, state, reason, wait, uncharged, pause, push_group, ticket)
    WHERE ` + inSpan + ` AND a.tries = ref.try AND a.claim = ref.claim AND (a.state IN ('submitted', 'quarantined')
        OR ref.state = 'accepted' AND a.state IN ('refused', 'registered', 'prepared'))
    RETURNING a.device_id, a.generation, a.identity, a.reason, ref.state = 'rejected' AS dead, ref.pause,
        nullif(ref.push_group, '') AS push_group
)` + applyToDevices

// A receipt never allows another try: the provider did take the push.
const markReceived = `
WITH settled AS (
    UPDATE synchint.attempt_records a
    SET state = r.state::synchint.attempt_state, reason = nullif(r.reason, ''), poll_at = NULL, updated_at = now()
    FROM unnest($1::uuid[], $2::text[], $3::text[]) r(id, state, reason)
    WHERE a.id = ANY (ARRAY[r.id]) AND a.state = 'accepted' AND a.poll_at IS NOT NULL
    RETURNING a.device_id, a.generation, a.identity, a.reason, r.state = 'rejected' AS dead, false AS pause,
        NULL::text AS push_group
)` + applyToDevices

// The absence of an outcome is never evidence, so these go to quarantine and not back to dispatch.
const quarantineStale = `
WITH stale AS (
    DELETE FROM synchint.claims WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM synchint.claims WHERE stale_at <= now() ORDER BY stale_at LIMIT $1 FOR UPDATE SKIP LOCKED))
    RETURNING id, firsts, lasts
), quarantined AS (
    UPDATE synchint.attempt_records a SET state = 'quarantined', reason = 'no_outcome', quarantined_at = now(), updated_at = now()
    FROM stale, unnest(stale.firsts, stale.lasts) ref(first, last)
    WHERE ` + inSpan + ` AND a.state = 'submitted' AND a.claim = stale.id
    RETURNING a.id
)
SELECT (SELECT count(*) FROM stale), (SELECT count(*) FROM quarantined)`

const endBackoffs = `
WITH span AS (
    UPDATE synchint.attempt_records SET state = 'registered', due_at = NULL, updated_at = now()
    WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM synchint.attempt_records WHERE slot = $1 AND due_at <= now() ORDER BY due_at LIMIT $2
        FOR UPDATE SKIP LOCKED))
    RETURNING id AS first, id AS last, tries + 1 AS try, 1 AS size, deadline
), ` + appendParcel + `
SELECT count(*) FROM span`

// Covers attempts that no live check will reach: those behind an open breaker, and those whose
// stage is not running.
const expireUnsent = `
UPDATE synchint.attempt_records a SET state = 'expired', reason = '` + ReasonExpired + `', due_at = NULL, updated_at = now()
WHERE a.id = ANY (ARRAY(
    (SELECT id FROM synchint.attempt_records WHERE due_at <= now() AND deadline <= now() ORDER BY slot, due_at LIMIT $1)
    UNION ALL
    SELECT a.id FROM synchint.parcels p, ` + parcelAttempts + ` WHERE p.slot > '' AND p.deadline <= now()
)) AND a.state IN ('registered', 'prepared', 'refused') AND a.deadline <= now()`

// After a restore, the lost history may hold a try of any unfinished attempt, so that try is
// presumed made. A new claim keeps outcomes still in the broker from granting another.
const quarantineUnfinished = `
UPDATE synchint.attempt_records
SET state = 'quarantined', claim = gen_random_uuid(), due_at = NULL, updated_at = now(),
    reason = CASE state WHEN 'quarantined' THEN reason ELSE 'recovered' END,
    tries = tries + (state NOT IN ('submitted', 'quarantined'))::integer,
    quarantined_at = coalesce(quarantined_at, now())
WHERE state IN ('registered', 'prepared', 'submitted', 'refused', 'quarantined')
RETURNING quarantined_at = now() AS newly`
