package revsync

import (
	"context"
	"log/slog"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type subscriberFunc func(context.Context, Listener) (func(), error)

func (f subscriberFunc) Subscribe(ctx context.Context, _ string, l Listener) (func(), error) {
	return f(ctx, l)
}

func plainOptions() Options[int] {
	return Options[int]{
		Topic:      "notes",
		Subscriber: subscriberFunc(func(context.Context, Listener) (func(), error) { return func() {}, nil }),
		Provider:   func(context.Context, Request) (Snapshot[int], error) { return Snapshot[int]{Revision: "1"}, nil },
		Applier:    func(context.Context, uint64, int) error { return nil },
	}
}

func newHandle(t *testing.T, change func(*Options[int])) *Handle[int] {
	options := plainOptions()
	change(&options)
	h, err := New(options)
	require.NoError(t, err)
	t.Cleanup(h.Stop)
	return h
}

func TestNewNamesEachBadOption(t *testing.T) {
	_, err := New(Options[int]{
		Topic: " ", Jitter: -1, Throttling: Throttling{Debounce: -1}, RetryDelay: time.Minute, MaxRetryDelay: time.Second,
	})
	for _, field := range []string{"Topic", "Subscriber", "Provider", "Applier", "Jitter", "Throttling.Debounce", "MaxRetryDelay"} {
		assert.ErrorContains(t, err, field)
	}
}

type panickingLog struct{ slog.Handler }

func (panickingLog) Enabled(context.Context, slog.Level) bool { panic("log") }

func TestPanicBecomesTheErrorOfItsPhase(t *testing.T) {
	for phase, breakIt := range map[Phase]func(*Options[int]){
		PhaseSubscribe: func(o *Options[int]) {
			o.Subscriber = subscriberFunc(func(context.Context, Listener) (func(), error) { panic("boom") })
		},
		PhaseGetSnapshot: func(o *Options[int]) {
			o.Provider = func(context.Context, Request) (Snapshot[int], error) { panic("boom") }
		},
		PhaseApply: func(o *Options[int]) { o.Applier = func(context.Context, uint64, int) error { panic("boom") } },
	} {
		var reported *SyncError
		h := newHandle(t, func(o *Options[int]) {
			breakIt(o)
			o.Logger = slog.New(panickingLog{})
			o.OnError = func(e *SyncError) { reported = e }
		})
		err := h.Start(t.Context())
		require.Same(t, reported, err)
		assert.Equal(t, phase, reported.Phase)
		assert.ErrorContains(t, err, "handle_test.go", "the stack is kept")
	}
}

func TestCancellingEndsOnlyTheCallersWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHandle(t, func(o *Options[int]) {
			o.Applier = func(ctx context.Context, _ uint64, _ int) error { return sleep(ctx, time.Second) }
		})
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		require.ErrorIs(t, h.Start(ctx), context.DeadlineExceeded)
		time.Sleep(2 * time.Second)
		assert.False(t, h.Status().Started, "start-up was rolled back")
		assert.EqualValues(t, 1, h.LocalRevision(), "the shared refresh went on")
	})
}

func TestCallbacksMayUseTheHandle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var h *Handle[int]
		var finished atomic.Bool
		h = newHandle(t, func(o *Options[int]) {
			o.Subscriber = subscriberFunc(func(_ context.Context, l Listener) (func(), error) {
				l.Event([]byte(`{"topic":"notes","revision":"1"}`))
				return func() { h.Stop(); l.Resync() }, nil
			})
			o.Applier = func(ctx context.Context, _ uint64, _ int) error {
				h.RequestRefresh()
				h.Stop()
				assert.Error(t, ctx.Err())
				time.Sleep(time.Second)
				finished.Store(true)
				return nil
			}
		})
		require.ErrorIs(t, h.Start(t.Context()), ErrStopped)
		<-h.Done()
		assert.True(t, finished.Load(), "Done waits for the apply")
		assert.Zero(t, h.LocalRevision())
	})
}

func TestOnStatusCanResetAfterARestore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var h *Handle[int]
		h = newHandle(t, func(o *Options[int]) {
			o.InitialRevision = 9
			o.OnStatus = func(status Status) {
				if status.SourceBehind {
					h.Reset()
				}
			}
		})
		require.NoError(t, h.Start(t.Context()))
		synctest.Wait()
		assert.Equal(t, Status{Started: true, Revision: 1, LastSuccess: time.Now()}, h.Status())
	})
}

func TestResyncSpreadsACrowd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var fetches atomic.Int32
		for range 200 {
			h := newHandle(t, func(o *Options[int]) {
				o.Provider = func(context.Context, Request) (Snapshot[int], error) {
					fetches.Add(1)
					return Snapshot[int]{Revision: "1"}, nil
				}
			})
			require.NoError(t, h.Start(t.Context()))
			h.subscription.Resync()
		}
		time.Sleep(500 * time.Millisecond)
		assert.InDelta(t, 200+100, fetches.Load(), 60)
	})
}

func TestIdleHandleIsSmall(t *testing.T) {
	const count = 2000
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	goroutines, before := runtime.NumGoroutine(), heap()
	for range count {
		require.NoError(t, newHandle(t, func(o *Options[int]) { o.PollInterval = time.Hour }).Start(t.Context()))
	}
	require.Eventually(t, func() bool { return runtime.NumGoroutine() < goroutines+10 }, 10*time.Second, time.Millisecond)
	each := (heap() - before) / count
	t.Logf("%d bytes per idle handle", each)
	assert.Less(t, each, int64(4000))
}
