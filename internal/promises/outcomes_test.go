package promises

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/providers"
)

// P10: the record is repaired, and the push is not sent again.

func TestOutcomeIsStoredWhileNATSIsDown(t *testing.T) {
	w := newWorld(t)
	w.enroll("ann")
	inFlight := w.holdAcceptances()
	w.start()
	w.edit("ann")
	inFlight.await(1)

	w.server.Stop()
	inFlight.open()
	w.await("ann accepted 1")
	assert.Equal(t, []int{1}, w.sentTo("ann"))
}

func TestStoringAnOutcomeIsRetried(t *testing.T) {
	w := newWorld(t)
	w.enroll("ann")
	w.failAcceptances()
	w.start()
	w.edit("ann")
	w.awaitCount(1, "failures WHERE last_value >= 2")
	require.Equal(t, []string{"ann submitted 1"}, w.attempts())

	w.exec(`DELETE FROM broken`)
	w.await("ann accepted 1")
	assert.Equal(t, []int{1}, w.sentTo("ann"))
}

func TestDispatchTakesNoNewWorkWhileItHoldsTooManyOutcomes(t *testing.T) {
	w := newWorld(t)
	const held, concurrency = 2000, 100
	recipients := crowd("user", held+4*concurrency)
	w.enroll(recipients...)
	w.changeSlot("ios", func(slot *synchint.Slot) { slot.Concurrency = concurrency })
	w.failAcceptances()
	w.start("sweeper") // makes the stream, so that the relay has set its limits before they are changed
	w.start()
	config := w.stream().CachedInfo().Config // the stream takes everything but outcomes
	config.Subjects = []string{"synchint.work.intents", "synchint.work.closed", "synchint.work.prepared.*"}
	_, err := w.jetStream().UpdateStream(w.ctx, config)
	require.NoError(t, err)

	w.edit(recipients...)
	w.until("dispatch is full", func() bool { return w.submissions() > held })
	w.awaitSweep()
	w.awaitSweep()
	require.LessOrEqual(t, w.submissions(), held+3*concurrency, "those in flight, and what each of two workers had begun")

	w.exec(`DELETE FROM broken`)
	w.awaitCount(len(recipients), "synchint.attempts WHERE state = 'accepted'")
	assert.Equal(t, len(recipients), w.submissions())
}

func TestASlowSendDoesNotHoldBackTheOutcomesOfItsFlight(t *testing.T) {
	w := newWorld(t)
	w.enroll("ann", "bob", "slow")
	straggler := w.newGate()
	w.intercept(func(ctx context.Context, pushes []providers.Push, send sendFunc) []providers.Outcome {
		outcomes := send(ctx, pushes)
		if pushes[0].Token.Reveal() == w.tokenOf("slow") {
			straggler.pass()
		}
		return outcomes
	})
	w.start()
	w.edit("ann", "bob", "slow")
	w.await("ann accepted 1", "bob accepted 1", "slow submitted 1")
	straggler.open()
	w.await("ann accepted 1", "bob accepted 1", "slow accepted 1")
}

// quarantineAnAcceptedPush leaves ann's outcome in the stream, unread.
func (w *world) quarantineAnAcceptedPush() {
	w.enroll("ann")
	defer w.start(append(toSubmitted, "sweeper")...)()
	w.edit("ann")
	w.until("the push is sent", func() bool { return w.submissions() == 1 })
	w.outliveSubmissions()
	w.await("ann quarantined 1 no_outcome")
}

func TestLateOutcomeSettlesItsQuarantinedTry(t *testing.T) {
	w := newWorld(t)
	w.quarantineAnAcceptedPush()
	w.start()
	w.await("ann accepted 1")
	assert.Equal(t, []int{1}, w.sentTo("ann"))
}

func TestOutcomeLostForGoodLeavesQuarantine(t *testing.T) {
	w := newWorld(t)
	w.quarantineAnAcceptedPush()
	w.deleteStream()
	w.start()
	w.awaitSweep()
	w.drain()
	assert.Equal(t, []string{"ann quarantined 1 no_outcome"}, w.attempts())
	assert.Equal(t, []int{1}, w.sentTo("ann"))
}
