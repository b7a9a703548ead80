package store_test

import (
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/internal/store"
	"github.com/synchint/synchint/pipeline"
	"github.com/synchint/synchint/providers"
)

func TestEachOutcomeHasItsState(t *testing.T) {
	f := newFixture(t)
	for want, answer := range map[string]providers.Outcome{
		"accepted 1":         accepted,
		"rejected 1 gone":    tokenDead,
		"refused 1 busy":     refused,
		"quarantined 1 lost": uncertain,
		"failed 1 bad":       {Class: providers.RefusedFinal, Reason: "bad"},
		"expired 1 later":    {Class: providers.Refused, Reason: "later", RetryAfter: 2 * time.Hour},
		"quarantined 1":      {Class: 99},
	} {
		try := f.firstTry(want)
		f.settle(try, answer)
		assert.Equal(t, want, f.state(try.Ref))
	}
	assert.Equal(t, []string{"rejected 1 gone"}, f.texts("recipient", "devices WHERE sealed_token IS NULL"))
}

func TestNothingOfAnEarlierTrySpeaksForALaterOne(t *testing.T) {
	f := newFixture(t)
	f.enroll("ann")
	first := f.register("ann")
	stale := f.prepare(first)
	f.claim(stale)
	refusal := pipeline.Outcome{Ref: first, Claim: stale.Claim}
	f.settle(refusal, refused)
	second := f.endBackoffs()[0]
	require.Equal(t, pipeline.Ref{Attempt: first.Attempt, Try: 2, Slot: first.Slot}, second)

	replay := func(want string) {
		t.Helper()
		assert.Empty(t, f.waiting(false, first))
		_, err := f.Prepare(f.ctx, stale.Checked, nil)
		require.NoError(t, err)
		assert.Empty(t, f.claim(stale))
		f.deny("muted", first)
		f.settle(refusal, refused)
		assert.Equal(t, want, f.state(first))
	}
	replay("registered 1 busy")
	f.prepare(second)
	replay("prepared 1")
	try := f.submit(second)
	replay("submitted 2")

	f.settle(pipeline.Outcome{Ref: first, Claim: try.Claim}, refused)
	f.settle(pipeline.Outcome{Ref: second, Claim: stale.Claim}, refused)
	assert.Equal(t, "submitted 2", f.state(first), "an outcome must name both the try and its claim")
}

func TestOnlyTheClaimThatSubmittedMaySend(t *testing.T) {
	f := newFixture(t)
	f.enroll("ann", "bob")
	f.edit("ann", "bob")
	ours := f.prepare(f.closeDue().Refs...)
	theirs := store.Submission{Checked: store.Checked{Allowed: ours.Allowed[:1]}, Claim: uuid.New(), StaleAfter: time.Minute}
	require.Len(t, f.claim(theirs), 1)

	assert.Equal(t, ours.Allowed[1:], f.claim(ours))
	assert.Equal(t, ours.Allowed[1:], f.claim(ours), "the write can be repeated after a COMMIT of unknown result")
	assert.Equal(t, []string{"submitted 1", "submitted 1"}, f.texts("state, tries", "attempts"))
}

func TestUnpreparedAttemptCannotBeSubmitted(t *testing.T) {
	f := newFixture(t)
	f.enroll("ann")
	ref := f.register("ann")
	assert.Empty(t, f.waiting(true, ref))
	assert.Empty(t, f.claim(store.Submission{Checked: store.Checked{Allowed: f.waiting(false, ref)}, Claim: uuid.New()}))
}

func TestUnchargedTryLeavesTheBudgetWhole(t *testing.T) {
	f := newFixture(t)
	try := f.firstTry("ann")
	f.settle(try, providers.Outcome{Class: providers.Refused, Uncharged: true})
	for range maxTries {
		f.settle(f.submit(f.endBackoffs()[0]), refused)
	}
	assert.Equal(t, "failed 4 busy", f.state(try.Ref))
	assert.Empty(t, f.endBackoffs())
}

func TestRetryWaitsForRetryAfter(t *testing.T) {
	f := newFixture(t)
	f.settle(f.firstTry("ann"), providers.Outcome{Class: providers.Refused, RetryAfter: 10 * time.Minute})
	ended, err := f.EndBackoffs(f.ctx, f.slot.Name, 10)
	require.NoError(t, err)
	assert.Zero(t, ended)
	assert.Equal(t, []string{"00:10:00"}, f.texts("retry_at - updated_at", "attempts"))
}

func TestDeferralSpendsNoTry(t *testing.T) {
	f := newFixture(t)
	f.enroll("ann")
	ref := f.register("ann")
	for range maxTries + 1 {
		submission := f.prepare(ref)
		submission.Defer(0, "slot_down")
		f.claim(submission)
		require.Equal(t, "prepared 0 slot_down", f.state(ref))
		require.Empty(t, f.waiting(true, ref), "a redelivery does not cut the wait short")
		require.Equal(t, []pipeline.Ref{ref}, f.endBackoffs())
	}
}

func TestSubmissionWithoutAnOutcomeIsQuarantinedOnceStale(t *testing.T) {
	f := newFixture(t)
	lost, answered, retried := f.firstTry("ann"), f.firstTry("bob"), f.firstTry("cat")
	f.settle(answered, accepted)
	f.settle(retried, refused)
	f.exec(`UPDATE synchint.claims SET stale_at = now()`)
	f.submit(f.endBackoffs()[0])

	claims, quarantined, err := f.QuarantineStale(f.ctx, 10)
	require.NoError(t, err)
	assert.Equal(t, []int{3, 1}, []int{claims, quarantined})
	assert.Equal(t, []string{"ann quarantined no_outcome", "bob accepted", "cat submitted"}, f.texts("recipient, state, reason", "attempts"))
	assert.Empty(t, f.endBackoffs())

	f.settle(lost, accepted)
	assert.Equal(t, "accepted 1", f.state(lost.Ref), "a late outcome settles it")
	assert.Zero(t, f.count("attempt_records WHERE quarantined_at IS NOT NULL"))
}

func TestExpiryIsFinalAndSparesWhatWasSubmitted(t *testing.T) {
	f := newFixture(t)
	f.enroll("registered", "prepared")
	f.register("registered")
	checked := f.prepare(f.register("prepared"))
	f.settle(f.firstTry("refused"), refused)
	f.firstTry("submitted")
	f.exec(`UPDATE synchint.attempt_spans SET deadline = now(), due_at = CASE WHEN due_at IS NOT NULL THEN now() END;
		UPDATE synchint.parcels SET deadline = now()`)
	assert.Empty(t, f.claim(checked), "the deadline passed after the check")

	_, err := f.Expire(f.ctx, 10)
	require.NoError(t, err)
	assert.Equal(t, []string{"prepared expired", "refused expired", "registered expired", "submitted submitted"},
		f.texts("recipient, state", "attempts"))
	assert.Zero(t, f.count("parcels")+f.count("batch_topics"))
	assert.Empty(t, f.endBackoffs())
}

func TestVerdictOnATokenSparesALaterEnrollment(t *testing.T) {
	f := newFixture(t)
	dead, paused := f.firstTry("ann"), f.firstTry("bob")
	f.enroll("ann", "bob")
	f.settle(dead, tokenDead)
	f.settle(paused, providers.Outcome{Class: providers.RefusedFinal, PauseTarget: true})
	assert.Equal(t, []string{"active", "active"}, f.texts("state, paused_identity", "devices"))
}

func TestReceiptKillsATokenButGrantsNoTry(t *testing.T) {
	f := newFixture(t)
	var receipts []store.Receipt
	for recipient, verdict := range map[string]providers.Outcome{"dead": tokenDead, "fine": accepted, "refused": refused, "renewed": tokenDead} {
		try := f.firstTry(recipient)
		f.settle(try, providers.Outcome{Class: providers.Accepted, Ticket: recipient})
		receipts = append(receipts, store.Receipt{Attempt: try.Attempt, Outcome: verdict})
	}
	f.enroll("renewed")
	for _, want := range []int{4, 0} {
		tickets, err := f.ClaimTickets(f.ctx, f.slot.Name, 10, time.Hour)
		require.NoError(t, err)
		require.Len(t, tickets, want)
	}
	require.NoError(t, f.SettleReceipts(f.ctx, receipts))
	assert.Equal(t, []string{"dead rejected", "fine accepted", "refused failed", "renewed rejected"}, f.texts("recipient, state", "attempts"))
	assert.Equal(t, []string{"dead"}, f.texts("recipient", "devices WHERE state = 'dead'"))
	assert.Empty(t, f.endBackoffs())
}

func TestTwoAttemptsOfAMovedDeviceReopenOneBatch(t *testing.T) {
	f := newFixture(t)
	older := f.firstTry("ann")
	f.settle(older, uncertain)
	newer := f.register("ann")
	f.settle(older, refused) // late, so the device now has two unsent attempts
	f.enrollIn("new", phoneOf("ann"))
	f.deny(store.ReasonSlotChanged, f.endBackoffs()[0], newer)
	assert.Equal(t, []string{"new doc 2"}, f.texts("slot, topic, revision", "batch_topics"))
}

func TestDeadlockIsRetried(t *testing.T) {
	f := newFixture(t)
	try := f.firstTry("ann")
	// Which of two deadlocked transactions dies is a matter of timing, so a trigger plays the verdict, once.
	f.exec(`CREATE SEQUENCE calls;
		CREATE FUNCTION lose() RETURNS trigger LANGUAGE plpgsql AS $$
		BEGIN IF nextval('calls') = 1 THEN RAISE deadlock_detected; END IF; RETURN NULL; END $$;
		CREATE TRIGGER lose AFTER UPDATE ON synchint.attempt_spans FOR EACH ROW EXECUTE FUNCTION lose()`)
	f.settle(try, tokenDead)
	assert.Equal(t, "rejected 1 gone", f.state(try.Ref))
}
