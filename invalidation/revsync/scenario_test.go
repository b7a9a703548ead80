package revsync

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

var errInjected = errors.New("injected")

type millis int

func (m millis) duration() time.Duration { return time.Duration(m) * time.Millisecond }

type scenario struct {
	Name    string
	Steps   [][]json.RawMessage
	Options struct {
		InitialRevision                           uint64 `json:",string"`
		JitterMs, PollIntervalMs, MaxRetryDelayMs millis
		MaxLagRetries                             int
		Throttling                                struct {
			DebounceMs, MaxWaitMs, ThrottleMs millis
			Leading, Trailing                 *bool
		}
	}
}

type fault struct {
	Times        int
	Permanent    bool
	RetryAfterMs millis
}

// observed is what a scenario's expect step can name.
type observed struct {
	Calls         []string          `json:"calls"`
	Subscribes    int               `json:"subscribes"`
	Subscriptions int               `json:"subscriptions"`
	Fetches       int               `json:"fetches"`
	Cancelled     int               `json:"cancelled"`
	Request       map[string]string `json:"request"`
	Applied       []RawRevision     `json:"applied"`
	Confirmed     []RawRevision     `json:"confirmed"`
	Filtered      []Event           `json:"filtered"`
	Errors        []Phase           `json:"errors"`
	Report        map[string]any    `json:"report"`
	Local         RawRevision       `json:"local"`
	Started       bool              `json:"started"`
	Syncing       bool              `json:"syncing"`
	Dirty         bool              `json:"dirty"`
	SourceBehind  bool              `json:"sourceBehind"`
}

// world plays every callback of one handle. testdata/README.md describes it.
type world struct {
	handle *Handle[string]

	mu       sync.Mutex
	seen     observed
	source   RawRevision
	listener Listener
	faults   map[string]fault
	gates    map[string]chan struct{}
}

func newWorld(t *testing.T, s scenario) *world {
	w := &world{source: "1", faults: map[string]fault{}, gates: map[string]chan struct{}{}}
	w.seen = observed{Applied: []RawRevision{}, Confirmed: []RawRevision{}, Errors: []Phase{}}
	o, limits := s.Options, s.Options.Throttling
	var err error
	w.handle, err = New(Options[string]{
		Topic: "notes", Subscriber: w, Provider: w.fetch, Applier: w.apply,
		Confirm: w.confirm, ShouldRefresh: w.shouldRefresh, OnError: w.onError,
		InitialRevision: o.InitialRevision, MaxLagRetries: o.MaxLagRetries,
		Jitter: o.JitterMs.duration(), PollInterval: o.PollIntervalMs.duration(), MaxRetryDelay: o.MaxRetryDelayMs.duration(),
		Throttling: Throttling{
			Debounce: limits.DebounceMs.duration(), MaxWait: limits.MaxWaitMs.duration(), Throttle: limits.ThrottleMs.duration(),
			NoLeading: limits.Leading != nil && !*limits.Leading, NoTrailing: limits.Trailing != nil && !*limits.Trailing,
		},
	})
	require.NoError(t, err)
	return w
}

func (w *world) locked(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

// pass waits at a callback's gate and then takes its next fault.
func (w *world) pass(ctx context.Context, callback string) (err error) {
	var gate chan struct{}
	if w.locked(func() { gate = w.gates[callback] }); gate != nil {
		select {
		case <-gate:
		case <-ctx.Done():
			w.locked(func() { w.seen.Cancelled++ })
			return ctx.Err()
		}
	}
	w.locked(func() {
		f := w.faults[callback]
		switch {
		case f.Times == 0:
			return
		case f.Permanent:
			err = Permanent(errInjected)
		case f.RetryAfterMs > 0:
			err = RetryAfter(errInjected, f.RetryAfterMs.duration())
		default:
			err = errInjected
		}
		f.Times--
		w.faults[callback] = f
	})
	return err
}

func (w *world) mayPanic(callback string) {
	if err := w.pass(context.Background(), callback); err != nil {
		panic(err)
	}
}

func (w *world) Subscribe(_ context.Context, _ string, listener Listener) (func(), error) {
	w.locked(func() { w.seen.Subscribes++; w.listener = listener })
	if err := w.pass(context.Background(), "subscribe"); err != nil {
		return nil, err
	}
	w.locked(func() { w.seen.Subscriptions++ })
	return func() {
		w.locked(func() { w.seen.Subscriptions-- })
		w.mayPanic("unsubscribe")
	}, nil
}

func (w *world) fetch(ctx context.Context, request Request) (snapshot Snapshot[string], err error) {
	w.locked(func() {
		snapshot.Revision = w.source
		w.seen.Fetches++
		w.seen.Request = map[string]string{}
		if request.HasCopy {
			w.seen.Request["local"] = fmt.Sprint(request.LocalRevision)
		}
		if request.MinRevision > 0 {
			w.seen.Request["min"] = fmt.Sprint(request.MinRevision)
		}
	})
	if snapshot.Revision == "not-modified" {
		return snapshot, ErrNotModified
	}
	snapshot.Data = string(snapshot.Revision)
	return snapshot, w.pass(ctx, "fetch")
}

func (w *world) apply(_ context.Context, _ uint64, data string) error {
	err := w.pass(context.Background(), "apply")
	if err == nil {
		w.locked(func() { w.seen.Applied = append(w.seen.Applied, RawRevision(data)) })
	}
	return err
}

func (w *world) confirm(ctx context.Context, _ string, revision uint64) error {
	err := w.pass(ctx, "confirm")
	if err == nil {
		w.locked(func() { w.seen.Confirmed = append(w.seen.Confirmed, FormatRevision(revision)) })
	}
	return err
}

func (w *world) shouldRefresh(event Event) bool {
	w.locked(func() { w.seen.Filtered = append(w.seen.Filtered, event) })
	w.mayPanic("shouldRefresh")
	return event.SourceID != "self"
}

func (w *world) onError(e *SyncError) {
	w.locked(func() {
		w.seen.Errors = append(w.seen.Errors, e.Phase)
		w.seen.Report = map[string]any{
			"topic": e.Topic, "localRevision": FormatRevision(e.LocalRevision), "eventRevision": FormatRevision(e.EventRevision),
			"snapshotRevision": e.SnapshotRevision, "sourceId": e.SourceID, "sourceEvent": json.RawMessage(e.SourceEvent),
			"attempt": e.Attempt, "willRetry": e.WillRetry,
		}
	})
	w.mayPanic("onError")
}

func (w *world) call(method func(context.Context) error) {
	index := len(w.seen.Calls)
	w.seen.Calls = append(w.seen.Calls, "pending")
	go func() {
		result := "ok"
		switch err := method(context.Background()); {
		case errors.Is(err, ErrStopped):
			result = "stopped"
		case err != nil:
			result = "failed"
		}
		w.locked(func() { w.seen.Calls[index] = result })
	}()
}

func decode[T any](t *testing.T, raw []byte) (value T) {
	require.NoError(t, json.Unmarshal(raw, &value))
	return value
}

// play needs no lock of its own, since everything else is blocked between steps.
func (w *world) play(t *testing.T, step []json.RawMessage) {
	text := func(i int) string { return decode[string](t, step[i]) }
	switch text(0) {
	case "start":
		w.call(w.handle.Start)
	case "refresh":
		w.call(w.handle.Refresh)
	case "stop":
		w.handle.Stop()
	case "reset":
		w.handle.Reset()
	case "event":
		w.listener.Event(fmt.Appendf(nil, `{"topic":"notes","revision":%s}`, step[1]))
	case "payload":
		w.listener.Event(step[1])
	case "resync":
		w.listener.Resync()
	case "trouble":
		w.listener.Fail(errInjected)
	case "source":
		w.locked(func() { w.source = decode[RawRevision](t, step[1]) })
	case "fail":
		f := decode[fault](t, append(step, json.RawMessage("{}"))[2])
		f.Times = cmp.Or(f.Times, 1)
		w.locked(func() { w.faults[text(1)] = f })
	case "hold", "step", "release":
		w.locked(func() {
			if text(0) != "hold" {
				close(w.gates[text(1)])
			}
			if w.gates[text(1)] = nil; text(0) != "release" {
				w.gates[text(1)] = make(chan struct{})
			}
		})
	case "wait":
		time.Sleep(decode[millis](t, step[1]).duration())
	case "expect":
		w.expect(t, decode[map[string]any](t, step[1]))
	default:
		require.Fail(t, "unknown step", text(0))
	}
}

func (w *world) expect(t *testing.T, want map[string]any) {
	status := w.handle.Status()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.seen.Local = FormatRevision(w.handle.LocalRevision())
	w.seen.Started, w.seen.Syncing, w.seen.Dirty, w.seen.SourceBehind = status.Started, status.Syncing, status.Dirty, status.SourceBehind
	encoded, err := json.Marshal(w.seen)
	require.NoError(t, err)
	got := decode[map[string]any](t, encoded)
	if report, ok := want["report"].(map[string]any); ok {
		keepKeysOf(report, got["report"].(map[string]any))
	}
	keepKeysOf(want, got)
	require.Equal(t, want, got)
}

func keepKeysOf(want, got map[string]any) {
	maps.DeleteFunc(got, func(key string, _ any) bool { _, ok := want[key]; return !ok })
}

func TestScenarios(t *testing.T) {
	for _, s := range load[[]scenario](t, "scenarios.json") {
		t.Run(s.Name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(t, s)
				defer w.handle.Stop()
				for _, step := range s.Steps {
					w.play(t, step)
					synctest.Wait()
				}
				requireCleanStop(t, w.handle)
				require.Zero(t, w.seen.Subscriptions)
			})
		})
	}
}

// requireCleanStop looks for timers. The synctest bubble itself fails on a goroutine left behind.
func requireCleanStop[T any](t *testing.T, h *Handle[T]) {
	h.Stop()
	<-h.Done()
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, a := range []alarm{h.jitter, h.catchUp, h.next, h.throttle.quiet, h.throttle.deadline, h.throttle.window} {
		require.False(t, a.isSet(), "a timer outlived Stop")
	}
}
