-- Functions that products call run as their owner, so a product's role needs EXECUTE and no
-- right to the tables.

CREATE FUNCTION synchint.refuse_id(field text, id text) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RAISE invalid_parameter_value USING MESSAGE =
        format('synchint: %s must be 1 to 256 bytes, got %s', field, coalesce(octet_length(id)::text, 'NULL'));
END $$;

CREATE FUNCTION synchint.refuse_revision(revision numeric) RETURNS numeric
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RAISE invalid_parameter_value USING MESSAGE = format(
        'synchint: revision must be a whole number from 0 to 18446744073709551615, got %s', coalesce(left(revision::text, 40), 'NULL'));
END $$;

-- The checks are plain expressions, which the planner puts in place of their calls. Each transaction
-- sets up every function in them, called or not, so the messages are built elsewhere.
CREATE FUNCTION synchint.checked_id(field text, id text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN octet_length(id) BETWEEN 1 AND 256 THEN id ELSE synchint.refuse_id(field, id) END
$$;

CREATE FUNCTION synchint.checked_revision(revision numeric) RETURNS numeric
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN revision BETWEEN 0 AND 18446744073709551615 AND revision = trunc(revision) THEN trunc(revision)
        ELSE synchint.refuse_revision(revision) END
$$;

-- Binds an attempt to its key, its slot's identity and what it was closed with. It catches a row
-- that was altered, not a forger, who could recompute any unkeyed hash; so the cheap one will do.
CREATE FUNCTION synchint.request_hash(tenant text, recipient text, device text, batch_revision bigint,
    slot text, identity bigint, deadline timestamptz, topics text[], revisions numeric[]) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT hash_record_extended(ROW(tenant, recipient, device, batch_revision, slot, identity, deadline, topics, revisions), 0)
$$;

-- A tenant's keys share their first five bytes, so that forget finds them as a range.
CREATE FUNCTION synchint.intent_key(tenant text, digest bytea) RETURNS uuid
LANGUAGE sql STABLE AS $$
    SELECT encode(substr(int8send(hashtextextended(tenant COLLATE "C", 0)), 1, 5) || substr(digest, 1, 11), 'hex')::uuid
$$;

-- A row's text keeps its fields apart. Its binary form would depend on the session's encoding.
CREATE FUNCTION synchint.key_of(i synchint.outbox) RETURNS uuid
LANGUAGE sql STABLE AS $$
    SELECT coalesce(i.original_key, synchint.intent_key(i.tenant,
        sha256(convert_to(ROW(i.tenant, i.topic, i.revision, i.origin_recipient, i.origin_device, i.recipients)::text, 'UTF8'))))
$$;

-- The product's transaction pays for each statement that runs here, so the usual call runs few.
CREATE FUNCTION synchint.notify(tenant text, topic text, revision numeric, recipients text[],
    origin_recipient text DEFAULT NULL, origin_device text DEFAULT NULL, traceparent text DEFAULT NULL)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF coalesce(origin_recipient, origin_device, traceparent) IS NOT NULL THEN
        IF (origin_recipient IS NULL) <> (origin_device IS NULL) THEN
            RAISE invalid_parameter_value USING MESSAGE =
                'synchint: origin_recipient and origin_device go together; pass both or neither';
        ELSIF origin_recipient IS NOT NULL THEN
            origin_recipient := synchint.checked_id('origin_recipient', origin_recipient);
            origin_device := synchint.checked_id('origin_device', origin_device);
        END IF;
        -- Trace context is advisory: W3C asks that a malformed one be dropped, and it must not fail a commit.
        IF traceparent !~ '^[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}$' THEN
            traceparent := NULL;
        END IF;
    END IF;

    -- Sorted and deduplicated, so that the same recipients in any order give the same keys.
    IF array_dims(recipients) = '[1:1]' THEN
        recipients[1] := synchint.checked_id('each id in recipients', recipients[1]);
    ELSIF cardinality(recipients) BETWEEN 1 AND 256 THEN
        recipients := ARRAY(
            SELECT DISTINCT synchint.checked_id('each id in recipients', id) COLLATE "C" FROM unnest(recipients) id ORDER BY 1);
    ELSIF recipients IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE =
            'synchint: recipients must not be NULL; pass an empty array to notify nobody';
    ELSIF cardinality(recipients) > 5000000 THEN
        RAISE invalid_parameter_value USING MESSAGE = format(
            'synchint: recipients must hold at most 5000000 ids, got %s; split them over several calls',
            cardinality(recipients));
    ELSE
        PERFORM synchint.checked_id('tenant', tenant), synchint.checked_id('topic', topic), synchint.checked_revision(revision);
        PERFORM synchint.notify(tenant, topic, revision, array_agg(id), origin_recipient, origin_device, traceparent)
        FROM (
            SELECT id, (row_number() OVER (ORDER BY id) - 1) / 256 AS part
            FROM (SELECT DISTINCT unnest(recipients) COLLATE "C" AS id ORDER BY 1) sorted
        ) numbered
        GROUP BY part;
        RETURN;
    END IF;

    INSERT INTO synchint.outbox (notified_at, size, tenant, topic, revision, recipients, origin_recipient, origin_device, traceparent)
    VALUES (clock_timestamp(), cardinality(recipients), synchint.checked_id('tenant', tenant), synchint.checked_id('topic', topic),
        synchint.checked_revision(revision), recipients, origin_recipient, origin_device, traceparent);
END $$;

-- The counter's row stays locked until commit, which is what makes revisions rise in commit order.
CREATE FUNCTION synchint.next_revision(tenant text, topic text) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    raised bigint;
BEGIN
    INSERT INTO synchint.revisions AS counter
    VALUES (synchint.checked_id('tenant', tenant), synchint.checked_id('topic', topic), 1)
    ON CONFLICT ON CONSTRAINT revisions_pkey DO UPDATE SET revision = counter.revision + 1
    RETURNING counter.revision INTO raised;
    RETURN raised;
END $$;

CREATE FUNCTION synchint.synced(tenant text, recipient text, device text, topic text, revision numeric)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
#variable_conflict use_variable
BEGIN
    tenant := synchint.checked_id('tenant', tenant);
    recipient := synchint.checked_id('recipient', recipient);
    device := synchint.checked_id('device', device);
    topic := synchint.checked_id('topic', topic);
    revision := synchint.checked_revision(revision);
    INSERT INTO synchint.watermarks (device_id, topic, revision)
    SELECT d.id, topic, revision FROM synchint.devices d
    WHERE (d.tenant, d.recipient, d.device) = (tenant, recipient, device);
END $$;

-- The functions below serve the devices package, which seals the token first.

-- What an imported row must be newer than. Losing a token to another device says nothing of a
-- different token that this one registered before the loss.
CREATE FUNCTION synchint.known_as_of(d synchint.devices) RETURNS timestamptz
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN d.state = 'moved' THEN d.enrolled_at ELSE coalesce(d.retired_at, d.enrolled_at) END
$$;

-- Fingerprints are the token's under every key of the keyset, the sealing key's first. An
-- enrollment with a registered_at is an import: it yields to anything newer, and returns false.
CREATE FUNCTION synchint.enroll(tenant text, recipient text, device text, slot text, platform text,
    key_id text, sealed_token bytea, fingerprints uuid[], muted boolean, suppressed_until timestamptz,
    expires_at timestamptz, registered_at timestamptz)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_variable
DECLARE
    enrolled_at timestamptz := least(registered_at, clock_timestamp());
    holder record;
BEGIN
    PERFORM pg_advisory_xact_lock(uuid_hash_extended(fingerprints[1], 0));
    FOR holder IN
        SELECT d.id, (d.tenant, d.recipient, d.device) = (tenant, recipient, device) AS same_device,
            synchint.known_as_of(d) >= registered_at AS newer
        FROM synchint.devices d
        WHERE d.fingerprint = ANY (fingerprints) OR (d.tenant, d.recipient, d.device) = (tenant, recipient, device)
        ORDER BY newer DESC, d.id FOR NO KEY UPDATE
    LOOP
        IF holder.newer THEN
            RETURN false;
        ELSIF NOT holder.same_device THEN -- the phone changed hands
            UPDATE synchint.devices d
            SET state = 'moved', retired_at = enrolled_at, key_id = NULL, sealed_token = NULL, fingerprint = NULL
            WHERE d.id = holder.id;
        END IF;
    END LOOP;

    INSERT INTO synchint.devices AS d (enrolled_at, muted, tenant, recipient, device, slot, platform, key_id,
        sealed_token, fingerprint, suppressed_until, expires_at)
    VALUES (enrolled_at, muted, tenant, recipient, device, slot, platform, key_id,
        sealed_token, fingerprints[1], suppressed_until, expires_at)
    ON CONFLICT ON CONSTRAINT devices_tenant_recipient_device_key DO UPDATE
    SET generation = d.generation + 1, enrolled_at = enrolled_at, state = 'active', muted = muted, slot = slot,
        platform = platform, key_id = key_id, sealed_token = sealed_token, fingerprint = fingerprints[1],
        push_group = CASE WHEN d.fingerprint = ANY (fingerprints) THEN d.push_group END,
        suppressed_until = suppressed_until, expires_at = expires_at,
        paused_identity = NULL, reason = NULL, retired_at = NULL
    WHERE registered_at IS NULL OR synchint.known_as_of(d) < registered_at;
    RETURN FOUND;
END $$;

CREATE FUNCTION synchint.set_preferences(tenant text, recipient text, device text, muted boolean,
    suppressed_until timestamptz, expires_at timestamptz)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
#variable_conflict use_variable
BEGIN
    UPDATE synchint.devices d SET muted = muted, suppressed_until = suppressed_until, expires_at = expires_at
    WHERE (d.tenant, d.recipient, d.device) = (tenant, recipient, device) AND d.state IN ('active', 'dead');
    RETURN FOUND;
END $$;

CREATE FUNCTION synchint.remove_device(tenant text, recipient text, device text)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
#variable_conflict use_variable
BEGIN
    WITH removed AS (
        UPDATE synchint.devices d
        SET state = 'removed', retired_at = clock_timestamp(), key_id = NULL, sealed_token = NULL, fingerprint = NULL
        WHERE (d.tenant, d.recipient, d.device) = (tenant, recipient, device)
        RETURNING d.id
    )
    DELETE FROM synchint.watermarks w WHERE w.device_id = (SELECT id FROM removed);
END $$;

-- The intent with every mention of the recipient taken out, or NULL if it is left with nobody.
-- A NULL recipient stands for the whole tenant.
CREATE FUNCTION synchint.without(intent synchint.outbox, tenant text, recipient text) RETURNS synchint.outbox
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF intent.tenant <> tenant THEN
        RETURN intent;
    END IF;
    intent.original_key := synchint.key_of(intent);
    intent.recipients := array_remove(intent.recipients, recipient);
    intent.size := cardinality(intent.recipients);
    IF recipient IS NULL OR intent.size = 0 THEN
        RETURN NULL;
    ELSIF intent.origin_recipient = recipient THEN
        intent.origin_recipient := NULL;
        intent.origin_device := NULL;
    END IF;
    RETURN intent;
END $$;

CREATE FUNCTION synchint.forget(tenant text, recipient text DEFAULT NULL)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET plan_cache_mode = force_custom_plan AS $$
#variable_conflict use_variable
DECLARE
    device_ids bigint[];
    unsettled uuid[];
BEGIN
    tenant := synchint.checked_id('tenant', tenant);
    IF recipient IS NOT NULL THEN
        recipient := synchint.checked_id('recipient', recipient);
    END IF;

    -- One statement per table, in the order that work moves. Each waits for a stage that holds its
    -- rows, and the next one then sees whatever that stage wrote.
    WITH taken AS (
        DELETE FROM synchint.outbox o
        WHERE o.tenant = tenant
            AND (recipient IS NULL OR recipient = ANY (o.recipients) OR o.origin_recipient = recipient)
        RETURNING o AS intent
    )
    INSERT INTO synchint.outbox OVERRIDING SYSTEM VALUE
    SELECT rest.* FROM taken, synchint.without(taken.intent, tenant, recipient) rest WHERE rest.id IS NOT NULL;

    UPDATE synchint.parcels p
    SET intents = ARRAY(
        SELECT rest FROM unnest(p.intents) i, synchint.without(i, tenant, recipient) rest WHERE rest.id IS NOT NULL)
    WHERE p.slot = '' AND EXISTS (
        SELECT FROM unnest(p.intents) i
        WHERE i.tenant = tenant
            AND (recipient IS NULL OR recipient = ANY (i.recipients) OR i.origin_recipient = recipient));

    device_ids := ARRAY(
        SELECT d.id FROM synchint.devices d WHERE d.tenant = tenant AND (recipient IS NULL OR d.recipient = recipient));
    DELETE FROM synchint.batch_topics b WHERE b.device_id = ANY (device_ids);
    DELETE FROM synchint.watermarks w WHERE w.device_id = ANY (device_ids);
    -- An attempt that could still be submitted or answered is cut out, and goes with its span.
    unsettled := ARRAY(SELECT a.id FROM synchint.attempt_states a
        WHERE a.device_id = ANY (device_ids) AND synchint.may_change(a.state, a.poll_at));
    PERFORM synchint.cut_spans(unsettled, unsettled);
    DELETE FROM synchint.attempt_spans s WHERE s.first_id = s.last_id
        AND s.last_id = ANY (ARRAY(SELECT a.id FROM synchint.attempt_records a WHERE a.device_id = ANY (device_ids)));
    WITH erased AS (DELETE FROM synchint.attempt_records a WHERE a.device_id = ANY (device_ids) RETURNING a.id)
    DELETE FROM synchint.reconciliations r WHERE r.attempt_id IN (SELECT id FROM erased);
    DELETE FROM synchint.devices d WHERE d.id = ANY (device_ids);
    IF recipient IS NULL THEN
        DELETE FROM synchint.revisions r WHERE r.tenant = tenant;
        -- If the tenant comes back its revisions start again, and must not be taken for repeats.
        DELETE FROM synchint.intent_keys k WHERE k.key BETWEEN synchint.intent_key(tenant, decode(repeat('00', 11), 'hex'))
            AND synchint.intent_key(tenant, decode(repeat('ff', 11), 'hex'));
        PERFORM synchint.forget_tallies(tenant);
    END IF;
END $$;

REVOKE EXECUTE ON FUNCTION synchint.notify, synchint.next_revision, synchint.synced, synchint.enroll,
    synchint.set_preferences, synchint.remove_device, synchint.forget FROM PUBLIC;
