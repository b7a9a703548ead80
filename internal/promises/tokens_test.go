package promises

import (
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/providers/apns"
	"github.com/synchint/synchint/providers/fake"
)

// P9: only proof kills a token.

func (db *database) withTokens() []string {
	db.t.Helper()
	return db.texts("recipient", "synchint.devices WHERE sealed_token IS NOT NULL")
}

func TestDeadTokenIsRetiredAloneUntilItIsEnrolledAgain(t *testing.T) {
	w := newWorld(t)
	slots := []string{"ios", "android", "expo"}
	w.addSlot("android")
	w.addSlot("expo")
	for _, slot := range slots {
		w.enrollIn(slot, slot)
		w.script(slot, fake.DeadToken)
	}
	w.enroll("refused")
	w.script("refused", fake.Rejected)
	w.start()
	w.edit(append(slots, "refused")...)
	w.await("ios rejected 1 Unregistered", "android rejected 1 UNREGISTERED", "expo rejected 1 DeviceNotRegistered",
		"refused failed 1 PayloadTooLarge")
	assert.Equal(t, []string{"refused"}, w.withTokens())

	require.NoError(t, w.devices().Enroll(w.ctx, w.enrolled[phoneOf("ios")]))
	w.edit(slots...)
	w.awaitCount(1, "synchint.attempts WHERE state = 'accepted'")
	w.drain()
	assert.Equal(t, []int{2, 1, 1}, w.sentTo(slots...))
}

func TestDeadTokenSparesOneEnrolledSince(t *testing.T) {
	w := newWorld(t)
	w.enroll("ann")
	answer := w.newGate()
	w.script("ann", fake.DeadToken.HeldUntil(answer.opened))
	w.start()
	w.edit("ann")
	w.until("the push is in flight", func() bool { return w.submissions() == 1 })

	w.enroll("ann")
	answer.open()
	w.await("ann rejected 1 Unregistered")
	w.edit("ann")
	w.await("ann rejected 1 Unregistered", "ann accepted 1")
	assert.Equal(t, []int{1}, w.sentTo("ann"))
}

func TestWrongEnvironmentPausesDevicesUntilTheSlotIsCorrected(t *testing.T) {
	w := newWorld(t)
	recipients := crowd("user", 8)
	w.enroll(recipients...)
	correct := w.config.Slots["ios"]
	w.changeSlot("ios", func(slot *synchint.Slot) { slot.Provider = w.apnsIn(apns.Sandbox) })
	end := w.answerAll(fake.Error(http.StatusBadRequest, "BadDeviceToken"))
	stop := w.start()
	w.edit(recipients...)
	history := each(recipients, "failed 1 BadDeviceToken")
	w.await(history...)
	w.edit(recipients...)
	history = append(history, each(recipients, "denied 0 paused")...)
	w.await(history...)
	require.Equal(t, recipients, w.withTokens())
	stop()

	end()
	w.config.Slots["ios"] = correct
	w.start()
	w.edit(recipients...)
	w.await(append(history, each(recipients, "accepted 1")...)...)
	assert.Equal(t, slices.Repeat([]int{2}, len(recipients)), w.sentTo(recipients...))
}

func TestWrongCredentialsOpenTheBreakerAndTouchNoDevice(t *testing.T) {
	w := newWorld(t)
	recipients := crowd("user", 8)
	w.enroll(recipients...)
	w.changeSlot("ios", func(slot *synchint.Slot) { slot.Concurrency = 1 })
	w.latchBreakers()
	w.answerAll(fake.BadCredentials)
	w.start()
	w.edit(recipients...)
	w.awaitCount(5, "synchint.attempts WHERE state = 'failed'")
	w.awaitCount(3, "synchint.attempts WHERE reason = 'slot_down'")
	assert.Equal(t, 5, w.submissions())
	assert.Equal(t, len(recipients), w.count("synchint.devices WHERE state = 'active' AND paused_identity IS NULL"))
}

func TestExpoReceiptsOutliveARestart(t *testing.T) {
	w := newWorld(t)
	w.addSlot("expo")
	all := []string{"dead", "fine", "pending", "renewed"}
	w.enrollIn("expo", all...)
	w.expo.SetReceipt(w.tokenOf("dead"), "DeviceNotRegistered")
	w.expo.SetReceipt(w.tokenOf("renewed"), "DeviceNotRegistered")
	w.expo.SetReceipt(w.tokenOf("pending"), fake.ReceiptPending)
	stop := w.start()
	w.edit(all...)
	w.await(each(all, "accepted 1")...)
	stop()

	w.enrollIn("expo", "renewed")
	w.exec(`UPDATE synchint.attempt_spans SET poll_at = now() WHERE poll_at IS NOT NULL`)
	w.start()
	w.await("dead rejected 1 DeviceNotRegistered", "fine accepted 1", "pending accepted 1", "renewed rejected 1 DeviceNotRegistered")
	assert.Equal(t, []string{"fine", "pending", "renewed"}, w.withTokens())
	assert.Equal(t, 1, w.count("synchint.attempt_spans WHERE poll_at IS NOT NULL"))
	assert.Equal(t, len(all), w.submissions())
}

func TestOneForeignExpoTokenDoesNotBlockTheOther99(t *testing.T) {
	w := newWorld(t)
	w.config.Delivery.MaxTries = 1
	w.addSlot("expo")
	recipients := crowd("user", 100)
	w.enrollIn("expo", recipients...)
	w.expo.SetProject(w.tokenOf(recipients[42]), "@someone/else")
	w.start()
	w.edit(recipients...)
	w.awaitRetries(each(recipients, "accepted 2")...)
	require.Equal(t, slices.Repeat([]int{2}, len(recipients)), w.sentTo(recipients...), "refused together, then accepted")

	w.edit(recipients...) // the projects are remembered
	w.awaitCount(len(recipients), "synchint.attempts WHERE batch_revision = 2 AND state = 'accepted' AND tries = 1")
}
