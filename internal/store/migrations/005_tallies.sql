-- How attempts ended, by the minute and the hour in which they closed, for the console's charts.
-- The sweeper fills this a few seconds behind the pipeline, which itself pays nothing for it.
CREATE TABLE synchint.tallies (
    starts_at timestamptz NOT NULL,
    span      interval NOT NULL,
    attempts  bigint NOT NULL,
    state     synchint.attempt_state NOT NULL,
    tenant    text COLLATE "C" NOT NULL, -- empty for all tenants together
    slot      text COLLATE "C" NOT NULL,
    PRIMARY KEY (tenant, span, starts_at, slot, state)
) WITH (fillfactor = 70);
CREATE INDEX tallies_by_age ON synchint.tallies (span, starts_at) WHERE slot > ''; -- always true, as for batch_topics

-- One row: attempts closed before this time have been read.
CREATE TABLE synchint.tally_cursor (read_to timestamptz NOT NULL);
INSERT INTO synchint.tally_cursor VALUES ('epoch');

-- Attempts that could still change when they were read, and how each is counted meanwhile.
CREATE TABLE synchint.tally_stragglers (
    attempt_id uuid PRIMARY KEY,
    check_at   timestamptz NOT NULL,
    counted_as synchint.attempt_state
);
CREATE INDEX stragglers_by_due ON synchint.tally_stragglers (check_at);

-- The state that an attempt is counted under, or NULL while it is on its way.
CREATE FUNCTION synchint.counted_as(state synchint.attempt_state) RETURNS synchint.attempt_state
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN NOT synchint.unfinished(state) THEN state END
$$;

-- Reads at most one minute's new attempts, each once, looks again at the stragglers that are due,
-- and prunes. Attempts younger than settle are left, since most finish within it and a closing
-- transaction that began earlier may not have committed. behind asks to be called again at once.
CREATE FUNCTION synchint.tally(settle interval, retention interval, row_limit integer, OUT worked boolean, OUT behind boolean)
LANGUAGE plpgsql SET enable_sort = off AS $$
DECLARE
    read_from timestamptz;
    read_until timestamptz;
    first_closed timestamptz;
    this_minute timestamptz;
    due uuid[];
    pruned integer;
BEGIN
    worked := false;
    behind := false;
    IF NOT pg_try_advisory_xact_lock(hashtextextended('synchint.tally', 0)) THEN
        RETURN;
    END IF;

    SELECT read_to INTO read_from FROM synchint.tally_cursor;
    SELECT greatest(closed_at, read_from) INTO first_closed FROM synchint.attempt_records
    WHERE id >= synchint.first_id_at(read_from) AND id < synchint.first_id_at(now() - settle) ORDER BY id LIMIT 1;
    this_minute := date_bin('1 minute', first_closed, 'epoch');
    read_until := CASE WHEN FOUND THEN least(this_minute + interval '1 minute', now() - settle) ELSE read_from END;
    due := ARRAY(SELECT attempt_id FROM synchint.tally_stragglers WHERE check_at <= now() ORDER BY check_at LIMIT row_limit);
    worked := read_until > read_from OR cardinality(due) > 0;
    behind := read_until > read_from AND read_until < now() - settle OR cardinality(due) = row_limit;

    IF worked THEN
        WITH fresh AS MATERIALIZED (
            SELECT tenant, slot, state, count(*) AS attempts,
                array_agg(id) FILTER (WHERE synchint.may_change(state, poll_at)) AS stragglers
            FROM synchint.attempt_spans s,
                LATERAL (SELECT id, tenant FROM synchint.attempt_records WHERE id BETWEEN s.first_id AND s.last_id OFFSET 0) a
            WHERE last_id >= (SELECT synchint.first_id_at(read_from)) AND last_id < (SELECT synchint.first_id_at(read_until))
            GROUP BY tenant, slot, state
        ), checked AS MATERIALIZED (
            SELECT s.attempt_id, s.counted_as AS was, synchint.counted_as(a.state) AS is_now, a.tenant, a.slot, a.closed_at,
                -- The longer it has lain, the longer the wait. NULL if it is final, or gone.
                CASE WHEN synchint.may_change(a.state, a.poll_at) THEN
                    greatest(a.poll_at, now()) + least(greatest((now() - a.updated_at) / 4, settle), interval '1 hour')
                END AS check_at
            FROM synchint.tally_stragglers s
            LEFT JOIN LATERAL (SELECT * FROM synchint.attempt_states a WHERE a.id = s.attempt_id OFFSET 0) a ON true
            WHERE s.attempt_id = ANY (due)
        ), added AS (
            INSERT INTO synchint.tally_stragglers
            SELECT unnest(stragglers), now() + settle, synchint.counted_as(state) FROM fresh
        ), kept AS (
            UPDATE synchint.tally_stragglers s SET check_at = c.check_at, counted_as = c.is_now
            FROM checked c WHERE s.attempt_id = ANY (ARRAY[c.attempt_id]) AND c.check_at IS NOT NULL
        ), dropped AS (
            DELETE FROM synchint.tally_stragglers WHERE attempt_id = ANY (ARRAY(SELECT attempt_id FROM checked WHERE check_at IS NULL))
        ), change AS (
            SELECT this_minute AS closed_at, tenant, slot, synchint.counted_as(state) AS state, attempts FROM fresh
            UNION ALL
            SELECT closed_at, tenant, slot, move.state, move.attempts
            FROM checked, LATERAL (VALUES (was, -1), (is_now, 1)) move(state, attempts)
            WHERE tenant IS NOT NULL AND was IS DISTINCT FROM is_now
        )
        INSERT INTO synchint.tallies AS t
        SELECT date_bin(span, closed_at, 'epoch'), span, sum(attempts), state, whose, slot
        FROM change, unnest(ARRAY[interval '1 minute', interval '1 hour']) span, unnest(ARRAY[tenant, '']) whose
        WHERE state IS NOT NULL GROUP BY 1, span, state, whose, slot
        ON CONFLICT (tenant, span, starts_at, slot, state) DO UPDATE SET attempts = t.attempts + excluded.attempts;

        UPDATE synchint.tally_cursor SET read_to = read_until;
    END IF;

    -- Only the last hour is drawn by the minute.
    DELETE FROM synchint.tallies WHERE ctid = ANY (ARRAY(
        SELECT old.ctid FROM (VALUES (interval '1 minute', least(retention, '1 hour')), ('1 hour', retention)) kept(span, age), LATERAL (
            SELECT ctid FROM synchint.tallies t WHERE t.span = kept.span AND starts_at < now() - kept.age - kept.span AND slot > ''
            ORDER BY starts_at LIMIT 5 * row_limit) old));
    GET DIAGNOSTICS pruned = ROW_COUNT;
    behind := behind OR pruned >= 5 * row_limit;
END $$;

-- The lock waits out a tally that has read the tenant's attempts, and would write its name back.
CREATE FUNCTION synchint.forget_tallies(forgotten text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(hashtextextended('synchint.tally', 0));
    DELETE FROM synchint.tallies WHERE tenant = forgotten;
END $$;
