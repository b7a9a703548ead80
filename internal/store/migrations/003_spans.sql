CREATE FUNCTION synchint.unfinished(state synchint.attempt_state) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT state IN ('registered', 'prepared', 'submitted', 'refused')
$$;

CREATE FUNCTION synchint.may_change(state synchint.attempt_state, poll_at timestamptz) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT synchint.unfinished(state) OR state = 'quarantined' OR poll_at IS NOT NULL
$$;

-- The first 12 hex digits of the ids of attempts closed at this time.
CREATE FUNCTION synchint.id_prefix(closed_at timestamptz) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT lpad(to_hex(greatest(floor(extract(epoch FROM closed_at) * 1000), 0)::bigint), 12, '0')
$$;

-- Every attempt closed before this time has a lower id.
CREATE FUNCTION synchint.first_id_at(closed_at timestamptz) RETURNS uuid
LANGUAGE sql STABLE AS $$
    SELECT rpad(synchint.id_prefix(closed_at), 32, '0')::uuid
$$;

-- The attempts of one closing share the first 28 hex digits of their ids, and are numbered in the rest.
CREATE FUNCTION synchint.nth_id(stem text, n bigint) RETURNS uuid
LANGUAGE sql STABLE AS $$
    SELECT (stem || lpad(to_hex(n), 4, '0'))::uuid
$$;

CREATE FUNCTION synchint.id_number(id uuid) RETURNS integer
LANGUAGE sql IMMUTABLE AS $$
    SELECT get_byte(uuid_send(id), 14) * 256 + get_byte(uuid_send(id), 15)
$$;

CREATE FUNCTION synchint.id_plus(id uuid, step integer) RETURNS uuid
LANGUAGE sql STABLE AS $$
    SELECT synchint.nth_id(left(id::text, -4), synchint.id_number(id) + step)
$$;

-- The spans that hold any id from low to high.
CREATE FUNCTION synchint.spans_over(low uuid, high uuid) RETURNS SETOF synchint.attempt_spans
LANGUAGE sql STABLE AS $$
    SELECT * FROM synchint.attempt_spans WHERE last_id >= low AND last_id <= coalesce(
        (SELECT last_id FROM synchint.attempt_spans WHERE last_id >= high ORDER BY last_id LIMIT 1), high) AND first_id <= high
    OFFSET 0
$$;

-- Copies of a span that share its ids out, one starting at each of starts.
CREATE FUNCTION synchint.pieces(span synchint.attempt_spans, starts uuid[]) RETURNS SETOF synchint.attempt_spans
LANGUAGE plpgsql STABLE AS $$
BEGIN
    FOR span.first_id IN SELECT DISTINCT unnest(starts || span.first_id) ORDER BY 1 DESC LOOP
        RETURN NEXT span;
        span.last_id := synchint.id_plus(span.first_id, -1);
    END LOOP;
END $$;

-- Locks the spans of these ranges of ids, and cuts them so that none reaches out of a range.
-- A transition can then update whole spans. They are never joined again.
CREATE FUNCTION synchint.cut_spans(lows uuid[], highs uuid[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    all_locked boolean := false;
BEGIN
    -- A span that another transaction has cut meanwhile has pieces that only a new statement sees.
    WHILE NOT all_locked LOOP
        WITH touched AS MATERIALIZED (
            SELECT s.first_id, s.last_id, array_agg(low) FILTER (WHERE low > s.first_id)
                || array_agg(synchint.id_plus(high, 1)) FILTER (WHERE high < s.last_id) AS starts
            FROM unnest(lows, highs) ref(low, high), synchint.spans_over(low, high) s
            GROUP BY s.last_id, s.first_id ORDER BY s.last_id
        ), locked AS MATERIALIZED (
            SELECT whole.span, t.starts FROM touched t, LATERAL (
                SELECT s AS span FROM synchint.attempt_spans s WHERE s.last_id = t.last_id AND s.first_id = t.first_id FOR UPDATE) whole
        ), cut AS (
            INSERT INTO synchint.attempt_spans
            SELECT piece.* FROM locked, synchint.pieces(span, starts) piece WHERE starts IS NOT NULL
            ON CONFLICT (last_id) DO UPDATE SET first_id = excluded.first_id
        )
        SELECT (SELECT count(*) FROM locked) = (SELECT count(*) FROM touched) INTO all_locked;
    END LOOP;
END $$;

-- A span mixes tenants, so the index of each tenant's quarantine is on the records. It runs before
-- the update, so that a transition locks spans, records and then devices, as forget does.
CREATE FUNCTION synchint.index_quarantine() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE synchint.attempt_records SET quarantined_at = CASE NEW.state WHEN 'quarantined' THEN now() END
    WHERE id BETWEEN NEW.first_id AND NEW.last_id;
    RETURN NEW;
END $$;
CREATE TRIGGER index_quarantine BEFORE UPDATE OF state ON synchint.attempt_spans
FOR EACH ROW WHEN ((OLD.state = 'quarantined') <> (NEW.state = 'quarantined')) EXECUTE FUNCTION synchint.index_quarantine();
