package store_test

import (
	"errors"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/internal/store"
	"github.com/synchint/synchint/pipeline"
	"github.com/synchint/synchint/providers"
)

// The stages that run while forget's transaction is open still see the device.

func TestBatchOpenedDuringForgetClosesIntoNothing(t *testing.T) {
	f := newFixture(t)
	f.enroll("ann")
	forgetting := f.begin(`SELECT synchint.forget('acme', 'ann')`)
	f.edit("ann")
	require.NoError(t, forgetting.Commit(f.ctx))
	require.Equal(t, 1, f.count("batch_topics"))

	assert.Empty(t, f.closeDue().Refs)
	assert.Zero(t, f.count("batch_topics")+f.count("attempt_records"))
}

func TestAttemptRegisteredDuringForgetIsErasedByItsLiveCheck(t *testing.T) {
	f := newFixture(t)
	f.enroll("ann")
	forgetting := f.begin(`SELECT synchint.forget('acme', 'ann')`)
	ref := f.register("ann")
	require.NoError(t, forgetting.Commit(f.ctx))

	require.Equal(t, store.ReasonForgotten, f.waiting(false, ref)[0].Denial)
	f.deny(store.ReasonForgotten, ref)
	assert.Zero(t, f.count("attempt_records"))
}

func TestForgetTakesItsAttemptsOutOfSpansAtEveryStep(t *testing.T) {
	f := newFixture(t)
	forget := func(recipient string) { require.NoError(t, f.call.Forget(f.ctx, tenant, recipient)) }
	refs := f.registerCrowd(6)
	forget("user1")
	submission := f.prepare(refs...)
	submission.Rows = []uuid.UUID{uuid.MustParse(f.texts("id", "parcels")[0])}
	forget("user2")
	claimed := f.claim(submission)
	require.Len(t, claimed, 4, "one that was forgotten after its check is not submitted")
	assert.Zero(t, f.count("parcels"))

	forget("user3")
	require.NoError(t, f.Settle(f.ctx, outcomesOf(submission, claimed, providers.Outcome{Class: providers.Accepted, Ticket: "t"})))
	forget("user4")
	assert.Equal(t, []string{"user0 accepted", "user5 accepted"}, f.texts("recipient, state", "attempts"))
	assert.Equal(t, 2, f.count("attempt_spans"), "no ticket of the others is kept")
}

func TestSettlingHoldsNoDeviceWhileItWaitsForForget(t *testing.T) {
	f := newFixture(t)
	dead, lost := f.firstTry("ann"), f.firstTry("bob")
	dead.Outcome, lost.Outcome = tokenDead, uncertain
	product := f.begin(`DELETE FROM synchint.attempt_records WHERE id = '` + lost.Attempt.String() + `'`)
	settled := inBackground(func() error { return f.Settle(f.ctx, []pipeline.Outcome{dead, lost}) })
	f.awaitBlocked(1)
	_, err := product.Exec(f.ctx, `SELECT FROM synchint.devices FOR UPDATE NOWAIT`)
	require.NoError(t, err)
	require.NoError(t, errors.Join(product.Commit(f.ctx), <-settled))
}

func TestAnAttemptWhoseRecordIsGoneKeepsNoParcelWaiting(t *testing.T) {
	f := newFixture(t)
	refs := f.registerCrowd(2)
	f.exec(`DELETE FROM synchint.attempt_records WHERE id = $1`, refs[0].Attempt) // as forget does to one that closed while it ran
	submission := f.prepare(refs...)
	submission.Rows = []uuid.UUID{uuid.MustParse(f.texts("id", "parcels")[0])}
	require.Len(t, f.claim(submission), 1)
	assert.Zero(t, f.count("parcels"))
}

func TestAnIntentThatForgetHasAlteredIsStillKnownWhenRepeated(t *testing.T) {
	f := newFixture(t)
	f.enroll("ann", "bob")
	f.notify(intent("日本", 1, "ann", "bob"))
	require.NoError(t, f.begin(`SET LOCAL client_encoding = LATIN1`, `SELECT synchint.forget('acme', 'bob')`).Commit(f.ctx))
	f.change()
	require.True(t, f.wakes())
	f.change(intent("日本", 1, "ann", "bob"))
	assert.Zero(t, f.count("batch_topics"))
}

func TestAForgottenTenantStartsItsRevisionsAgain(t *testing.T) {
	f := newFixture(t)
	other := intent("doc", 1, "ann")
	other.Tenant = "other"
	f.change(other, intent("doc", 1, "ann"))
	require.NoError(t, f.call.ForgetTenant(f.ctx, tenant))
	require.Equal(t, 1, f.count("intent_keys"), "the other tenant's stays")

	f.enroll("ann")
	f.change(intent("doc", 1, "ann"))
	assert.Len(t, f.closeDue().Refs, 1)
}
