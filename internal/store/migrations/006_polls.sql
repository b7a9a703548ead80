-- The polls of an idle deployment. Their plans are made while the queues are empty and kept while
-- they are huge. As functions they can rule out a scan of the table and still be one statement.

CREATE FUNCTION synchint.outbox_waiting() RETURNS boolean
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off AS $$
BEGIN
    RETURN (SELECT id FROM synchint.outbox ORDER BY tenant, id LIMIT 1) IS NOT NULL
        OR coalesce((SELECT due_at <= now() FROM synchint.parcels WHERE sequence IS NULL ORDER BY due_at LIMIT 1), false);
END $$;

CREATE FUNCTION synchint.chores(OUT stale_claims boolean, OUT old_parcels boolean, OUT backoffs boolean)
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off AS $$
BEGIN
    SELECT coalesce((SELECT stale_at <= now() FROM synchint.claims ORDER BY stale_at LIMIT 1), false),
        (SELECT id FROM synchint.parcels WHERE created_at < now() - interval '1 second' ORDER BY slot, created_at LIMIT 1) IS NOT NULL,
        (SELECT due_at FROM synchint.attempt_spans WHERE due_at IS NOT NULL ORDER BY slot, due_at LIMIT 1) IS NOT NULL
    INTO stale_claims, old_parcels, backoffs;
END $$;

-- 0 is closed, 1 half-open and 2 open. A breaker that has not tripped has no row.
CREATE FUNCTION synchint.breaker_state(b synchint.breakers) RETURNS integer
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN b.expires_at <= now() THEN 0 WHEN b.open_until <= now() THEN 1 ELSE 2 END
$$;

CREATE FUNCTION synchint.slot_loads(slots text[])
RETURNS TABLE (next_batch interval, next_retry interval, in_flight bigint, breaker integer)
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY SELECT
        (SELECT due_at - now() FROM synchint.batch_topics b WHERE b.slot = s.name AND b.slot > '' ORDER BY due_at LIMIT 1),
        (SELECT due_at - now() FROM synchint.attempt_spans a WHERE a.slot = s.name AND due_at IS NOT NULL ORDER BY due_at LIMIT 1),
        (SELECT coalesce(sum(size), 0) FROM (SELECT size FROM synchint.parcels p WHERE p.slot = s.name ORDER BY created_at LIMIT 5000) p),
        (SELECT coalesce(max(synchint.breaker_state(b)), 0) FROM synchint.breakers b WHERE b.name IN (s.name, ':authority'))
    FROM unnest(slots) WITH ORDINALITY s(name, position) ORDER BY position;
END $$;
