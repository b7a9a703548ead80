package revsync

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWithRetry(t *testing.T) {
	const ms = time.Millisecond
	errVeto := errors.New("veto")
	for name, c := range map[string]struct {
		policy RetryPolicy
		err    error
		want   error
		tries  []time.Duration
	}{
		"defaults":       {err: errInjected, want: errInjected, tries: []time.Duration{0, 500 * ms, 1500 * ms}},
		"capped":         {RetryPolicy{MaxAttempts: 4, Multiplier: 10, MaxDelay: 600 * ms}, errInjected, errInjected, []time.Duration{0, 500 * ms, 1100 * ms, 1700 * ms}},
		"success":        {tries: []time.Duration{0}},
		"not modified":   {err: ErrNotModified, want: ErrNotModified, tries: []time.Duration{0}},
		"permanent":      {err: Permanent(errInjected), want: errInjected, tries: []time.Duration{0}},
		"retry-after":    {err: RetryAfter(errInjected, 2000*ms), want: errInjected, tries: []time.Duration{0, 2000 * ms, 4000 * ms}},
		"cancelled wait": {err: RetryAfter(errInjected, time.Hour), want: errInjected, tries: []time.Duration{0}},
		"veto":           {RetryPolicy{OnRetry: func(*SyncError) error { return errVeto }}, errInjected, errVeto, []time.Duration{0}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began := time.Now()
				var tries []time.Duration
				provider, err := WithRetry(func(context.Context, Request) (Snapshot[int], error) {
					tries = append(tries, time.Since(began))
					return Snapshot[int]{}, c.err
				}, c.policy)
				require.NoError(t, err)
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				_, err = provider(ctx, Request{})
				assert.ErrorIs(t, err, c.want)
				assert.Equal(t, c.tries, tries)
			})
		})
	}
}

func TestReportRetriesLeavesTheLastFailureToTheHandle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var willRetry []bool
		onError := func(e *SyncError) { willRetry = append(willRetry, e.WillRetry); panic("contained") }
		provider, err := WithRetry(
			func(context.Context, Request) (Snapshot[int], error) { return Snapshot[int]{}, errInjected },
			RetryPolicy{OnRetry: ReportRetries(nil, onError)},
		)
		require.NoError(t, err)
		h := newHandle(t, func(o *Options[int]) { o.Provider, o.OnError = provider, onError })
		require.ErrorIs(t, h.Start(t.Context()), errInjected)
		assert.Equal(t, []bool{true, true, false}, willRetry)
	})
}
