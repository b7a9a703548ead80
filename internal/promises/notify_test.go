package promises

import (
	"database/sql"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/devices"
	"github.com/synchint/synchint/invalidation"
)

func (db *database) beginSQL(level sql.IsolationLevel) *sql.Tx {
	db.t.Helper()
	handle := stdlib.OpenDBFromPool(db.pool)
	db.t.Cleanup(func() { _ = handle.Close() })
	tx, err := handle.BeginTx(db.ctx, &sql.TxOptions{Isolation: level})
	require.NoError(db.t, err)
	return tx
}

func TestConcurrentNotifiesNeitherWaitNorConflictAtAnyIsolationLevel(t *testing.T) {
	w := newWorld(t)
	// The pipeline must not depend on the database's default either.
	w.config.Pool = w.poolWith("default_transaction_isolation", "serializable")
	w.start()
	var recipients []string
	for level, sqlLevel := range map[pgx.TxIsoLevel]sql.IsolationLevel{
		pgx.ReadCommitted: sql.LevelReadCommitted, pgx.RepeatableRead: sql.LevelRepeatableRead, pgx.Serializable: sql.LevelSerializable,
	} {
		first, second := string(level)+" pgx", string(level)+" sql"
		recipients = append(recipients, first, second)
		w.enroll(first, second)
		tx, sqlTx := w.begin(), w.beginSQL(sqlLevel)
		_, err := tx.Exec(w.ctx, "SET TRANSACTION ISOLATION LEVEL "+string(level))
		require.NoError(t, err)
		for _, recipients := range [][]string{{"shared"}, nil} {
			require.NoError(t, synchint.Notify(w.ctx, tx, intent("doc", 1, recipients...)))
			require.NoError(t, synchint.NotifySQL(w.ctx, sqlTx, intent("doc", 1, recipients...)))
		}
		require.NoError(t, synchint.Notify(w.ctx, tx, intent("doc", 1, first)))
		require.NoError(t, synchint.NotifySQL(w.ctx, sqlTx, intent("doc", 1, second)))
		require.NoError(t, sqlTx.Commit())
		require.NoError(t, tx.Commit(w.ctx))
	}
	w.await(each(recipients, "accepted 1")...)
}

func TestOddIDsAndTheLargestRevisionArriveIntact(t *testing.T) {
	w := newWorld(t)
	next := w.listen()
	w.start()
	// What a pooler that keeps no prepared statements makes a product use.
	simple := w.otherPool(func(c *pgxpool.Config) { c.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeSimpleProtocol })
	ids := []string{"NULL", `a"b\c,{d}'`, " . * > %41 ", "line\r\nbreak\t", "名前🙂", "$1; --", strings.Repeat("é", 128)}
	for _, id := range ids {
		require.NoError(t, w.devices().Enroll(w.ctx, w.enrollment("ios", devices.Name{Tenant: id, Recipient: id, Device: id})))
		change := synchint.Intent{Tenant: id, Topic: id, Revision: math.MaxUint64, Recipients: []string{id}}
		tx := w.beginSQL(sql.LevelDefault)
		require.NoError(t, synchint.NotifySQL(w.ctx, tx, change))
		require.NoError(t, tx.Commit())
		w.notify(change)
		require.NoError(t, pgx.BeginFunc(w.ctx, simple, func(tx pgx.Tx) error { return synchint.Notify(w.ctx, tx, change) }))
		for range 3 {
			subject, event := next()
			assert.Equal(t, invalidation.Subject("ns", id, id, id), "ns.inv."+subject)
			assert.Equal(t, id, event.Topic)
			assert.Equal(t, uint64(math.MaxUint64), event.Revision)
		}
	}
	w.await(each(ids, "accepted 1")...)
	w.drain()
	assert.Equal(t, len(ids), w.count("synchint.attempts WHERE topics = ARRAY[recipient] AND revisions = '{18446744073709551615}'"))
	assert.Equal(t, len(ids), w.submissions(), "the three ways of calling make the same intent")
}

func TestLongListOfLongIDsReachesEveryRecipientOnce(t *testing.T) {
	w := newWorld(t)
	recipients := crowd(strings.Repeat("x", 251), 3000)
	enrolled := []string{recipients[0], recipients[255], recipients[256], recipients[2999]}
	w.enroll(enrolled...)
	next := w.listen()
	w.start()
	w.edit(slices.Concat(recipients, recipients)...)

	told := map[string]bool{}
	for len(told) < len(recipients) {
		subject, _ := next()
		told[subject] = true
	}
	w.await(each(enrolled, "accepted 1")...)
	slices.Reverse(recipients)
	w.notify(intent("doc", w.revision, recipients...))
	w.drain()
	assert.Equal(t, len(enrolled), w.submissions())
}

func TestBadInputInGoNamesTheFieldAndSparesTheTransaction(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	tx, sqlTx, long := db.begin(), db.beginSQL(sql.LevelDefault), strings.Repeat("x", 257)
	for _, c := range []struct {
		field string
		spoil func(*synchint.Intent)
	}{
		{"tenant", func(i *synchint.Intent) { i.Tenant = "" }},
		{"tenant", func(i *synchint.Intent) { i.Tenant = long }},
		{"topic", func(i *synchint.Intent) { i.Topic = "" }},
		{"topic", func(i *synchint.Intent) { i.Topic = "a\x00b" }},
		{"topic", func(i *synchint.Intent) { i.Topic = "\xff" }},
		{"recipients[1]", func(i *synchint.Intent) { i.Recipients = []string{"ann", ""} }},
		{"recipients[0]", func(i *synchint.Intent) { i.Recipients = []string{long} }},
		{"at most 5000000", func(i *synchint.Intent) { i.Recipients = make([]string, 5_000_001) }},
		{"both or neither", func(i *synchint.Intent) { i.Origin.Recipient = "ann" }},
		{"both or neither", func(i *synchint.Intent) { i.Origin.Device = "phone" }},
		{"origin.device", func(i *synchint.Intent) { i.Origin = synchint.Origin{Recipient: "ann", Device: long} }},
	} {
		bad := intent("doc", 1, "ann")
		c.spoil(&bad)
		for _, err := range []error{synchint.Notify(db.ctx, tx, bad), synchint.NotifySQL(db.ctx, sqlTx, bad)} {
			assert.ErrorIs(t, err, synchint.ErrInvalid, c.field)
			assert.ErrorContains(t, err, c.field)
		}
	}
	_, err := synchint.NextRevision(db.ctx, tx, tenant, "")
	for _, err := range []error{err, synchint.Synced(db.ctx, tx, phoneOf(""), "doc", 1),
		synchint.Forget(db.ctx, tx, tenant, ""), synchint.ForgetTenant(db.ctx, tx, "")} {
		assert.ErrorIs(t, err, synchint.ErrInvalid)
	}
	require.NoError(t, tx.Commit(db.ctx))
	require.NoError(t, sqlTx.Commit())
	assert.Zero(t, db.count("synchint.outbox"))
}

func TestBadInputInSQLNamesTheField(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	for call, want := range map[string]string{
		`notify('', 'doc', 1, '{ann}')`:                        "tenant must be 1 to 256 bytes",
		`notify(NULL, 'doc', 1, '{ann}')`:                      "tenant must be 1 to 256 bytes, got NULL",
		`notify('acme', repeat('é', 129), 1, '{ann}')`:         "topic must be 1 to 256 bytes, got 258",
		`notify('acme', 'doc', NULL, '{ann}')`:                 "revision must be",
		`notify('acme', 'doc', -1, '{ann}')`:                   "revision must be",
		`notify('acme', 'doc', 1.5, '{ann}')`:                  "revision must be",
		`notify('acme', 'doc', 'NaN', '{ann}')`:                "revision must be",
		`notify('acme', 'doc', 'Infinity', '{ann}')`:           "revision must be",
		`notify('acme', 'doc', 18446744073709551616, '{ann}')`: "revision must be",
		`notify('acme', 'doc', 1, NULL)`:                       "recipients must not be NULL",
		`notify('acme', 'doc', 1, '{ann,NULL}')`:               "recipients must be 1 to 256 bytes, got NULL",
		`notify('acme', 'doc', 1, '{ann,""}')`:                 "recipients must be 1 to 256 bytes, got 0",
		`notify('acme', 'doc', 1, '{ann}', 'ann')`:             "both or neither",
		`notify('acme', 'doc', 1, '{ann}', NULL, 'phone')`:     "both or neither",
		`notify('acme', 'doc', 1, '{ann}', 'ann', '')`:         "origin_device must be",
		`next_revision('acme', NULL)`:                          "topic must be",
		`synced('acme', 'ann', '', 'doc', 1)`:                  "device must be",
		`synced('acme', 'ann', 'phone', 'doc', -1)`:            "revision must be",
		`forget(NULL)`:       "tenant must be",
		`forget('acme', '')`: "recipient must be",
	} {
		_, err := db.pool.Exec(db.ctx, "SELECT synchint."+call)
		var refusal *pgconn.PgError
		require.ErrorAs(t, err, &refusal, call)
		assert.Equal(t, "22023", refusal.Code, call)
		assert.Contains(t, refusal.Message, want, call)
	}
	db.exec(`SELECT synchint.notify('acme', 'doc', 0, '{}')`)
	assert.Zero(t, db.count("synchint.outbox"), "an empty list does nothing")
}

func TestNextRevisionRisesInCommitOrder(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	first, second, strict := db.begin(), db.beginSQL(sql.LevelReadCommitted), db.beginSQL(sql.LevelRepeatableRead)
	revision, err := synchint.NextRevision(db.ctx, first, tenant, "doc")
	require.NoError(t, err)
	require.EqualValues(t, 1, revision)
	revision, err = synchint.NextRevisionSQL(db.ctx, strict, tenant, "other")
	require.NoError(t, err)
	require.EqualValues(t, 1, revision, "each topic counts alone")

	waited := make(chan error, 1)
	go func() {
		var err error
		revision, err = synchint.NextRevisionSQL(db.ctx, second, tenant, "doc")
		waited <- err
	}()
	db.awaitCount(1, blockedSessions)
	require.NoError(t, first.Commit(db.ctx))
	require.NoError(t, <-waited)
	assert.EqualValues(t, 2, revision)
	require.NoError(t, second.Commit())

	_, err = synchint.NextRevisionSQL(db.ctx, strict, tenant, "doc")
	assert.ErrorContains(t, err, "SQLSTATE 40001", "above READ COMMITTED the caller must retry")
}
