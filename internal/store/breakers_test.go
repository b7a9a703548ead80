package store_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/internal/store"
)

// room is how many batches the closer would close, of at most 100.
func (f *fixture) room() int {
	f.t.Helper()
	loads, err := f.Loads(f.ctx, []store.Slot{f.slot})
	require.NoError(f.t, err)
	return loads[0].Room(100)
}

func TestBreakerOpensThenLetsOneProbeThrough(t *testing.T) {
	f := newFixture(t)
	probe := func() bool {
		claimed, err := f.ClaimProbe(f.ctx, f.slot.Name, time.Hour)
		require.NoError(t, err)
		return claimed
	}
	require.NoError(t, f.Trip(f.ctx, "other", "down", time.Hour, false))
	require.Equal(t, 100, f.room())

	require.NoError(t, f.Trip(f.ctx, f.slot.Name, "down", time.Hour, false))
	require.NoError(t, f.Trip(f.ctx, f.slot.Name, "down", 0, false))
	assert.Zero(t, f.count("breakers WHERE open_until < now() + interval '50 minutes'"), "a later failure does not shorten Retry-After")
	assert.Zero(t, f.room())
	assert.False(t, probe())

	f.exec(`UPDATE synchint.breakers SET open_until = now()`)
	assert.Equal(t, 1, f.room())
	assert.Equal(t, []bool{true, false}, []bool{probe(), probe()})

	require.NoError(t, f.Reset(f.ctx, f.slot.Name))
	assert.Equal(t, 100, f.room())
}

func TestBreakerThatNobodyTendsExpires(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, f.Trip(f.ctx, store.AuthorityBreaker, "down", time.Hour, false))
	require.Zero(t, f.room(), "the authority's breaker holds every slot")
	f.exec(`UPDATE synchint.breakers SET expires_at = now()`)
	assert.Equal(t, 100, f.room())
}

func TestFailedProbesWaitLongerUpToACap(t *testing.T) {
	f := newFixture(t)
	var waits []string
	for range 7 {
		f.exec(`UPDATE synchint.breakers SET open_until = now()`)
		require.NoError(t, f.Trip(f.ctx, f.slot.Name, "down", 0, true))
		// The row expires an hour after the trip.
		waits = append(waits, f.texts("extract(epoch FROM open_until - expires_at + interval '1 hour')::integer", "breakers")...)
	}
	assert.Equal(t, []string{"1", "2", "4", "8", "16", "16", "16"}, waits)
}
