package store_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/internal/store"
	"github.com/synchint/synchint/pipeline"
)

func crowd(size int) []string {
	recipients := make([]string, size)
	for i := range recipients {
		recipients[i] = fmt.Sprintf("user%05d", i)
	}
	return recipients
}

func TestRelayFindsACommitThatComesAfterLaterOnes(t *testing.T) {
	f := newFixture(t)
	slow := f.begin(`SELECT synchint.notify('acme', 'early', 1, '{ann}')`)
	f.notify(intent("late", 1, "ann"))
	first := f.relay()
	require.Len(t, first, 1)
	require.Len(t, first[0].Intents, 1)

	require.NoError(t, slow.Commit(f.ctx))
	second := f.relay()
	require.Len(t, second, 1)
	assert.Equal(t, "early", second[0].Intents[0].Topic)
}

func TestParcelIsClaimedAgainWhenItsRelayDiesBeforePublishing(t *testing.T) {
	f := newFixture(t)
	f.notify(intent("doc", 1, "ann"))
	first := f.relay()
	require.Len(t, first, 1)
	assert.Equal(t, []string{"t"}, f.texts("due_at > created_at", "parcels"), "it is leased")

	f.exec(`UPDATE synchint.parcels SET due_at = now()`)
	assert.Equal(t, first, f.relay(), "with the same dedup id")
	f.coalesce(first...)
	assert.Zero(t, f.count("parcels"))
}

func TestRelayTakesTurnsBetweenTenants(t *testing.T) {
	f := newFixture(t)
	f.notify(intent("doc", 1, crowd(5000)...), pipeline.Intent{Tenant: "small", Topic: "doc", Recipients: []string{"ann"}})
	turn, served := roomyTurn, map[string]bool{}
	for range 2 {
		claimed, err := f.ClaimOutgoing(f.ctx, turn)
		require.NoError(t, err)
		turn.AfterTenant = claimed.LastTenant
		for _, intent := range claimed.Parcels[0].Intents {
			served[intent.Tenant] = true
		}
	}
	assert.True(t, served["small"])
	assert.Positive(t, f.count("outbox"), "while the giant is still going")
}

func TestRelayCapsTheWorkInFlight(t *testing.T) {
	f := newFixture(t)
	f.notify(intent("doc", 1, crowd(2000)...))
	packed := func() int {
		f.exec(`UPDATE synchint.parcels SET created_at = now() + interval '1 minute'`) // so that they count on a slow machine too
		claimed, err := f.ClaimOutgoing(f.ctx, store.RelayTurn{MaxInFlight: 100, MaxParcels: 10})
		require.NoError(t, err)
		return claimed.Recipients
	}
	assert.Positive(t, packed())
	assert.Zero(t, packed())
	f.exec(`DELETE FROM synchint.parcels`)
	assert.Positive(t, packed())
}

func TestAListSentInPartsHasTheKeysOfOneSentWhole(t *testing.T) {
	f, long := newFixture(t), intent("doc", 1)
	for i := range 40_000 {
		long.Recipients = append(long.Recipients, fmt.Sprint([]string{"é", "Z", "a"}[i%3], i*7919%39_000))
	}
	f.notify(long)
	whole := f.texts("synchint.key_of(outbox), size", "outbox")
	f.exec(`DELETE FROM synchint.outbox`)
	require.NoError(t, f.Notify(f.ctx, long, ""))
	assert.Equal(t, whole, f.texts("synchint.key_of(outbox), size", "outbox"))
}
