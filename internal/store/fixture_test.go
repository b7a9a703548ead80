package store_test

import (
	"context"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/internal/localpg/pgtest"
	"github.com/synchint/synchint/internal/store"
	"github.com/synchint/synchint/pipeline"
	"github.com/synchint/synchint/providers"
)

const (
	tenant   = "acme"
	maxTries = 3
	patience = 30 * time.Second
)

var (
	accepted  = providers.Outcome{Class: providers.Accepted}
	refused   = providers.Outcome{Class: providers.Refused, Reason: "busy"}
	uncertain = providers.Outcome{Reason: "lost"}
	tokenDead = providers.Outcome{Class: providers.TokenDead, Reason: "gone"}
)

// fixture plays the stages by hand, one store call at a time.
type fixture struct {
	*store.Store
	t        *testing.T
	ctx      context.Context
	pool     *pgxpool.Pool
	call     store.Caller
	slot     store.Slot
	revision uint64
}

// newFixture gives a parallel test a database of its own, and a slot with no pacing.
func newFixture(t *testing.T) *fixture {
	t.Parallel()
	return fixtureOn(t, pgtest.Pool(t))
}

// loneConnection is for tests that read a backend's counters, which must then see everything.
func loneConnection(t *testing.T, url string) *pgxpool.Pool {
	config, err := pgxpool.ParseConfig(url)
	require.NoError(t, err)
	config.MaxConns = 1
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	return pool
}

// counters returns what a pg_stat function has counted so far, for each table and index.
func (f *fixture) counters(function string) map[string]int {
	f.exec(`SELECT pg_stat_force_next_flush()`)
	rows, _ := f.pool.Query(f.ctx, `SELECT relname, `+function+`(oid) FROM pg_class WHERE relnamespace = 'synchint'::regnamespace`)
	counts, name, count := map[string]int{}, "", 0
	_, err := pgx.ForEachRow(rows, []any{&name, &count}, func() error { counts[name] = count; return nil })
	require.NoError(f.t, err)
	return counts
}

// counted returns what work adds to the counters, leaving out those that it does not move.
func (f *fixture) counted(function string, work func()) map[string]int {
	before, added := f.counters(function), map[string]int{}
	work()
	for relation, count := range f.counters(function) {
		if count > before[relation] {
			added[relation] = count - before[relation]
		}
	}
	return added
}

func fixtureOn(t *testing.T, pool *pgxpool.Pool) *fixture {
	db, off := store.New(pool), new(time.Duration(0))
	require.NoError(t, db.Migrate(t.Context()))
	return &fixture{Store: db, t: t, ctx: t.Context(), pool: pool, call: db.Call,
		slot: store.Slot{Name: "ios", Identity: 1, Slot: pipeline.Slot{Pace: pipeline.Pace{Window: off, MinGap: off, Refill: off}}}}
}

func (f *fixture) exec(sql string, args ...any) {
	f.t.Helper()
	_, err := f.pool.Exec(f.ctx, sql, args...)
	require.NoError(f.t, err)
}

// texts returns each row as its columns joined by spaces, sorted, leaving out NULLs.
func (f *fixture) texts(columns, from string, args ...any) []string {
	f.t.Helper()
	rows, _ := f.pool.Query(f.ctx, `SELECT concat_ws(' ', `+columns+`) COLLATE "C" FROM synchint.`+from+` ORDER BY 1`, args...)
	texts, err := pgx.CollectRows(rows, pgx.RowTo[string])
	require.NoError(f.t, err)
	return texts
}

func (f *fixture) count(from string) int {
	f.t.Helper()
	return len(f.texts("1", from))
}

// state is an attempt's state, tries and reason.
func (f *fixture) state(ref pipeline.Ref) string {
	f.t.Helper()
	states := f.texts("state, tries, reason", "attempt_states WHERE id = $1", ref.Attempt)
	require.Len(f.t, states, 1)
	return states[0]
}

// begin opens a transaction that has run these statements and still holds their locks.
func (f *fixture) begin(statements ...string) pgx.Tx {
	f.t.Helper()
	tx, err := f.pool.Begin(f.ctx)
	require.NoError(f.t, err)
	f.t.Cleanup(func() { _ = tx.Rollback(context.Background()) })
	for _, statement := range statements {
		_, err := tx.Exec(f.ctx, statement)
		require.NoError(f.t, err)
	}
	return tx
}

func (f *fixture) awaitBlocked(sessions int) {
	f.t.Helper()
	require.Eventually(f.t, func() bool {
		var blocked int
		err := f.pool.QueryRow(f.ctx,
			`SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`).Scan(&blocked)
		return err == nil && blocked >= sessions
	}, patience, 5*time.Millisecond)
}

func inBackground(work func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	return done
}

func phoneOf(recipient string) store.DeviceName {
	return store.DeviceName{Tenant: tenant, Recipient: recipient, Device: "phone"}
}

func (f *fixture) enrollIn(slot string, name store.DeviceName) {
	f.t.Helper()
	require.NoError(f.t, f.call.Enroll(f.ctx, store.Enrollment{Platform: providers.IOS, Fingerprints: []uuid.UUID{uuid.New()},
		SealedToken: store.SealedToken{DeviceName: name, Slot: slot, KeyID: "k", Sealed: []byte("sealed")}}))
}

func (f *fixture) enroll(recipients ...string) {
	f.t.Helper()
	for _, recipient := range recipients {
		f.enrollIn(f.slot.Name, phoneOf(recipient))
	}
}

func intent(topic string, revision uint64, recipients ...string) pipeline.Intent {
	return pipeline.Intent{Tenant: tenant, Topic: topic, Revision: revision, Recipients: recipients}
}

func (f *fixture) notify(intents ...pipeline.Intent) {
	f.t.Helper()
	for _, intent := range intents {
		require.NoError(f.t, f.call.Notify(f.ctx, intent, ""))
	}
}

var roomyTurn = store.RelayTurn{MaxInFlight: 1 << 20, MaxParcels: 100}

func (f *fixture) relay() []store.Outgoing {
	f.t.Helper()
	claimed, err := f.ClaimOutgoing(f.ctx, roomyTurn)
	require.NoError(f.t, err)
	return claimed.Parcels
}

func (f *fixture) coalesce(parcels ...store.Outgoing) {
	f.t.Helper()
	for _, parcel := range parcels {
		_, err := f.Coalesce(f.ctx, []uuid.UUID{parcel.ID}, []store.Slot{f.slot})
		require.NoError(f.t, err)
	}
}

// change takes intents as far as open batches.
func (f *fixture) change(intents ...pipeline.Intent) {
	f.t.Helper()
	f.notify(intents...)
	f.coalesce(f.relay()...)
}

func (f *fixture) edit(recipients ...string) {
	f.t.Helper()
	f.revision++
	f.change(intent("doc", f.revision, recipients...))
}

func (f *fixture) closing() store.Closing {
	return store.Closing{Slot: f.slot, Limit: pipeline.MaxItems, Freshness: time.Hour, MaxTries: maxTries}
}

// closeDue returns the parcel of the attempts that closing registered, which may have none.
func (f *fixture) closeDue() store.Outgoing {
	f.t.Helper()
	_, err := f.Close(f.ctx, f.closing())
	require.NoError(f.t, err)
	return f.appended()
}

func (f *fixture) appended() store.Outgoing {
	f.t.Helper()
	for _, parcel := range f.relay() {
		if len(parcel.Refs) > 0 {
			return parcel
		}
	}
	return store.Outgoing{}
}

// register makes one new attempt for a recipient's phone.
func (f *fixture) register(recipient string) pipeline.Ref {
	f.t.Helper()
	f.edit(recipient)
	refs := f.closeDue().Refs
	require.Len(f.t, refs, 1)
	return refs[0]
}

func (f *fixture) waiting(toSend bool, refs ...pipeline.Ref) []store.Candidate {
	f.t.Helper()
	loaded, err := f.LoadCandidates(f.ctx, refs, toSend)
	require.NoError(f.t, err)
	return loaded.Waiting
}

func (f *fixture) prepare(refs ...pipeline.Ref) store.Submission {
	f.t.Helper()
	_, err := f.Prepare(f.ctx, store.Checked{Allowed: f.waiting(false, refs...)}, nil)
	require.NoError(f.t, err)
	return store.Submission{Checked: store.Checked{Allowed: f.waiting(true, refs...)}, Claim: uuid.New(), StaleAfter: time.Minute}
}

func (f *fixture) claim(submission store.Submission) []store.Candidate {
	f.t.Helper()
	claimed, err := f.Submit(f.ctx, submission)
	require.NoError(f.t, err)
	return claimed
}

// submit prepares and submits a try, and returns its outcome with the provider's part left blank.
func (f *fixture) submit(ref pipeline.Ref) pipeline.Outcome {
	f.t.Helper()
	submission := f.prepare(ref)
	require.Len(f.t, f.claim(submission), 1)
	return pipeline.Outcome{Ref: ref, Claim: submission.Claim, Generation: submission.Allowed[0].Target.Generation}
}

func (f *fixture) settle(try pipeline.Outcome, answer providers.Outcome) {
	f.t.Helper()
	try.Outcome = answer
	require.NoError(f.t, f.Settle(f.ctx, []pipeline.Outcome{try}))
}

// firstTry enrolls a recipient and submits the first try of a new attempt.
func (f *fixture) firstTry(recipient string) pipeline.Outcome {
	f.t.Helper()
	f.enroll(recipient)
	return f.submit(f.register(recipient))
}

// endBackoffs skips every wait, and returns the references that come due.
func (f *fixture) endBackoffs() []pipeline.Ref {
	f.t.Helper()
	f.exec(`UPDATE synchint.attempt_spans SET due_at = now() WHERE due_at IS NOT NULL`)
	_, err := f.EndBackoffs(f.ctx, f.slot.Name, 100)
	require.NoError(f.t, err)
	return f.appended().Refs
}

// elapse moves what pacing depends on into the past.
func (f *fixture) elapse(d time.Duration) {
	f.t.Helper()
	f.exec(`UPDATE synchint.batch_topics SET due_at = due_at - $1::interval`, d)
	f.exec(`UPDATE synchint.attempt_spans SET submitted_at = submitted_at - $1::interval`, d)
	f.exec(`UPDATE synchint.attempt_records SET budget_at = budget_at - $1::interval`, d)
	f.exec(`UPDATE synchint.devices
		SET pruned_submitted_at = pruned_submitted_at - $1::interval, pruned_budget_at = pruned_budget_at - $1::interval`, d)
}

func (f *fixture) deny(reason string, refs ...pipeline.Ref) {
	f.t.Helper()
	var checked store.Checked
	for _, ref := range refs {
		checked.Denied = append(checked.Denied, store.Held{Ref: ref, Reason: reason})
	}
	_, err := f.Prepare(f.ctx, checked, nil)
	require.NoError(f.t, err)
}
