package load

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestClosedMakesEachCallOnce(t *testing.T) {
	calls := make([]int, 1000)
	require.NoError(t, Closed(t.Context(), 7, len(calls), func(_ context.Context, i int) error {
		calls[i]++
		return nil
	}))
	assert.Equal(t, slices.Repeat([]int{1}, 1000), calls)
}

func TestOpenKeepsItsScheduleWhenCallsAreSlow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, began := time.Now(), make([]time.Duration, 4)
		achieved, err := Open(t.Context(), 4, 4, func(ctx context.Context, i int) error {
			began[i] = time.Since(start) / time.Millisecond
			return Sleep(ctx, 1250*time.Millisecond)
		})
		require.NoError(t, err)
		assert.Equal(t, []time.Duration{0, 250, 500, 750}, began)
		assert.Equal(t, 2.0, achieved)
	})
}

func TestAFailedCallFailsTheLoad(t *testing.T) {
	broken := errors.New("broken")
	call := func(context.Context, int) error { return broken }
	assert.ErrorIs(t, Closed(t.Context(), 4, 100, call), broken)
	_, err := Open(t.Context(), 1000, 100, call)
	assert.ErrorIs(t, err, broken)
}

func TestDrainWaitsOnlyWhileThereIsProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		left := 10
		require.NoError(t, Drain(t.Context(), "work", Patience/2, func() (int, error) { left--; return left, nil }))
		assert.ErrorContains(t, Drain(t.Context(), "work", time.Second, func() (int, error) { return 3, nil }), "3 left")
	})
}
