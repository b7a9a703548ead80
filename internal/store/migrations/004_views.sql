-- The planner may start from either table here, so a filter on state reads no other attempts.
CREATE VIEW synchint.attempts AS
SELECT a.id, d.tenant, d.recipient, d.device, a.batch_revision, s.slot, s.state::text AS state, s.reason,
    s.tries, a.topics, a.revisions, a.closed_at, s.deadline, s.submitted_at, s.due_at AS retry_at, s.updated_at
FROM synchint.attempt_records a
JOIN synchint.attempt_spans s ON s.closed_at = a.closed_at AND a.id BETWEEN s.first_id AND s.last_id
JOIN synchint.devices d ON d.id = a.device_id;

-- For our own statements, whose plans must not vary: records first, then one lookup for each.
CREATE VIEW synchint.attempt_states AS
SELECT * FROM synchint.attempt_records a, LATERAL (
    SELECT identity, deadline, updated_at, state, tries, max_tries, submitted_at, claim, due_at, poll_at, slot, reason
    FROM synchint.attempt_spans WHERE last_id >= a.id ORDER BY last_id LIMIT 1) s;

-- Times in answers are RFC 3339 in UTC, whatever the session's time zone.
CREATE FUNCTION synchint.time_text(moment timestamptz) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT to_char(moment AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"')
$$;

-- Why a device has or has not been woken. Filter it by tenant and recipient: a row costs a few
-- index lookups, and reads no other device's batch or watermarks.
--
-- What forbids any push comes first, in the live check's order; then what pending work waits for;
-- then how the last attempt ended. An answer holds no id, only slot names and reason codes.
CREATE VIEW synchint.device_status AS
SELECT d.tenant, d.recipient, d.device, d.slot, d.platform, verdict.state,
    CASE verdict.state
        WHEN 'not_enrolled' THEN format('Not enrolled: %s at %s.',
            CASE d.state WHEN 'moved' THEN 'its token moved to another device or recipient' ELSE 'it was removed' END,
            synchint.time_text(d.retired_at))
        WHEN 'token_dead' THEN format('The provider declared its token dead%s at %s. It must enroll again.',
            ' (' || d.reason || ')', synchint.time_text(d.retired_at))
        WHEN 'enrollment_expired' THEN format('Its enrollment expired at %s. It must enroll again.', synchint.time_text(d.expires_at))
        WHEN 'paused' THEN format('Paused: the provider refused its token%s. Correct the app identity of slot %s, or enroll it again.',
            ' (' || d.reason || ')', d.slot)
        WHEN 'muted' THEN 'Muted: it gets no pushes until it is unmuted.'
        WHEN 'suppressed' THEN format('Suppressed: it gets no pushes until %s.', synchint.time_text(d.suppressed_until))
        WHEN 'synced' THEN format('Synced: it confirmed at %s, and no known change is newer.', synchint.time_text(sync.last_at))
        WHEN 'sending' THEN format('Submitted to the provider at %s; the outcome is not recorded yet.', synchint.time_text(a.submitted_at))
        WHEN 'waiting_for_budget' THEN format('Waiting for its push budget until %s.', synchint.time_text(batch.due_at))
        WHEN 'slot_down' THEN format('Slot %s is down (%s). The push waits, and goes when the slot recovers.',
            d.slot, coalesce(down.slot, a.reason))
        WHEN 'authority_unavailable' THEN 'The authority is unavailable or gave no answer. The push waits, and is checked again.'
        WHEN 'retrying' THEN format('Retrying at %s%s, after %s of %s tries.',
            synchint.time_text(a.due_at), ' (' || a.reason || ')', a.tries, a.max_tries)
        WHEN 'waiting_for_window' THEN format('Gathering changes until its window ends at %s.', synchint.time_text(batch.due_at))
        WHEN 'queued' THEN format('Queued for sending since %s. If this lasts, a stage is behind or is not running, or slot %s is not configured.',
            synchint.time_text(CASE WHEN last.unfinished THEN a.closed_at ELSE batch.due_at END), d.slot)
        WHEN 'accepted' THEN format('Accepted by the provider at %s. The device has not confirmed a sync of it.',
            synchint.time_text(coalesce(a.submitted_at, a.updated_at)))
        WHEN 'quarantined' THEN format('Quarantined at %s%s: the provider may have taken the push, so it is not sent again without evidence.',
            synchint.time_text(a.quarantined_at), ' (' || a.reason || ')')
        WHEN 'denied' THEN format('Denied by the authority at %s.', synchint.time_text(a.updated_at))
        WHEN 'skipped' THEN format('Its last push was skipped at %s (%s). The next change is checked afresh.',
            synchint.time_text(a.updated_at), a.reason)
        WHEN 'failed' THEN format('Failed at %s: the provider refused the push%s.', synchint.time_text(a.updated_at), ' (' || a.reason || ')')
        WHEN 'expired' THEN format('Expired: its last push could not be sent by the deadline of %s.', synchint.time_text(a.deadline))
        WHEN 'idle' THEN 'Enrolled, with no push on record.' || CASE WHEN late.since IS NULL
            THEN ' No recent change named its recipient, or this device made them all.' ELSE '' END
    END || coalesce(' This leaves out changes that have waited since ' || synchint.time_text(late.since)
        || ' to be coalesced: the relay or coalesce stage is behind or is not running.', '') AS answer,
    d.enrolled_at, d.muted, d.suppressed_until, d.expires_at,
    batch.topics AS batch_topics, batch.size AS batch_size, batch.opened_at AS batch_opened_at,
    batch.due_at AS batch_due_at, batch.due_reason AS batch_due_reason,
    sync.last_at AS last_synced_at,
    a.id AS last_attempt_id, a.state::text AS last_attempt_state, a.reason AS last_attempt_reason, a.updated_at AS last_attempt_at
FROM synchint.devices d
LEFT JOIN LATERAL (
    SELECT * FROM synchint.attempt_states a WHERE a.device_id = d.id AND a.batch_revision > d.pruned_revision
    ORDER BY a.batch_revision DESC LIMIT 1
) a ON true,
LATERAL (
    -- The closer marks a topic as held only once it falls due, and its hold then binds the whole batch.
    SELECT count(*) AS size, (array_agg(b.topic ORDER BY b.topic))[1:100] AS topics, min(b.opened_at) AS opened_at,
        coalesce(greatest(max(b.due_at) FILTER (WHERE b.held_for = 'budget'),
            min(b.due_at) FILTER (WHERE b.held_for = 'previous_attempt')), min(b.due_at)) AS due_at,
        CASE WHEN count(*) > 0 THEN
            coalesce((array_agg(b.held_for ORDER BY b.due_at DESC) FILTER (WHERE b.held_for IS NOT NULL))[1], 'window')
        END AS due_reason,
        coalesce(bool_or((SELECT true FROM synchint.watermarks w
            WHERE w.device_id = d.id AND w.topic = b.topic AND w.revision >= b.revision LIMIT 1) IS NULL), false) AS unconfirmed
    FROM synchint.batch_topics b WHERE b.device_id = d.id
) batch,
LATERAL (
    -- As for the closer, an attempt in a slot that the device has left holds back no batch.
    SELECT coalesce(synchint.unfinished(a.state) AND (a.slot = d.slot OR batch.size = 0), false) AS unfinished, EXISTS (
        SELECT FROM unnest(a.topics, a.revisions) t(topic, revision)
        WHERE (SELECT true FROM synchint.watermarks w
            WHERE w.device_id = d.id AND w.topic = t.topic AND w.revision >= t.revision LIMIT 1) IS NULL
    ) AS unconfirmed
) last,
-- OFFSET 0 keeps the planner from walking all devices' watermarks by age to find the newest.
LATERAL (SELECT max(synced_at) AS last_at FROM (SELECT synced_at FROM synchint.watermarks w WHERE w.device_id = d.id OFFSET 0) w) sync,
-- Whom an uncoalesced change names is in no index, so all that can be said is that some are late.
LATERAL (
    SELECT min(since) AS since FROM (
        (SELECT notified_at FROM synchint.outbox o WHERE o.tenant = ANY (ARRAY[d.tenant]) ORDER BY o.tenant, o.id LIMIT 1)
        UNION ALL
        (SELECT created_at FROM synchint.parcels WHERE slot = '' ORDER BY created_at LIMIT 1)
    ) oldest(since) WHERE since < now() - interval '500 milliseconds'
) late,
LATERAL (
    SELECT max(reason) FILTER (WHERE name = d.slot) AS slot, bool_or(name = ':authority') AS authority
    FROM synchint.breakers WHERE name IN (d.slot, ':authority') AND expires_at > now()
) down,
LATERAL (
    SELECT CASE
        WHEN d.state = 'dead' THEN 'token_dead'
        WHEN d.state <> 'active' THEN 'not_enrolled'
        WHEN d.expires_at <= now() THEN 'enrollment_expired'
        -- The last attempt's identity is the latest that the tables know of the slot's.
        WHEN d.paused_identity = coalesce(a.identity, d.paused_identity) THEN 'paused'
        WHEN d.muted THEN 'muted'
        WHEN d.suppressed_until > now() THEN 'suppressed'
        WHEN sync.last_at IS NOT NULL AND NOT last.unconfirmed AND NOT batch.unconfirmed THEN 'synced'
        WHEN last.unfinished OR batch.unconfirmed THEN CASE
            WHEN last.unfinished AND a.state = 'submitted' THEN 'sending'
            WHEN NOT last.unfinished AND batch.due_reason = 'budget' AND batch.due_at > now() THEN 'waiting_for_budget'
            WHEN down.slot IS NOT NULL OR last.unfinished AND a.reason IN ('provider_not_ready', 'slot_not_configured') THEN 'slot_down'
            WHEN down.authority OR last.unfinished AND a.reason = 'authority_unavailable' THEN 'authority_unavailable'
            WHEN last.unfinished AND a.due_at IS NOT NULL THEN 'retrying'
            WHEN NOT last.unfinished AND batch.due_reason = 'window' AND batch.due_at > now() THEN 'waiting_for_window'
            ELSE 'queued'
        END
        WHEN a.id IS NULL THEN 'idle'
        WHEN a.state = 'denied' AND a.reason <> 'unauthorized' THEN 'skipped'
        WHEN a.state = 'rejected' THEN 'failed' -- of a token that has been replaced since
        ELSE a.state::text
    END AS state OFFSET 0
) verdict;
