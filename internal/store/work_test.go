package store_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/internal/localpg/pgtest"
	"github.com/synchint/synchint/pipeline"
)

// These count rows and scans, which a busy machine does not change.
func newCountingFixture(t *testing.T) *fixture {
	t.Parallel()
	return fixtureOn(t, loneConnection(t, pgtest.URL(t)))
}

func (f *fixture) rowsRead(work func()) map[string]int {
	return f.counted("pg_stat_get_tuples_returned", work)
}

func TestHoldingATopicDoesNotReadTheRestOfItsBatch(t *testing.T) {
	f := newCountingFixture(t)
	f.slot.Pace.MinGap = new(time.Hour)
	f.settle(f.firstTry("ann"), accepted)
	f.widen("ann", 200)
	require.Empty(t, f.closeDue().Refs)
	f.edit("ann")
	assert.Zero(t, f.rowsRead(func() { f.closeDue() })["batch_topics_pkey"])
	assert.Equal(t, 201, f.count("batch_topics WHERE held_for = 'budget'"))
}

func TestRepeatsOfATopicLookUpTheirDevicesOnce(t *testing.T) {
	f := newCountingFixture(t)
	f.enroll("ann")
	for revision := range uint64(100) {
		f.notify(intent("doc", revision, "ann"))
	}
	parcels := f.relay()
	assert.Equal(t, 1, f.rowsRead(func() { f.coalesce(parcels...) })["devices_tenant_recipient_device_key"])
	assert.Equal(t, []string{"doc 99"}, f.texts("topic, revision", "batch_topics"))
}

func TestADeviceThatNeverConfirmsCostsOneLookupForAllItsTopics(t *testing.T) {
	f := newCountingFixture(t)
	f.enroll("ann", "bob")
	require.NoError(t, f.call.Synced(f.ctx, phoneOf("bob"), "doc", 1))
	var changes []pipeline.Intent
	for i := range 100 {
		changes = append(changes, intent(strconv.Itoa(i), 1, "ann"))
	}
	f.change(changes...)
	refs := f.closeDue().Refs
	assert.Equal(t, 1, f.counted("pg_stat_get_numscans", func() { f.waiting(false, refs...) })["watermarks_by_device"])
}

func TestTallyIsBehindWhileOldCountsAreLeft(t *testing.T) {
	f := newFixture(t)
	f.exec(`INSERT INTO synchint.tallies SELECT now() - interval '2 hours', '1 minute', 1, 'accepted', n, 'ios' FROM generate_series(1, 70) n`)
	for _, behind := range []bool{true, false} {
		tallied, err := f.Tally(f.ctx, 0, 24*time.Hour, 10)
		require.NoError(t, err)
		require.Equal(t, behind, tallied.Behind)
	}
	assert.Zero(t, f.count("tallies"))
}
