package promises

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/synchint/synchint/providers"
	"github.com/synchint/synchint/providers/fake"
)

// P2: only recorded evidence of refusal allows another try.

func TestSubmissionIsCommittedBeforeTheProviderIsCalled(t *testing.T) {
	w := newWorld(t)
	w.enroll("ann")
	called := w.newGate()
	w.intercept(func(ctx context.Context, pushes []providers.Push, send sendFunc) []providers.Outcome {
		called.pass()
		return send(ctx, pushes)
	})
	release := w.holdSubmissions()
	w.start()
	w.edit("ann")
	w.awaitCount(1, blockedSessions)
	assert.Zero(t, called.arrived.Load())

	release()
	called.await(1)
	assert.Equal(t, []string{"ann submitted 1"}, w.attempts())
}

func (w *world) repeatEveryMessage() {
	for _, message := range w.messages() {
		w.publish(message.Subject, message.Data)
		w.publish(message.Subject, message.Data)
	}
}

func TestDuplicatedParcelsGrantNoSend(t *testing.T) {
	w := newWorld(t)
	recipients := crowd("user", 30)
	w.enroll(recipients...)
	w.start(append(toPrepared, "invalidate", "sweeper")...)
	w.edit(recipients...)
	w.await(each(recipients, "prepared 0")...)
	w.repeatEveryMessage()
	w.start(fromPrepared...)
	w.start(fromPrepared...)
	w.await(each(recipients, "accepted 1")...)

	w.repeatEveryMessage()
	w.drain()
	assert.Equal(t, each(recipients, "accepted 1"), w.attempts())
	assert.Equal(t, slices.Repeat([]int{1}, len(recipients)), w.sentTo(recipients...))
}

func TestFirstRefusalRedeliveredDuringTheSecondTryGrantsNoThird(t *testing.T) {
	w := newWorld(t)
	w.enroll("ann")
	w.script("ann", fake.Throttled)
	inFlight := w.holdAcceptances()
	w.start()
	w.edit("ann")
	w.awaitRetries("ann submitted 2")
	inFlight.await(1)

	w.repeatEveryMessage()
	w.drain()
	assert.Equal(t, []string{"ann submitted 2"}, w.attempts())
	inFlight.open()
	w.await("ann accepted 2")
	assert.Equal(t, []int{2}, w.sentTo("ann"))
}

func TestRepeatedNotifyGrantsNoSend(t *testing.T) {
	w := newWorld(t)
	w.enroll("ann", "bob")
	w.start()
	w.notify(intent("doc", 7, "ann", "bob"))
	w.await("ann accepted 1", "bob accepted 1")

	w.notify(intent("doc", 7, "ann", "bob"), intent("doc", 7, "bob", "ann", "ann"))
	w.notify(intent("doc", 7, slices.Repeat([]string{"bob", "ann"}, 500)...)) // long enough to be split
	w.exec(`SELECT synchint.notify('acme', 'doc', 7.00, '{bob,ann}')`)
	w.drain()
	assert.Equal(t, []string{"ann accepted 1", "bob accepted 1"}, w.attempts())
	assert.Equal(t, []int{1, 1}, w.sentTo("ann", "bob"))
}

func TestRefusalAllowsAnotherTryWithinTheBudgetAndTheDeadline(t *testing.T) {
	w := newWorld(t)
	w.config.Delivery.MaxTries = 3
	w.addSlot("android")
	w.enroll("once", "always")
	w.enrollIn("android", "too-late")
	w.script("once", fake.Throttled)
	w.script("always", fake.Throttled, fake.Throttled, fake.Throttled, fake.Throttled)
	w.script("too-late", throttledFor(2*time.Hour))
	w.start()
	w.edit("once", "always", "too-late")

	w.awaitRetries("once accepted 2", "always failed 3 TooManyRequests", "too-late expired 1 QUOTA_EXCEEDED")
	w.drain()
	assert.Equal(t, []int{2, 3, 1}, w.sentTo("once", "always", "too-late"))
	assert.Equal(t, 3, w.count("synchint.attempts WHERE batch_revision = 1"), "every try has the same key")
}
