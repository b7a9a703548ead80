package store_test

import (
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/internal/localpg/pgtest"
	"github.com/synchint/synchint/internal/store"
)

type tallyBook struct {
	*testing.T
	pool  *pgxpool.Pool
	store *store.Store
}

func newTallyBook(t *testing.T) tallyBook {
	t.Parallel()
	pool := pgtest.Pool(t)
	b := tallyBook{t, pool, store.New(pool)}
	require.NoError(t, b.store.Migrate(t.Context()))
	return b
}

func (b tallyBook) exec(sql string, args ...any) {
	b.Helper()
	_, err := b.pool.Exec(b.Context(), sql, args...)
	require.NoError(b, err)
}

// add stores attempts in every state, of three tenants and two slots, closed over the given time.
func (b tallyBook) add(count int, over time.Duration) {
	b.exec(`
		WITH closed AS (
			SELECT n, at, (synchint.id_prefix(at) || substr(md5(random()::text), 1, 20))::uuid AS id
			FROM generate_series(1, $1::integer) n, LATERAL (SELECT now() - $2::interval * (n - 1) / $1 AS at) closed
		), recorded AS (
			INSERT INTO synchint.attempt_records (id, device_id, batch_revision, closed_at, request_hash, tenant, topics, revisions)
			SELECT id, n, random() * 1e15, at, 0, 't' || n % 3, '{}', '{}' FROM closed
		)
		INSERT INTO synchint.attempt_spans (first_id, last_id, identity, closed_at, deadline, updated_at, state, max_tries, slot)
		SELECT id, id, 0, at, at, now(), (enum_range(NULL::synchint.attempt_state))[n % 10 + 1], 5, 's' || n % 7 % 2 FROM closed`, count, over)
}

// catchUp makes every straggler due, as time would.
func (b tallyBook) catchUp(retention time.Duration) {
	b.exec(`UPDATE synchint.tally_stragglers SET check_at = now()`)
	time.Sleep(2 * time.Millisecond) // ids count whole milliseconds
	for behind := true; behind; {
		tallied, err := b.store.Tally(b.Context(), 0, retention, 10_000)
		require.NoError(b, err)
		behind = tallied.Behind
	}
}

func (b tallyBook) tallies(tenant string, step time.Duration) []store.Tally {
	tallies, err := b.store.Tallies(b.Context(), tenant, time.Unix(0, 0), step)
	require.NoError(b, err)
	return tallies
}

func (b tallyBook) requireEqualToRecount() {
	b.Helper()
	for _, tenant := range []string{"", "t1"} {
		for _, step := range []time.Duration{time.Minute, time.Hour, 4 * time.Hour} {
			rows, _ := b.pool.Query(b.Context(), `
				SELECT date_bin($2::interval, closed_at, 'epoch'), slot, state::text, count(*) FROM synchint.attempt_states
				WHERE $1 IN ('', tenant) AND state IN ('accepted', 'rejected', 'failed', 'denied', 'expired', 'quarantined')
				GROUP BY 1, 2, 3`, tenant, step)
			want, err := pgx.CollectRows(rows, pgx.RowToStructByPos[store.Tally])
			require.NoError(b, err)
			require.NotEmpty(b, want)
			require.ElementsMatch(b, want, b.tallies(tenant, step), "tenant %q by %s", tenant, step)
		}
	}
}

func TestTalliesFollowAttemptsThroughEveryLaterChange(t *testing.T) {
	b := newTallyBook(t)
	b.add(600, 20*time.Minute)
	b.exec(`UPDATE synchint.attempt_spans SET poll_at = now() WHERE state = 'accepted' AND slot = 's0'`)
	b.catchUp(24 * time.Hour)
	b.requireEqualToRecount()

	for _, change := range []string{
		`SET state = 'refused' WHERE state = 'quarantined' AND slot = 's0'`,
		`SET state = 'quarantined' WHERE state = 'submitted'`,
		`SET state = 'rejected', poll_at = NULL WHERE poll_at IS NOT NULL`,
		`SET state = 'accepted' WHERE state IN ('registered', 'prepared', 'refused', 'quarantined')`,
	} {
		b.exec(`UPDATE synchint.attempt_spans ` + change)
		b.catchUp(24 * time.Hour)
		b.requireEqualToRecount()
	}
	tallied, err := b.store.Tally(t.Context(), 0, 24*time.Hour, 100)
	require.NoError(t, err)
	assert.False(t, tallied.Worked, "nothing is left to watch once every attempt is final")

	b.add(50, 0)
	b.catchUp(24 * time.Hour)
	b.requireEqualToRecount()
}

func TestTalliesArePrunedWithRetention(t *testing.T) {
	b := newTallyBook(t)
	b.add(70, 10*time.Hour)
	b.catchUp(5 * time.Hour)
	for step, reach := range map[time.Duration]time.Duration{time.Minute: time.Hour, time.Hour: 5 * time.Hour} {
		require.NotEmpty(t, b.tallies("", step))
		for _, tally := range b.tallies("", step) {
			assert.Less(t, time.Since(tally.StartsAt), reach+step+time.Minute)
		}
	}
}

func TestForgettingATenantErasesItsTallies(t *testing.T) {
	b := newTallyBook(t)
	b.add(100, time.Minute)
	b.catchUp(time.Hour)
	require.NotEmpty(t, b.tallies("t1", time.Hour))

	tx, err := b.pool.Begin(t.Context())
	require.NoError(t, err)
	defer func() { _ = tx.Rollback(t.Context()) }()
	require.NoError(t, store.OnPgx(tx).ForgetTenant(t.Context(), "t1"))
	b.add(100, 0)
	b.catchUp(time.Hour) // still sees the tenant's attempts
	require.NoError(t, tx.Commit(t.Context()))

	assert.Empty(t, b.tallies("t1", time.Minute))
	assert.Empty(t, b.tallies("t1", time.Hour))
	assert.NotEmpty(t, b.tallies("t2", time.Hour))
}
