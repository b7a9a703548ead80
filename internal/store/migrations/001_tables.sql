-- Ids are opaque, so they compare as bytes. There are no foreign keys: each would cost a trigger
-- call per push, and synchint.forget removes a device's rows itself.
-- The queue tables never truncate on vacuum, because truncation takes a lock that blocks Notify.

-- Intents that the relay has not yet packed into a parcel. Notify only appends here.
CREATE TABLE synchint.outbox (
    id               bigint GENERATED ALWAYS AS IDENTITY,
    notified_at      timestamptz NOT NULL,
    original_key     uuid,             -- set once forget has altered the intent
    size             integer NOT NULL, -- cardinality(recipients), readable without detoasting
    tenant           text COLLATE "C" NOT NULL,
    topic            text COLLATE "C" NOT NULL,
    revision         numeric NOT NULL,
    recipients       text[] COLLATE "C" NOT NULL,
    origin_recipient text COLLATE "C",
    origin_device    text COLLATE "C",
    traceparent      text,
    PRIMARY KEY (tenant, id)
) WITH (vacuum_truncate = false);

-- Work on its way through the broker. A row stays until the stage that consumes it has committed.
CREATE TABLE synchint.parcels (
    id           uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    created_at   timestamptz NOT NULL DEFAULT now(),
    due_at       timestamptz NOT NULL DEFAULT now(), -- when the relay may publish it
    published_at timestamptz,
    sequence     bigint,                             -- null until its place in the stream is known
    drives       integer NOT NULL DEFAULT 0,
    size         integer NOT NULL,                   -- recipients, or attempts
    feed         text NOT NULL CHECK (feed IN ('intents', 'closed', 'prepared')),
    slot         text COLLATE "C" NOT NULL,          -- empty for intents
    stream       text,
    deadline     timestamptz,                        -- the earliest of its attempts
    intents      synchint.outbox[],
    firsts       uuid[],                             -- spans of consecutive attempt ids, and the try
    lasts        uuid[],                             -- that each span waits for
    tries        integer[]
) WITH (vacuum_truncate = false, toast.vacuum_truncate = false);
ALTER TABLE synchint.parcels ALTER intents SET STORAGE EXTERNAL; -- read twice and deleted, so compression would not pay
CREATE INDEX parcels_unpublished ON synchint.parcels (due_at) WHERE sequence IS NULL;
CREATE INDEX parcels_in_flight ON synchint.parcels (slot, created_at);

-- Intents already coalesced, so that repeating a Notify grants no new send.
CREATE TABLE synchint.intent_keys (
    key         uuid PRIMARY KEY,
    recorded_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX intent_keys_by_age ON synchint.intent_keys (recorded_at);

CREATE TYPE synchint.device_state AS ENUM ('active', 'dead', 'removed', 'moved');

-- A row outlives its enrollment, so that batch revisions never repeat.
CREATE TABLE synchint.devices (
    id                  bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    generation          bigint NOT NULL DEFAULT 1, -- raised by each enrollment
    enrolled_at         timestamptz NOT NULL,
    state               synchint.device_state NOT NULL DEFAULT 'active',
    muted               boolean NOT NULL,
    tenant              text COLLATE "C" NOT NULL,
    recipient           text COLLATE "C" NOT NULL,
    device              text COLLATE "C" NOT NULL,
    slot                text COLLATE "C" NOT NULL,
    platform            text NOT NULL,
    key_id              text COLLATE "C",
    sealed_token        bytea,
    fingerprint         uuid,
    push_group          text,
    suppressed_until    timestamptz,
    expires_at          timestamptz,
    -- A pause holds only for the app identity that was refused, so correcting the slot lifts it.
    paused_identity     bigint,
    reason              text,                      -- the provider's word for a pause or a death
    retired_at          timestamptz,
    -- What the closer needs of the device's last attempt, once that has been pruned.
    pruned_revision     bigint NOT NULL DEFAULT 0,
    pruned_budget_at    timestamptz,
    pruned_submitted_at timestamptz,
    UNIQUE (tenant, recipient, device),
    CONSTRAINT only_active_devices_hold_a_token CHECK ((state = 'active') = (sealed_token IS NOT NULL))
) WITH (fillfactor = 90);
CREATE UNIQUE INDEX devices_by_fingerprint ON synchint.devices (fingerprint) WHERE fingerprint IS NOT NULL;
CREATE INDEX devices_by_key ON synchint.devices (key_id) WHERE key_id IS NOT NULL;

-- Open batches. A device's batch is its rows here, due when the first of them is. With no parent
-- row, a topic added while a batch closes is simply the start of the next batch.
CREATE TABLE synchint.batch_topics (
    device_id     bigint NOT NULL,
    opened_at     timestamptz NOT NULL DEFAULT now(),
    due_at        timestamptz NOT NULL,
    device_row    tid,              -- where the device's row was last seen; only a shortcut
    topic         text COLLATE "C" NOT NULL,
    tenant        text COLLATE "C" NOT NULL,
    slot          text COLLATE "C" NOT NULL,
    revision      numeric NOT NULL,
    held_for      text CHECK (held_for IN ('budget', 'previous_attempt')),
    origin_device text COLLATE "C", -- set when one of this recipient's devices made every change
    traceparent   text,
    PRIMARY KEY (device_id, topic)
) WITH (fillfactor = 50, vacuum_truncate = false);
-- The predicates are always true. A statement can take one of these indexes only if it repeats the
-- predicate; otherwise, while the table looks empty, any condition on due_at might walk a whole one.
CREATE INDEX batch_topics_by_due ON synchint.batch_topics (slot, due_at) WHERE slot > '';
CREATE INDEX batch_topics_by_tenant ON synchint.batch_topics (slot, tenant, due_at) WHERE tenant > '';

-- What devices have confirmed. synchint.synced only appends; the sweeper drops superseded rows.
CREATE TABLE synchint.watermarks (
    device_id bigint NOT NULL,
    synced_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    topic     text COLLATE "C" NOT NULL,
    revision  numeric NOT NULL
);
CREATE INDEX watermarks_by_device ON synchint.watermarks (device_id, topic, revision);
CREATE INDEX watermarks_by_age ON synchint.watermarks (synced_at);

CREATE TYPE synchint.attempt_state AS ENUM ('registered', 'prepared', 'submitted', 'refused',
    'accepted', 'rejected', 'failed', 'denied', 'expired', 'quarantined');

-- What an attempt was closed with. Its state is that of its span.
CREATE TABLE synchint.attempt_records (
    id             uuid PRIMARY KEY, -- version 7, so a range of ids is a range of closing times
    device_id      bigint NOT NULL,
    batch_revision bigint NOT NULL,
    closed_at      timestamptz NOT NULL,
    request_hash   bigint NOT NULL,
    budget_at      timestamptz,      -- when the device's budget is whole again, before this attempt
    quarantined_at timestamptz,
    device_row     tid,              -- as in batch_topics
    tenant         text COLLATE "C" NOT NULL,
    origin_device  text COLLATE "C",
    topics         text[] COLLATE "C" NOT NULL,
    revisions      numeric[] NOT NULL,
    traceparents   text[],
    CONSTRAINT attempt_key UNIQUE (device_id, batch_revision)
);
CREATE INDEX attempts_in_quarantine ON synchint.attempt_records (tenant, id) WHERE quarantined_at IS NOT NULL;

-- Consecutive attempts of one closing that have fared alike. A span may outlive its records.
-- No index covers a column that the usual path changes: an unfinished attempt is found through its
-- parcel, its claim or its span's due_at, and always has one of the three.
CREATE TABLE synchint.attempt_spans (
    first_id     uuid NOT NULL,
    last_id      uuid PRIMARY KEY,
    identity     bigint NOT NULL, -- hash of the slot's provider and app identity
    closed_at    timestamptz NOT NULL,
    deadline     timestamptz NOT NULL,
    updated_at   timestamptz NOT NULL,
    state        synchint.attempt_state NOT NULL DEFAULT 'registered',
    tries        integer NOT NULL DEFAULT 0,
    max_tries    integer NOT NULL,
    submitted_at timestamptz,
    claim        uuid,            -- the submission that made the last try
    due_at       timestamptz,     -- the end of a backoff
    poll_at      timestamptz,     -- when to ask for the ticket's receipt
    generation   bigint,          -- the enrollment that the ticket is for
    slot         text COLLATE "C" NOT NULL,
    reason       text,
    ticket       text,
    CONSTRAINT only_a_lone_attempt_has_a_timer CHECK (first_id = last_id OR due_at IS NULL AND poll_at IS NULL)
) WITH (fillfactor = 70);
CREATE INDEX spans_by_closing ON synchint.attempt_spans (closed_at);
CREATE INDEX spans_backing_off ON synchint.attempt_spans (slot, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX spans_awaiting_receipt ON synchint.attempt_spans (slot, poll_at) WHERE poll_at IS NOT NULL;

-- One row per committed submission. At stale_at, its attempts without an outcome are quarantined.
CREATE TABLE synchint.claims (
    id       uuid PRIMARY KEY,
    stale_at timestamptz NOT NULL,
    firsts   uuid[] NOT NULL, -- spans of consecutive attempt ids
    lasts    uuid[] NOT NULL
) WITH (vacuum_truncate = false, toast.vacuum_truncate = false);
CREATE INDEX claims_by_age ON synchint.claims (stale_at);

-- What settled a quarantined try, and who said so.
CREATE TABLE synchint.reconciliations (
    attempt_id    uuid NOT NULL,
    try           integer NOT NULL,
    outcome       text NOT NULL CHECK (outcome IN ('accepted', 'refused')),
    evidence      text NOT NULL,
    given_by      text NOT NULL,
    reconciled_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (attempt_id, try)
);

-- A row is a tripped breaker, for a slot or for the authority: open until open_until, then half-open.
CREATE TABLE synchint.breakers (
    name       text COLLATE "C" PRIMARY KEY,
    trips      integer NOT NULL,
    reason     text NOT NULL,
    opened_at  timestamptz NOT NULL DEFAULT now(),
    open_until timestamptz NOT NULL,
    expires_at timestamptz NOT NULL
);

-- Broker messages that a stage could not use. The bytes stay in the stream, at this sequence.
CREATE TABLE synchint.set_aside (
    stage       text NOT NULL,
    subject     text NOT NULL,
    sequence    bigint NOT NULL,
    reason      text NOT NULL,
    recorded_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX set_aside_by_age ON synchint.set_aside (recorded_at);

CREATE TABLE synchint.leases (
    name       text PRIMARY KEY,
    holder     uuid NOT NULL,
    expires_at timestamptz NOT NULL
);

-- The counters of synchint.next_revision.
CREATE TABLE synchint.revisions (
    tenant   text COLLATE "C" NOT NULL,
    topic    text COLLATE "C" NOT NULL,
    revision bigint NOT NULL,
    PRIMARY KEY (tenant, topic)
) WITH (fillfactor = 70);
