package promises

import (
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/devices"
)

// P4 and P5: coalescing and pacing delay and never drop, and only the origin is left asleep.

func (w *world) pace(change func(*synchint.Pace)) {
	w.changeSlot("ios", func(slot *synchint.Slot) { change(&slot.Pace) })
}

// elapse moves what pacing depends on into the past.
func (db *database) elapse(d time.Duration) {
	db.t.Helper()
	db.exec(`UPDATE synchint.attempt_spans SET submitted_at = submitted_at - $1::interval`, d)
	db.exec(`UPDATE synchint.attempt_records SET budget_at = budget_at - $1::interval`, d)
	db.exec(`UPDATE synchint.batch_topics SET due_at = due_at - $1::interval`, d)
}

func (w *world) synced(recipient, topic string, revision uint64) {
	w.t.Helper()
	w.inTx(func(tx pgx.Tx) error { return synchint.Synced(w.ctx, tx, phoneOf(recipient), topic, revision) })
}

func TestBurstOfEditsBecomesOnePush(t *testing.T) {
	w := newWorld(t)
	w.pace(func(p *synchint.Pace) { p.Window = new(time.Hour) })
	w.enroll("ann")
	w.start()
	for range 20 {
		w.edit("ann")
	}
	w.drain()
	require.Empty(t, w.attempts())

	w.elapse(time.Hour)
	w.await("ann accepted 1")
	w.drain()
	assert.Equal(t, []string{"{doc} {20}"}, w.texts("topics, revisions", "synchint.attempts"))
	assert.Equal(t, []int{1}, w.sentTo("ann"))
}

func TestPacingDelaysTheLastChangeAndThenSendsIt(t *testing.T) {
	w := newWorld(t)
	w.pace(func(p *synchint.Pace) { p.MinGap, p.Burst, p.Refill = new(10*time.Minute), new(2), new(time.Hour) })
	w.enroll("ann")
	w.start()
	pushesAfter := func(d time.Duration) int {
		w.elapse(d)
		w.drain()
		w.awaitCount(0, "synchint.attempts WHERE state <> 'accepted'")
		return w.submissions()
	}
	w.edit("ann")
	require.Equal(t, 1, pushesAfter(0))
	w.edit("ann")
	require.Equal(t, 1, pushesAfter(0), "the gap")
	require.Equal(t, 2, pushesAfter(10*time.Minute))
	w.edit("ann")
	require.Equal(t, 2, pushesAfter(10*time.Minute), "the burst is spent")
	w.edit("ann")
	w.drain()
	require.Equal(t, 3, pushesAfter(40*time.Minute), "the refill")
	assert.Equal(t, []string{"{1}", "{2}", "{4}"}, w.texts("revisions", "synchint.attempts"))
}

func TestDeniedAttemptRefundsItsBudget(t *testing.T) {
	w := newWorld(t)
	w.pace(func(p *synchint.Pace) { p.MinGap, p.Burst, p.Refill = new(time.Hour), new(1), new(time.Hour) })
	w.enroll("ann")
	w.exec(`INSERT INTO revoked VALUES ('ann', 'secret')`)
	w.start()
	w.notify(intent("secret", 1, "ann"))
	w.await("ann denied 0 unauthorized")
	w.edit("ann")
	w.await("ann denied 0 unauthorized", "ann accepted 1")
}

func TestChangesBehindAnUnsentAttemptShareTheNext(t *testing.T) {
	w := newWorld(t)
	w.enroll("ann")
	w.start(toPrepared...)
	w.edit("ann")
	w.await("ann prepared 0")
	w.edit("ann")
	w.edit("ann")
	w.awaitCount(1, "synchint.batch_topics WHERE held_for = 'previous_attempt' AND revision = 3")

	w.start(fromPrepared...)
	w.await("ann accepted 1", "ann accepted 1")
	assert.Equal(t, []string{"1 {1}", "2 {3}"}, w.texts("batch_revision, revisions", "synchint.attempts"))
	assert.Equal(t, []int{2}, w.sentTo("ann"))
}

func TestBatchGoesOutIfAnyOfItsManyTopicsIsAllowed(t *testing.T) {
	w := newWorld(t)
	w.pace(func(p *synchint.Pace) { p.Window = new(time.Hour) })
	w.enroll("first", "last", "none")
	w.exec(`SELECT synchint.notify('acme', 'topic' || n, 1, '{first,last,none}') FROM generate_series(1, 1200) n`)
	w.start(toRegistered...)
	w.awaitCount(3600, "synchint.batch_topics")
	w.elapse(time.Hour)
	w.await("first registered 0", "last registered 0", "none registered 0")
	w.exec(`INSERT INTO revoked SELECT recipient, topic FROM synchint.attempts, unnest(topics) WITH ORDINALITY t(topic, position)
		WHERE (recipient, position) NOT IN (('first', 1), ('last', 1200));
		CREATE INDEX ON revoked (recipient, topic); ANALYZE revoked`)

	w.start("prepare", "dispatch", "receipts")
	w.await("first accepted 1", "last accepted 1", "none denied 0 unauthorized")
	assert.Equal(t, []int{1, 1, 0}, w.sentTo("first", "last", "none"))
}

func TestDeviceThatHasSyncedIsLeftAsleep(t *testing.T) {
	w := newWorld(t)
	w.pace(func(p *synchint.Pace) { p.Window = new(time.Hour) })
	all := []string{"before", "after", "behind", "partly"}
	w.enroll(all...)
	w.synced("before", "a", 5)
	w.synced("before", "b", 5)
	w.start()
	w.notify(intent("a", 5, all...), intent("b", 5, all...))
	w.drain()
	w.synced("after", "a", 6)
	w.synced("after", "b", 5)
	w.synced("behind", "a", 4)
	w.synced("behind", "b", 5)
	w.synced("partly", "a", 5)

	w.elapse(time.Hour)
	w.await("behind accepted 1", "partly accepted 1")
	w.drain()
	assert.Equal(t, []int{0, 0, 1, 1}, w.sentTo(all...))
}

func TestAttemptExpiresWhileDispatchIsNotRunningAndStaysExpired(t *testing.T) {
	w := newWorld(t)
	w.config.Delivery.Freshness = 500 * time.Millisecond
	w.enroll("ann")
	w.start("relay", "coalesce", "prepare", "invalidate", "sweeper")
	w.edit("ann")
	w.await("ann expired 0 deadline_passed")

	w.start(fromPrepared...)
	w.drain()
	assert.Equal(t, []string{"ann expired 0 deadline_passed"}, w.attempts())
	assert.Zero(t, w.submissions())
}

func TestDeviceThatMovesToAnotherSlotIsWokenThere(t *testing.T) {
	w := newWorld(t)
	w.addSlot("android")
	w.strandWork("ann", "bob", "cat")
	w.enrollIn("android", "ann", "bob", "cat")
	w.start()
	w.await("ann accepted 1", "bob accepted 1", "cat accepted 1", "bob denied 0 slot_changed", "cat denied 0 slot_changed")
	assert.Equal(t, []int{1, 1, 1}, w.sentTo("ann", "bob", "cat"))
	assert.Equal(t, 3, w.submissions(), "and not at its old token")
}

func TestOriginIsWokenOnlyByOthersChanges(t *testing.T) {
	w := newWorld(t)
	w.pace(func(p *synchint.Pace) { p.Window = new(time.Hour) })
	w.enroll("ann", "bob") // both devices are called "phone"
	laptop := devices.Name{Tenant: tenant, Recipient: "ann", Device: "laptop"}
	require.NoError(t, w.devices().Enroll(w.ctx, w.enrollment("ios", laptop)))
	next := w.listen()
	w.start()
	editBy := func(recipients ...string) []string {
		for _, recipient := range recipients {
			w.revision++
			change := intent("doc", w.revision, "ann", "bob")
			change.Origin = synchint.Origin{Recipient: recipient, Device: "phone"}
			w.notify(change)
			w.drain()
		}
		w.elapse(time.Hour)
		w.drain()
		w.awaitCount(0, "synchint.attempts WHERE state = 'submitted'")
		return w.texts("recipient, device, count(*)", "synchint.attempts GROUP BY recipient, device")
	}

	assert.Equal(t, []string{"ann laptop 1", "bob phone 1"}, editBy("ann"))
	assert.Equal(t, []int{0, 1}, w.sentTo("ann", "bob"))
	for _, want := range []string{"acme.ann.doc phone", "acme.bob.doc "} {
		subject, event := next()
		assert.Equal(t, want, subject+" "+event.SourceID, "only the origin's own recipient learns which device it was")
	}

	assert.Equal(t, []string{"ann laptop 2", "ann phone 1", "bob phone 2"}, editBy("ann", "bob", "ann"), "in one window")
	assert.Equal(t, []int{1, 2}, w.sentTo("ann", "bob"))
}
