package store_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// widen opens so many topics for a recipient's phone, all an hour old.
func (f *fixture) widen(recipient string, topics int) {
	f.exec(`INSERT INTO synchint.batch_topics (device_id, opened_at, due_at, topic, tenant, slot, revision)
		SELECT id, now() - interval '1 hour', now() - random() * interval '1 hour', 'wide-' || n, tenant, slot, 1
		FROM synchint.devices, generate_series(1, $2) n WHERE recipient = $1`, recipient, topics)
}

func TestAClosingIsBoundedAndSplitsOnlyABatchPastTheBound(t *testing.T) {
	f := newFixture(t)
	f.enroll("ann", "bob", "cat")
	f.widen("ann", 12_000)
	f.widen("bob", 12_000)
	f.widen("cat", 20_500)
	for range 4 {
		refs := f.closeDue().Refs
		require.Len(t, refs, 1)
		f.deny("muted", refs...)
	}
	assert.Equal(t, []string{"ann 1 12000", "bob 1 12000", "cat 1 20000", "cat 2 500"},
		f.texts("recipient, batch_revision, cardinality(topics)", "attempts"))
	assert.Zero(t, f.count("batch_topics"))
}

func TestOneTopicPollsForABatchThatWaitsForItsPreviousAttempt(t *testing.T) {
	f := newFixture(t)
	previous := f.firstTry("ann")
	f.widen("ann", 100)
	require.Empty(t, f.closeDue().Refs)
	require.Equal(t, 1, f.count("batch_topics WHERE due_at < now() + interval '30 seconds'"))

	f.settle(previous, accepted)
	f.exec(`UPDATE synchint.batch_topics SET due_at = now() WHERE due_at < now() + interval '30 seconds'`)
	require.Len(t, f.closeDue().Refs, 1)
	assert.Zero(t, f.count("batch_topics"))
}

func TestAnAttemptInTheSlotThatADeviceLeftHoldsNothingBack(t *testing.T) {
	f := newFixture(t)
	f.enroll("ann")
	f.register("ann")
	f.slot.Name = "android"
	f.enroll("ann")
	f.edit("ann")
	assert.Len(t, f.closeDue().Refs, 1)
}
