package store_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/providers"
)

// prune takes a negative retention to mean everything, since an attempt's age is in its id.
func (f *fixture) prune(retention time.Duration) {
	f.t.Helper()
	_, err := f.Prune(f.ctx, retention, 100)
	require.NoError(f.t, err)
}

func TestPruningSparesWhatIsRecentOrUnfinished(t *testing.T) {
	f := newFixture(t)
	f.enroll("registered")
	f.register("registered")
	f.firstTry("submitted")
	f.settle(f.firstTry("refused"), refused)
	f.settle(f.firstTry("polling"), providers.Outcome{Class: providers.Accepted, Ticket: "t"})
	f.reconcile(f.quarantined("reconciled").Ref, providers.Accepted)

	f.prune(time.Hour)
	require.Equal(t, 5, f.count("attempts"))
	f.prune(-time.Second)
	assert.Equal(t, []string{"polling", "refused", "registered", "submitted"}, f.texts("recipient", "attempts"))
	assert.Zero(t, f.count("reconciliations"))
	assert.Equal(t, 4, f.count("attempt_spans"))
}

func TestASpanIsPrunedWithTheLastOfItsAttempts(t *testing.T) {
	f := newFixture(t)
	f.settleAll(f.prepare(f.registerCrowd(150)...), accepted)
	for _, left := range []int{50, 0} {
		f.prune(-time.Second)
		assert.Equal(t, []int{left, min(left, 1)}, []int{f.count("attempts"), f.count("attempt_spans")})
	}

	f.registerCrowd(2)
	f.exec(`DELETE FROM synchint.attempt_records`) // as forget does to those that closed while it ran
	require.Equal(t, 1, f.count("attempt_spans WHERE state = 'registered'"))
	f.prune(-time.Second)
	assert.Zero(t, f.count("attempt_spans"), "an unfinished span goes too, once it is empty")
}

func TestPruningKeepsBatchRevisionsAndBudgets(t *testing.T) {
	f := newFixture(t)
	f.slot.Pace.MinGap, f.slot.Pace.Burst, f.slot.Pace.Refill = new(10*time.Minute), new(2), new(time.Hour)
	f.settle(f.firstTry("ann"), accepted)
	wakesAfter := func(d time.Duration) bool {
		f.prune(-time.Second)
		require.Zero(t, f.count("attempts"))
		f.edit("ann")
		f.elapse(d)
		return f.wakes()
	}
	require.False(t, wakesAfter(0), "the gap")
	require.True(t, wakesAfter(10*time.Minute))
	require.False(t, wakesAfter(10*time.Minute), "the burst is spent")
	require.True(t, wakesAfter(40*time.Minute))
	assert.Equal(t, []string{"3"}, f.texts("batch_revision", "attempts"))
}

func TestPruningWritesToADeviceOnlyForItsLastAttempt(t *testing.T) {
	f := newFixture(t)
	f.settle(f.firstTry("ann"), accepted)
	f.settle(f.submit(f.register("ann")), accepted)
	last := f.submit(f.register("ann"))
	product := f.begin(`SELECT FROM synchint.devices FOR UPDATE`)
	f.prune(-time.Second)
	require.Equal(t, []string{"3"}, f.texts("batch_revision", "attempts"))

	f.settle(last, accepted)
	f.prune(-time.Second)
	require.Equal(t, 1, f.count("attempts"), "the last waits for the device's row")
	require.NoError(t, product.Rollback(f.ctx))
	f.prune(-time.Second)
	f.register("ann")
	assert.Equal(t, []string{"4"}, f.texts("batch_revision", "attempts"))
}

func TestIntentIsRecognisedForADayWhateverTheRetention(t *testing.T) {
	f := newFixture(t)
	f.settle(f.firstTry("ann"), accepted)
	for _, c := range []struct {
		age   time.Duration
		wakes bool
	}{{23 * time.Hour, false}, {25 * time.Hour, true}} {
		f.exec(`UPDATE synchint.intent_keys SET recorded_at = now() - $1::interval`, c.age)
		f.prune(time.Second)
		f.change(intent("doc", 1, "ann"))
		assert.Equal(t, c.wakes, f.wakes(), c.age)
	}
}

func TestCompactionKeepsTheHighestWatermark(t *testing.T) {
	f := newFixture(t)
	f.enroll("ann")
	for _, revision := range []uint64{3, 9, 9, 5} {
		require.NoError(t, f.call.Synced(f.ctx, phoneOf("ann"), "doc", revision))
	}
	require.NoError(t, f.call.Synced(f.ctx, phoneOf("ann"), "other", 1))
	require.NoError(t, f.CompactWatermarks(f.ctx, time.Hour))
	assert.Equal(t, []string{"doc 9", "other 1"}, f.texts("topic, revision", "watermarks"))
}

func TestATicketThatNobodyPollsIsKeptOnlyAsLongAsItsReceipt(t *testing.T) {
	f := newFixture(t)
	ticketed := accepted
	ticketed.Ticket = "ticket"
	f.settle(f.firstTry("ann"), ticketed)
	for _, kept := range []int{1, 0} {
		f.elapse(13 * time.Hour)
		f.prune(0)
		assert.Equal(t, kept, f.count("attempts"))
	}
}
