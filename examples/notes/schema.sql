CREATE SCHEMA app;

CREATE TABLE app.users (name text PRIMARY KEY);
CREATE TABLE app.sessions (token_hash bytea PRIMARY KEY, name text NOT NULL REFERENCES app.users);
CREATE TABLE app.notes (
    id       text PRIMARY KEY,
    title    text NOT NULL,
    body     text NOT NULL,
    revision bigint NOT NULL DEFAULT 1,
    editor   text REFERENCES app.users
);
CREATE TABLE app.members (note text REFERENCES app.notes, member text REFERENCES app.users, PRIMARY KEY (note, member));

-- The authority, which synchint asks just before each push. EXISTS makes a removed member false;
-- NULL would mean "ask again later". This app has one tenant, and a note's id is its topic.
CREATE FUNCTION app.may_sync(tenant text, recipient text, device text, topic text) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT EXISTS (SELECT FROM app.members m WHERE m.member = $2 AND m.note = $4)
$$;

INSERT INTO app.users VALUES ('ann'), ('bob'), ('cat'), ('dan');
INSERT INTO app.notes (id, title, body)
VALUES ('trip', 'Weekend in Lisbon', E'Friday\n- Train at 17:40\n- Dinner in Alfama\n\nSaturday\n- Tram 28, before the crowds\n');
INSERT INTO app.members SELECT 'trip', name FROM app.users;
