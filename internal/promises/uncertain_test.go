package promises

import (
	"context"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/providers"
	"github.com/synchint/synchint/providers/fake"
)

// P3: what is not known is quarantined, and only evidence gets it out.

// assertQuarantineHolds starts where ann's first attempt is about to be quarantined.
func (w *world) assertQuarantineHolds() {
	w.t.Helper()
	w.awaitCount(1, "synchint.attempts WHERE state = 'quarantined' AND reason <> ''")
	w.repeatEveryMessage()
	w.outliveSubmissions()
	w.drain()
	require.Equal(w.t, []int{1}, w.sentTo("ann"))

	w.edit("ann") // the token stays, and a new change is sent as usual
	w.awaitCount(1, "synchint.attempts WHERE state = 'accepted'")
	assert.Equal(w.t, []string{"1 quarantined 1", "2 accepted 1"}, w.texts("batch_revision, state, tries", "synchint.attempts"))
	assert.Equal(w.t, []int{2}, w.sentTo("ann"))
}

func TestUncertainAnswerIsQuarantined(t *testing.T) {
	t.Parallel()
	for _, slot := range []string{"ios", "android", "expo"} {
		t.Run(slot, func(t *testing.T) {
			w := newWorld(t)
			w.addSlot(slot)
			w.start()
			var recipients []string
			for _, reply := range []fake.Reply{fake.LostResponse, fake.Unavailable.WithRetryAfter("1"), fake.CutOff, fake.TCPReset} {
				recipient := reply.Name
				recipients = append(recipients, recipient)
				w.enrollIn(slot, recipient)
				w.script(recipient, reply)
				w.edit(recipient) // one at a time, or Expo would put them in one request
				w.awaitCount(len(recipients), "synchint.attempts WHERE state = 'quarantined'")
			}
			w.repeatEveryMessage()
			w.outliveSubmissions()
			w.drain()
			assert.Equal(t, len(recipients), w.submissions())

			w.edit(recipients...) // the tokens stay, and a new change is sent as usual
			w.awaitCount(len(recipients), "synchint.attempts WHERE state = 'accepted' AND batch_revision = 2")
			assert.Equal(t, len(recipients), w.count("synchint.attempts WHERE state = 'quarantined' AND tries = 1"))
			assert.Equal(t, 2*len(recipients), w.submissions())
		})
	}
}

func TestMisbehavingProviderIsQuarantined(t *testing.T) {
	t.Parallel()
	for name, misbehave := range map[string]func() []providers.Outcome{
		"panic":        func() []providers.Outcome { panic("boom") },
		"no outcome":   func() []providers.Outcome { return nil },
		"zero outcome": func() []providers.Outcome { return make([]providers.Outcome, 1) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.enroll("ann")
			w.intercept(func(ctx context.Context, pushes []providers.Push, send sendFunc) []providers.Outcome {
				if outcomes := send(ctx, pushes); w.submissions() > 1 {
					return outcomes
				}
				return misbehave()
			})
			w.start()
			w.edit("ann")
			w.assertQuarantineHolds()
		})
	}
}

func TestSilentProviderIsQuarantinedAfterTheSendTimeout(t *testing.T) {
	w := newWorld(t)
	w.config.Delivery.SendTimeout = 50 * time.Millisecond
	w.enroll("ann")
	w.intercept(func(ctx context.Context, pushes []providers.Push, send sendFunc) []providers.Outcome {
		send(w.ctx, pushes)
		<-ctx.Done()
		return make([]providers.Outcome, 1)
	})
	w.start()
	w.edit("ann")
	w.await("ann quarantined 1 unknown")
	assert.Equal(t, []int{1}, w.sentTo("ann"))
}

func TestSenderThatDiesAfterSubmittingLeavesQuarantine(t *testing.T) {
	w := newWorld(t)
	w.enroll("ann")
	healthy := w.config.Slots["ios"]
	dead := w.holdAcceptances()
	w.changeSlot("ios", func(slot *synchint.Slot) { slot.Concurrency = 1 })
	deadConn := connect(t, w.server)
	w.config.NATS = deadConn
	w.start("dispatch")
	w.config.NATS, w.config.Slots["ios"] = w.conn, healthy
	w.start("relay", "coalesce", "prepare")
	w.edit("ann")
	dead.await(1)
	deadConn.Close()

	w.start()
	w.outliveSubmissions()
	w.await("ann quarantined 1 no_outcome")
	w.assertQuarantineHolds()
}

func (w *world) reconcile(recipient string, try int, outcome providers.Class) (string, error) {
	id := uuid.MustParse(w.texts("id", "synchint.attempts WHERE recipient = $1", recipient)[0])
	return synchint.Reconcile(w.ctx, w.pool,
		synchint.Evidence{Tenant: tenant, Attempt: id, Try: try, Outcome: outcome, Text: "the provider's log", GivenBy: "ops"})
}

func TestOnlyEvidenceOfRefusalSendsOutOfQuarantine(t *testing.T) {
	w := newWorld(t)
	w.enroll("arrived", "missed")
	w.script("arrived", fake.Unavailable)
	w.script("missed", fake.Unavailable)
	w.start()
	w.edit("arrived", "missed")
	w.awaitCount(2, "synchint.attempts WHERE state = 'quarantined'")

	for recipient, outcome := range map[string]providers.Class{"arrived": providers.Accepted, "missed": providers.Refused} {
		state, err := w.reconcile(recipient, 1, outcome)
		require.NoError(t, err)
		assert.Equal(t, outcome.String(), state)
		_, err = w.reconcile(recipient, 1, providers.Refused)
		assert.ErrorIs(t, err, synchint.ErrConflict)
	}
	w.awaitRetries("arrived accepted 1 reconciled", "missed accepted 2")
	w.drain()
	assert.Equal(t, []int{1, 2}, w.sentTo("arrived", "missed"))
}

func TestRecoverStopsWhatARestoredDatabaseWouldSendAgain(t *testing.T) {
	w := newWorld(t)
	w.strandWork("unclosed", "registered", "prepared")
	recovered, err := synchint.Recover(w.ctx, w.pool)
	require.NoError(t, err)
	assert.Equal(t, 2, recovered)

	w.start()
	w.await("unclosed accepted 1", "registered quarantined 1 recovered", "prepared quarantined 1 recovered")
	w.drain()
	assert.Equal(t, []int{1, 0, 0}, w.sentTo("unclosed", "registered", "prepared"))
}
