package store

// Every change of an attempt's state is a statement in this file.
//
//	registered -> prepared -> submitted -> accepted | rejected | failed
//	    |            |            |-> refused -> registered
//	    '------------'-> denied   '-> quarantined -> as from submitted, on a late outcome or evidence
//	                  | expired
//
// The states form a cycle, so each statement guards on the try as well as the state. A statement
// changes whole spans: those that name attempts run through spans.queue, which cuts them first.

const markPrepared = `
UPDATE synchint.attempt_spans s SET state = 'prepared', reason = NULL, updated_at = now()
FROM unnest(` + spanColumns + `) ref(` + spanNames + `)
WHERE ` + within + ` AND s.state = 'registered' AND ` + awaitsTry

const heldSpans = `unnest(` + spanColumns + `, $5::text[]) ref(` + spanNames + `, reason)`

// An attempt whose device is gone was registered while forget ran, and goes the same way.
const markDenied = `
WITH denied AS (
    UPDATE synchint.attempt_spans s SET reason = ref.reason, updated_at = now(),
        state = CASE ref.reason WHEN '` + ReasonExpired + `' THEN 'expired' ELSE 'denied' END::synchint.attempt_state
    FROM ` + heldSpans + ` WHERE ` + within + ` AND ` + awaitsTry + `
    RETURNING s.*
), erased AS (
    DELETE FROM synchint.attempt_records WHERE ctid = ANY (ARRAY(
        SELECT a.row FROM denied s, ` + attemptsOfSpan + ` WHERE s.reason = '` + ReasonForgotten + `'))
)
-- A device that has moved to another slot is still owed its wake-up, so its topics open a batch there.
INSERT INTO synchint.batch_topics AS b (device_id, topic, tenant, slot, revision, due_at)
SELECT d.id, t.topic, d.tenant, d.slot, max(t.revision), now()
FROM denied s, ` + attemptsOfSpan + `,
    LATERAL (SELECT * FROM synchint.devices d WHERE d.id = a.device_id AND d.slot <> s.slot OFFSET 0) d,
    unnest(a.topics, a.revisions) t(topic, revision)
WHERE s.reason = '` + ReasonSlotChanged + `' GROUP BY d.id, t.topic, d.tenant, d.slot
ON CONFLICT (device_id, topic) DO UPDATE
SET revision = greatest(b.revision, excluded.revision), slot = excluded.slot, origin_device = NULL`

// The wait is about half the attempt's age, from 1 s to 30 s. Jitter parts good items from a bad one.
const markDeferred = `
UPDATE synchint.attempt_spans s SET reason = ref.reason, updated_at = now(), due_at = least(s.deadline,
    now() + least(greatest((now() - s.closed_at) / 2, interval '1 second'), interval '30 seconds') * (1 - random() / 2))
FROM ` + heldSpans + `
WHERE ` + within + ` AND ` + awaitsTry

// The second condition makes the write repeatable after a COMMIT of unknown result: the cut waits
// for that commit if it is pending, and only the spans that bear this claim are returned.
var markSubmitted = `
WITH claimed AS (
    INSERT INTO synchint.claims VALUES ($5, now() + $6::interval, $1, $2) ON CONFLICT (id) DO UPDATE SET stale_at = excluded.stale_at
)
UPDATE synchint.attempt_spans s
SET state = 'submitted', tries = ref.try, claim = $5, reason = NULL, submitted_at = now(), updated_at = now()
FROM unnest(` + spanColumns + `) ref(` + spanNames + `)
WHERE ` + within + ` AND (
    s.state = 'prepared' AND ` + awaitsTry + ` AND s.deadline > now()
    OR s.state = 'submitted' AND s.tries = ref.try AND s.claim = $5)
RETURNING ` + placeOf(`s.first_id`) + `, ` + placeOf(`s.last_id`)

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
    SELECT DISTINCT ON (device_id, generation) device_id, s.* FROM settled s, ` + attemptsOfSpan + `
    WHERE dead OR pause OR push_group IS NOT NULL
    ORDER BY device_id, generation, dead DESC
) s
WHERE d.id = ANY (ARRAY[s.device_id]) AND d.generation = s.generation AND d.state = 'active'`

// An outcome speaks only for its own try and claim. An acceptance also overrides a reconciler's
// word that the try was refused, as long as the next try has not been submitted.
const markSettled = `
WITH settled AS (
    UPDATE synchint.attempt_spans s
    SET (state, due_at, max_tries) = (
            SELECT next.state, CASE next.state WHEN 'refused' THEN now() + ref.wait END, s.max_tries + ref.uncharged::integer
            FROM (SELECT CASE
                WHEN ref.state <> 'refused' THEN ref.state
                WHEN s.tries >= s.max_tries + ref.uncharged::integer THEN 'failed'
                WHEN now() + ref.wait >= s.deadline THEN 'expired'
                ELSE 'refused'
            END AS state) next),
        reason = nullif(ref.reason, ''), ticket = nullif(ref.ticket, ''), updated_at = now(),
        poll_at = CASE WHEN ref.ticket <> '' THEN now() + ref.wait END, generation = CASE WHEN ref.ticket <> '' THEN ref.generation END
    FROM unnest(` + spanColumns + `, $5::uuid[], $6::text[]::synchint.attempt_state[], $7::text[], $8::interval[],
        $9::boolean[], $10::boolean[], $11::text[], $12::text[], $13::bigint[])
        ref(` + spanNames + `, claim, state, reason, wait, uncharged, pause, push_group, ticket, generation)
    WHERE ` + within + ` AND s.tries = ref.try AND s.claim = ref.claim AND (s.state IN ('submitted', 'quarantined')
        OR ref.state = 'accepted' AND s.state IN ('refused', 'registered', 'prepared'))
    RETURNING s.first_id, s.last_id, ref.generation, s.identity, s.reason, ref.state = 'rejected' AS dead, ref.pause,
        nullif(ref.push_group, '') AS push_group
)` + applyToDevices

// A receipt never allows another try: the provider did take the push. "poll_at IS NOT NULL" would
// let the planner walk the index of all tickets for each receipt.
const markReceived = `
WITH settled AS (
    UPDATE synchint.attempt_spans s
    SET state = r.state::synchint.attempt_state, reason = nullif(r.reason, ''), poll_at = NULL, updated_at = now()
    FROM unnest($1::uuid[], $2::text[], $3::text[]) r(id, state, reason)
    WHERE s.last_id = ANY (ARRAY[r.id]) AND s.state = 'accepted' AND num_nonnulls(s.poll_at) = 1
    RETURNING s.first_id, s.last_id, s.generation, s.identity, s.reason, r.state = 'rejected' AS dead, false AS pause,
        NULL::text AS push_group
)` + applyToDevices

// The absence of an outcome is never evidence, so these go to quarantine and not back to dispatch.
// A claim stays until a pass finds nothing to do, since this one cannot see a piece cut meanwhile.
const quarantineStale = `
WITH stale AS MATERIALIZED (
    SELECT id, firsts, lasts FROM synchint.claims WHERE stale_at <= now() ORDER BY stale_at LIMIT $1 FOR UPDATE SKIP LOCKED
), unanswered AS MATERIALIZED (
    SELECT s.last_id, s.claim FROM stale, unnest(stale.firsts, stale.lasts) ref(first, last), ` + spansOfRef + `
    WHERE s.state = 'submitted' AND s.claim = stale.id
), answered AS (
    DELETE FROM synchint.claims WHERE id = ANY (ARRAY(SELECT id FROM stale EXCEPT SELECT claim FROM unanswered))
), quarantined AS (
    UPDATE synchint.attempt_spans s SET state = 'quarantined', reason = 'no_outcome', updated_at = now()
    FROM unanswered u WHERE s.last_id = ANY (ARRAY[u.last_id]) AND s.state = 'submitted' AND s.claim = u.claim
    RETURNING s.first_id, s.last_id
)
SELECT (SELECT count(*) FROM stale), (SELECT count(*) FROM quarantined s, ` + attemptsOfSpan + `)`

const endBackoffs = `
WITH span AS (
    UPDATE synchint.attempt_spans SET state = 'registered', due_at = NULL, updated_at = now()
    WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM synchint.attempt_spans WHERE slot = $1 AND due_at <= now() ORDER BY due_at LIMIT $2
        FOR UPDATE SKIP LOCKED))
    RETURNING first_id AS first, last_id AS last, tries + 1 AS try, 1 AS size, deadline
), ` + appendParcel + `
SELECT count(*) FROM span`

// Covers attempts that no live check will reach: those behind an open breaker, and those whose
// stage is not running.
const expireUnsent = `
WITH expired AS (
    UPDATE synchint.attempt_spans SET state = 'expired', reason = '` + ReasonExpired + `', due_at = NULL, updated_at = now()
    WHERE last_id = ANY (ARRAY(
        (SELECT last_id FROM synchint.attempt_spans WHERE due_at <= now() AND deadline <= now() ORDER BY slot, due_at LIMIT $1)
        UNION ALL
        SELECT s.last_id FROM synchint.parcels p, ` + parcelSpans + ` WHERE p.slot > '' AND p.deadline <= now()
    )) AND state IN ('registered', 'prepared', 'refused') AND deadline <= now()
    RETURNING first_id, last_id
)
SELECT count(*) FROM expired s, ` + attemptsOfSpan

// After a restore, the lost history may hold a try of any unfinished attempt, so that try is
// presumed made. A new claim keeps outcomes still in the broker from granting another.
const quarantineUnfinished = `
UPDATE synchint.attempt_spans
SET state = 'quarantined', claim = gen_random_uuid(), due_at = NULL, updated_at = now(),
    reason = CASE state WHEN 'quarantined' THEN reason ELSE 'recovered' END,
    tries = tries + (state NOT IN ('submitted', 'quarantined'))::integer
WHERE synchint.unfinished(state) OR state = 'quarantined'`
