package store_test

import (
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/internal/store"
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

func TestForgetErasesATicketAndSparesTheRestOfASpan(t *testing.T) {
	f := newFixture(t)
	f.settle(f.firstTry("ann"), providers.Outcome{Class: providers.Accepted, Ticket: "t"})
	refs := f.registerCrowd(3)
	require.NoError(t, f.call.Forget(f.ctx, tenant, "ann"))
	require.NoError(t, f.call.Forget(f.ctx, tenant, "user1"))
	assert.Zero(t, f.count("attempt_spans WHERE ticket IS NOT NULL"))

	submission := f.prepare(refs...)
	for _, id := range f.texts("id", "parcels") {
		submission.Rows = append(submission.Rows, uuid.MustParse(id))
	}
	f.settleAll(submission, accepted)
	assert.Equal(t, []string{"user0 accepted", "user2 accepted"}, f.texts("recipient, state", "attempts"))
	assert.Zero(t, f.count("parcels"), "the forgotten attempt keeps no parcel waiting")
}

func TestAnIntentThatForgetHasAlteredIsStillKnownWhenRepeated(t *testing.T) {
	f := newFixture(t)
	f.enroll("ann", "bob")
	f.notify(intent("doc", 1, "ann", "bob"))
	require.NoError(t, f.call.Forget(f.ctx, tenant, "bob"))
	f.change()
	require.True(t, f.wakes())
	f.change(intent("doc", 1, "ann", "bob"))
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
