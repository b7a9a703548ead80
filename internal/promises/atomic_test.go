package promises

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint"
)

// P1: a rolled-back Notify causes nothing, and a committed one reaches a recorded end.

func TestRolledBackNotifyCausesNothing(t *testing.T) {
	w := newWorld(t)
	w.enroll("ann", "bob")
	next := w.listen()
	w.start()
	tx := w.begin()
	require.NoError(t, synchint.Notify(w.ctx, tx, intent("doc", 1, "ann")))
	require.NoError(t, tx.Rollback(w.ctx))

	w.edit("bob")
	subject, _ := next()
	assert.Equal(t, "acme.bob.doc", subject)
	w.await("bob accepted 1")
	w.drain()
	assert.Equal(t, []int{0, 1}, w.sentTo("ann", "bob"))
}

func TestLateCommitIsNotSkipped(t *testing.T) {
	w := newWorld(t)
	w.enroll("ann", "bob")
	w.start()
	slow := w.begin()
	require.NoError(t, synchint.Notify(w.ctx, slow, intent("doc", 1, "ann")))
	w.edit("bob")
	w.await("bob accepted 1")

	require.NoError(t, slow.Commit(w.ctx))
	w.await("ann accepted 1", "bob accepted 1")
	assert.Equal(t, []int{1, 1}, w.sentTo("ann", "bob"))
}

var brokerLosses = map[string]func(*world){
	"stream deleted": (*world).deleteStream,
	"stream purged":  func(w *world) { require.NoError(w.t, w.stream().Purge(w.ctx)) },
	"consumers deleted": func(w *world) {
		for _, name := range []string{"coalesce", "prepare", "dispatch-ios", "receipts"} {
			require.NoError(w.t, w.stream().DeleteConsumer(w.ctx, name))
		}
	},
}

func TestWorkAtEveryStageOutlivesTheBroker(t *testing.T) {
	t.Parallel()
	for name, lose := range brokerLosses {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.strandWork("ann", "bob", "cat")
			lose(w)
			w.start()
			w.await("ann accepted 1", "bob accepted 1", "cat accepted 1")
			w.drain()
			assert.Equal(t, []int{1, 1, 1}, w.sentTo("ann", "bob", "cat"))
		})
	}
}

func TestRunningServiceOutlivesTheBroker(t *testing.T) {
	t.Parallel()
	for name, lose := range brokerLosses {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			recipients := crowd("user", 60)
			w.enroll(recipients...)
			w.changeSlot("ios", func(slot *synchint.Slot) { slot.Concurrency = 4 })
			inFlight := w.holdAcceptances()
			w.start()
			// One parcel at a time, until more are queued than dispatch has workers to hold.
			for i := 1; i <= 5; i++ {
				w.edit(recipients[4*i-4 : 4*i]...)
				w.awaitCount(4*i, "synchint.attempts WHERE state <> 'registered'")
			}
			inFlight.await(4)

			lose(w)
			w.edit(recipients[20:]...)
			inFlight.open()
			w.await(each(recipients, "accepted 1")...)
			assert.Equal(t, slices.Repeat([]int{1}, len(recipients)), w.sentTo(recipients...))
		})
	}
}

func TestCrashBetweenPreparesCommitAndItsPublishIsRepairedByRedelivery(t *testing.T) {
	w := newWorld(t)
	w.enroll("ann")
	stop := w.start(toRegistered...)
	w.edit("ann")
	w.awaitCount(1, "synchint.parcels WHERE feed = 'closed' AND sequence IS NOT NULL")
	stop()
	w.exec(`UPDATE synchint.attempt_spans SET state = 'prepared'`)

	w.start("prepare", "dispatch", "receipts")
	w.await("ann accepted 1")
	assert.Equal(t, []int{1}, w.sentTo("ann"))
}

func TestQueuedWorkIsNotMistakenForLost(t *testing.T) {
	w := newWorld(t)
	w.enroll("ann")
	w.start(toPrepared...)
	w.edit("ann")
	w.awaitCount(1, "synchint.parcels WHERE feed = 'prepared' AND sequence IS NOT NULL")
	w.exec(`UPDATE synchint.parcels SET created_at = now() - interval '15 seconds', published_at = now() - interval '15 seconds'`)
	w.start("sweeper")
	w.awaitSweep()
	w.awaitSweep()
	assert.Equal(t, []string{"0"}, w.texts("drives", "synchint.parcels"))
}

// awaitSweep leaves the sweeper an empty claim, and waits until it has taken it.
func (db *database) awaitSweep() {
	db.t.Helper()
	db.exec(`INSERT INTO synchint.claims VALUES (gen_random_uuid(), now(), '{}', '{}')`)
	db.awaitCount(0, "synchint.claims WHERE stale_at <= now()")
}
