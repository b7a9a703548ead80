package revsync

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The scenarios cover the timing. This covers what only a lone limiter has.
func TestLimiter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var fired atomic.Int32
		limiter, err := NewLimiter(func() { fired.Add(1) }, Throttling{Throttle: time.Second})
		require.NoError(t, err)
		limiter.Trigger()
		assert.False(t, limiter.HasPending())
		limiter.Trigger()
		assert.True(t, limiter.HasPending())

		limiter.Dispose()
		limiter.Dispose()
		limiter.Trigger()
		assert.False(t, limiter.HasPending())
		time.Sleep(time.Minute)
		assert.EqualValues(t, 1, fired.Load())
	})
}
