package store_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/synchint/synchint/internal/store"
	"github.com/synchint/synchint/pipeline"
)

const closedTopics = "attempts a, unnest(a.topics, a.revisions) t(topic, revision)"

func TestBatchKeepsEveryTopicAtItsHighestRevision(t *testing.T) {
	f := newFixture(t)
	f.enroll("ann")
	f.change(intent("a", 5, "ann"), intent("b", 1, "ann"), intent("a", 4, "ann"))
	f.change(intent("a", 3, "ann"), intent("b", 2, "ann"))
	require.Len(t, f.closeDue().Refs, 1)
	assert.Equal(t, []string{"1 a 5", "1 b 2"}, f.texts("batch_revision, topic, revision", closedTopics))
	assert.Zero(t, f.count("batch_topics"))
}

func TestLowerRevisionIsNoReasonToDrop(t *testing.T) {
	f := newFixture(t)
	f.revision = 9
	f.settle(f.firstTry("ann"), accepted)
	f.change(intent("doc", 2, "ann"))
	assert.Len(t, f.closeDue().Refs, 1)
}

func TestRepeatedIntentOpensNoBatch(t *testing.T) {
	f := newFixture(t)
	f.enroll("ann", "bob")
	f.notify(intent("doc", 1, "ann", "bob"))
	parcels := f.relay()
	f.coalesce(parcels...)
	require.Len(t, f.closeDue().Refs, 2)

	f.coalesce(parcels...)
	f.change(intent("doc", 1, "bob", "ann", "bob"))
	assert.Zero(t, f.count("batch_topics"))
	f.change(intent("doc", 1, "ann"))
	assert.Equal(t, 1, f.count("batch_topics"), "other recipients make another intent")
}

func TestWindowRunsFromTheFirstChange(t *testing.T) {
	f := newFixture(t)
	f.slot.Pace.Window = new(time.Hour)
	f.enroll("ann")
	f.edit("ann")
	f.elapse(50 * time.Minute)
	f.change(intent("doc", 7, "ann"), intent("other", 1, "ann"))
	require.Empty(t, f.closeDue().Refs)
	f.elapse(10 * time.Minute)
	require.Len(t, f.closeDue().Refs, 1)
	assert.Equal(t, []string{"doc 7", "other 1"}, f.texts("topic, revision", closedTopics))
}

// wakes closes what is due and, if that makes an attempt, has it accepted.
func (f *fixture) wakes() bool {
	f.t.Helper()
	refs := f.closeDue().Refs
	for _, ref := range refs {
		f.settle(f.submit(ref), accepted)
	}
	return len(refs) > 0
}

func TestDefaultPaceOfAnAppleDevice(t *testing.T) {
	f := newFixture(t)
	f.slot.Pace = pipeline.Pace{Window: f.slot.Pace.Window}
	f.enroll("ann")
	var minutes []int
	for minute := 0; minute < 44; minute += 2 {
		if f.edit("ann"); f.wakes() {
			minutes = append(minutes, minute)
		}
		f.elapse(2 * time.Minute)
	}
	assert.Equal(t, []int{0, 2, 4, 20, 40}, minutes, "a burst of 3, then one per 20 minutes")
	assert.Equal(t, []string{"budget"}, f.texts("held_for", "batch_topics"), "the last change waits")
}

func TestMinGapRunsFromTheSubmission(t *testing.T) {
	f := newFixture(t)
	f.slot.Pace.MinGap = new(time.Hour)
	f.settle(f.firstTry("ann"), accepted)
	f.elapse(50 * time.Minute)
	f.edit("ann")
	require.False(t, f.wakes())
	f.elapse(10 * time.Minute)
	assert.True(t, f.wakes())
}

func TestAttemptNeverSubmittedCostsNoBudget(t *testing.T) {
	f := newFixture(t)
	f.slot.Pace.Burst, f.slot.Pace.Refill = new(2), new(time.Hour)
	f.settle(f.firstTry("ann"), accepted)
	for range 3 {
		f.deny("muted", f.register("ann"))
	}
	f.edit("ann")
	require.True(t, f.wakes(), "the second of the burst")
	f.edit("ann")
	assert.False(t, f.wakes(), "and the first was not refunded with the denials")
}

func TestDeviceHasAtMostOneUnsentAttempt(t *testing.T) {
	f := newFixture(t)
	f.enroll("ann")
	ref := f.register("ann")
	staysOpen := func() {
		t.Helper()
		f.edit("ann")
		f.elapse(time.Minute)
		require.Empty(t, f.closeDue().Refs, f.state(ref))
		require.Equal(t, []string{"previous_attempt"}, f.texts("held_for", "batch_topics"))
	}
	staysOpen()
	f.prepare(ref)
	staysOpen()
	try := f.submit(ref)
	staysOpen()
	f.settle(try, refused)
	staysOpen()

	f.settle(f.submit(f.endBackoffs()[0]), uncertain)
	f.elapse(time.Minute)
	require.Len(t, f.closeDue().Refs, 1, "quarantine holds back no new change")
	assert.Equal(t, []string{"1 1", "2 5"}, f.texts("batch_revision, revision", closedTopics))
}

func TestChangeThatCommitsWhileABatchClosesGoesIntoTheNext(t *testing.T) {
	f := newFixture(t)
	f.enroll("ann")
	f.change(intent("a", 1, "ann"), intent("b", 1, "ann"))
	f.notify(intent("b", 2, "ann"), intent("c", 1, "ann"))
	parcel := f.relay()[0]

	// Coalesce stops with b extended and c added, before its commit.
	f.exec(`CREATE FUNCTION pause() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock(7); RETURN NULL; END';
		CREATE TRIGGER pause AFTER INSERT ON synchint.batch_topics FOR EACH ROW EXECUTE FUNCTION pause()`)
	gate := f.begin(`SELECT pg_advisory_xact_lock(7)`)
	coalesced := inBackground(func() error {
		_, err := f.Coalesce(f.ctx, []uuid.UUID{parcel.ID}, []store.Slot{f.slot})
		return err
	})
	f.awaitBlocked(1)
	closed := inBackground(func() error { _, err := f.Close(f.ctx, f.closing()); return err })
	select {
	case err := <-closed:
		require.NoError(t, err)
	case <-time.After(patience):
		require.Fail(t, "the closer waited for coalesce")
	}
	require.NoError(t, gate.Commit(f.ctx))
	require.NoError(t, <-coalesced)

	f.settle(f.submit(f.appended().Refs[0]), accepted)
	require.True(t, f.wakes())
	assert.Equal(t, []string{"1 a 1", "2 b 2", "2 c 1"}, f.texts("batch_revision, topic, revision", closedTopics))
}

func TestRacingCoalescersAndClosersLoseNoChange(t *testing.T) {
	f := newFixture(t)
	recipients, random := crowd(12), rand.New(rand.NewPCG(1, 2))
	f.enroll(recipients...)
	highest, parcels := map[string]uint64{}, make(chan uuid.UUID, 80)
	for revision := range uint64(cap(parcels)) {
		from := random.IntN(len(recipients))
		change := intent(fmt.Sprint("topic", random.IntN(20)), revision, recipients[from:]...)
		for _, recipient := range change.Recipients {
			highest[recipient+" "+change.Topic] = revision
		}
		f.notify(change)
		parcels <- f.relay()[0].ID
	}
	close(parcels)
	closeAll := func() error {
		if _, err := f.pool.Exec(f.ctx, `UPDATE synchint.attempt_spans SET state = 'accepted' WHERE last_id IN (
			SELECT last_id FROM synchint.attempt_spans WHERE state = 'registered' FOR UPDATE SKIP LOCKED)`); err != nil {
			return err
		}
		_, err := f.Close(f.ctx, f.closing())
		return err
	}
	var workers errgroup.Group
	for range 4 {
		workers.Go(func() (err error) {
			for id := range parcels {
				if _, err = f.Coalesce(f.ctx, []uuid.UUID{id}, []store.Slot{f.slot}); err == nil {
					err = closeAll()
				}
				if err != nil {
					break
				}
			}
			return err
		})
	}
	require.NoError(t, workers.Wait())
	f.elapse(time.Minute)
	require.NoError(t, closeAll())

	var want []string
	for key, revision := range highest {
		want = append(want, fmt.Sprint(key, " ", revision))
	}
	assert.ElementsMatch(t, want, f.texts("recipient, topic, max(revision)", closedTopics+" GROUP BY recipient, topic"))
	assert.Zero(t, f.count("attempts GROUP BY recipient HAVING max(batch_revision) <> count(*)"), "batch revisions have no gap")
}

func TestBatchIsDroppedOnlyWhenEveryTopicIsConfirmed(t *testing.T) {
	f := newFixture(t)
	f.enroll("all", "early", "behind", "partly")
	synced := func(recipient, topic string, revision uint64) {
		require.NoError(t, f.call.Synced(f.ctx, phoneOf(recipient), topic, revision))
	}
	synced("early", "a", 5)
	synced("early", "b", 9)
	f.change(intent("a", 5, "all", "early", "behind", "partly"), intent("b", 5, "all", "early", "behind", "partly"))
	synced("all", "a", 5)
	synced("all", "b", 5)
	synced("all", "b", 1)
	synced("behind", "a", 4)
	synced("behind", "b", 5)
	synced("partly", "a", 5)

	f.closeDue()
	assert.Equal(t, []string{"behind a", "partly b"}, f.texts("recipient, topic", closedTopics))
	assert.Zero(t, f.count("batch_topics"))
}

func TestBatchRevisionsSurviveRemovingTheDevice(t *testing.T) {
	f := newFixture(t)
	f.settle(f.firstTry("ann"), accepted)
	require.NoError(t, f.call.RemoveDevice(f.ctx, phoneOf("ann")))
	f.firstTry("ann")
	assert.Equal(t, []string{"1", "2"}, f.texts("batch_revision", "attempts"))
}

func TestOpenBatchFollowsItsDeviceToAnotherSlot(t *testing.T) {
	f := newFixture(t)
	f.enroll("ann")
	f.edit("ann")
	f.enrollIn("new", phoneOf("ann"))
	require.Empty(t, f.closeDue().Refs)
	f.slot.Name = "new"
	assert.Len(t, f.closeDue().Refs, 1)
}

func TestNewChangeIsNotHeldBackByTheSlotThatItsDeviceLeft(t *testing.T) {
	f := newFixture(t)
	f.enroll("ann")
	f.change(intent("doc", 5, "ann"))
	f.slot.Name = "new" // the old slot is down or gone, so its closer never runs
	f.enroll("ann")
	f.change(intent("doc", 4, "ann"))
	require.Len(t, f.closeDue().Refs, 1)
	assert.Equal(t, []string{"new 5"}, f.texts("slot, revision", closedTopics))
}
