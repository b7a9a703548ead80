package promises

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/providers"
	"github.com/synchint/synchint/providers/fake"
)

// latchBreakers makes a breaker that opens stay open until halfOpenBreakers, however slow the machine.
func (db *database) latchBreakers() {
	db.exec(`CREATE FUNCTION latch() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.open_until := now() + '50 minutes'; RETURN NEW; END $$;
		CREATE TRIGGER latch BEFORE INSERT OR UPDATE ON synchint.breakers FOR EACH ROW WHEN (NEW.open_until > now()) EXECUTE FUNCTION latch()`)
}

func (db *database) halfOpenBreakers() { db.exec(`UPDATE synchint.breakers SET open_until = now()`) }

func TestScatteredFailuresNeverOpenTheBreaker(t *testing.T) {
	w := newWorld(t)
	w.enroll("ann")
	w.latchBreakers()
	w.start()
	for round := range 6 {
		w.script("ann", fake.Unavailable)
		w.edit("ann")
		w.awaitCount(round+1, "synchint.attempts WHERE state = 'quarantined'")
		require.Zero(t, w.count("synchint.breakers"))
		w.edit("ann")
		w.awaitCount(round+1, "synchint.attempts WHERE state = 'accepted'")
	}
}

func TestProviderOutageKeepsNewWorkInOpenBatches(t *testing.T) {
	w := newWorld(t)
	w.addSlot("android")
	first, later := crowd("first", 5), crowd("later", 20)
	w.enroll(slices.Concat(first, later)...)
	w.enrollIn("android", "droid")
	w.latchBreakers()
	w.start("relay", "coalesce", "prepare", "sweeper") // the closer learns of the outage from Postgres
	w.start(fromPrepared...)
	endOutage := w.answerAll(fake.Unavailable)
	w.edit(first...)
	w.awaitCount(len(first), "synchint.attempts WHERE state = 'quarantined'")
	w.awaitCount(1, "synchint.breakers")

	w.edit(append(later, "droid")...)
	w.awaitCount(1, "synchint.attempts WHERE state = 'accepted' AND recipient = 'droid'")
	w.awaitSweep()
	require.Equal(t, len(later), w.count("synchint.batch_topics"))

	w.halfOpenBreakers()
	w.awaitCount(len(first)+1, "synchint.attempts WHERE state = 'quarantined'")
	w.awaitSweep()
	require.Equal(t, len(later)-1, w.count("synchint.batch_topics"), "one batch was closed as the probe")

	endOutage()
	w.halfOpenBreakers()
	w.awaitCount(len(later)-1, "synchint.attempts WHERE state = 'accepted' AND slot = 'ios'")
	assert.Zero(t, w.count("synchint.breakers"))
	assert.Equal(t, slices.Repeat([]int{1}, len(later)), w.sentTo(later...))
}

func TestBreakerClosesByItself(t *testing.T) {
	w := newWorld(t)
	recipients := crowd("user", 15)
	w.enroll(recipients...)
	w.changeSlot("ios", func(slot *synchint.Slot) { slot.Concurrency = 1 })
	w.start()
	endOutage := w.answerAll(fake.Unavailable)
	w.edit(recipients...)
	w.awaitCount(1, "synchint.breakers")
	endOutage()

	w.awaitCount(len(recipients), "synchint.attempts WHERE state IN ('accepted', 'quarantined')")
	assert.Positive(t, w.count("synchint.attempts WHERE state = 'accepted'"))
	assert.Equal(t, len(recipients), w.submissions())
}

func TestPushesThatNeverLeftDoNotHideAnOutage(t *testing.T) {
	w := newWorld(t)
	recipients := crowd("user", 12)
	w.enroll(recipients...)
	w.changeSlot("ios", func(slot *synchint.Slot) { slot.Concurrency = 1 })
	var calls atomic.Int64
	w.intercept(func(ctx context.Context, pushes []providers.Push, send sendFunc) []providers.Outcome {
		if calls.Add(1)%2 == 0 {
			return []providers.Outcome{{Class: providers.RefusedFinal, Reason: providers.ReasonInvalidToken}}
		}
		return send(ctx, pushes)
	})
	w.latchBreakers()
	w.start()
	w.answerAll(fake.Unavailable)
	w.edit(recipients...)
	w.awaitCount(1, "synchint.breakers")
	assert.Equal(t, 5, w.submissions())
}

func TestReplicasShareOneBreakerAndOneProbe(t *testing.T) {
	w := newWorld(t)
	recipients := crowd("user", 6)
	w.enroll(recipients...)
	probe := w.holdAcceptances()
	w.start(toPrepared...)
	for i := 2; i <= len(recipients); i += 2 { // several parcels, so that both replicas get some
		w.edit(recipients[i-2 : i]...)
		w.await(each(recipients[:i], "prepared 0")...)
	}
	w.exec(`INSERT INTO synchint.breakers (name, trips, reason, open_until, expires_at)
		VALUES ('ios', 1, 'a third replica saw it fail', now(), now() + interval '1 hour')`)

	w.start(fromPrepared...)
	w.start(fromPrepared...)
	probe.await(1)
	w.awaitCount(len(recipients)-1, "synchint.attempts WHERE reason = 'slot_down' AND tries = 0")
	require.Equal(t, 1, w.submissions())

	probe.open()
	w.start("sweeper")
	w.awaitRetries(each(recipients, "accepted 1")...)
}

func TestOneFailureDoesNotReopenABreakerThatAnotherReplicaClosed(t *testing.T) {
	w := newWorld(t)
	recipients := crowd("user", 5)
	w.enroll(recipients...)
	w.latchBreakers()
	w.start()
	w.answerAll(fake.Unavailable)
	w.edit(recipients...)
	w.awaitCount(len(recipients), "synchint.attempts WHERE state = 'quarantined'")
	w.awaitCount(1, "synchint.breakers WHERE opened_at < now() - interval '1 second'") // past this replica's own hold

	w.exec(`DELETE FROM synchint.breakers`)
	w.edit(recipients[0])
	w.awaitCount(len(recipients)+1, "synchint.attempts WHERE state = 'quarantined'")
	assert.Zero(t, w.count("synchint.breakers"))
}
