package revsync

import (
	"context"
	"sync"
	"time"
)

// Handle keeps one local copy of one topic current. An idle handle has no goroutine.
type Handle[T any] struct {
	options Options[T]
	reporter
	ctx    context.Context // ends at Stop
	cancel context.CancelFunc
	done   chan struct{}

	mu           sync.Mutex
	stopped      bool
	busy         int              // goroutines that may be in a callback
	subscription *subscription[T] // from the beginning of Start until rollback or Stop

	hasCopy      bool
	local        uint64
	sourceBehind bool
	lastSuccess  time.Time
	lastError    error

	working bool     // the refresh goroutine exists
	current *outcome // the refresh in flight
	queued  *outcome // the next refresh, if a caller asked for it
	forget  bool     // the next refresh begins by dropping the local revision
	schedule

	confirming  bool // the confirm goroutine exists
	unconfirmed *uint64
}

// Status is a handle's state at one moment.
type Status struct {
	Started bool // Start succeeded and Stop has not been called
	Syncing bool // a refresh is running
	Dirty   bool // there is no copy yet, or a refresh is running or owed
	// SourceBehind says that the last snapshot was older than the copy: a lagging replica, or, if it
	// lasts, a restored database. See Reset.
	SourceBehind bool
	Revision     uint64
	LastSuccess  time.Time
	Err          error // of the last refresh
}

// New returns an inactive handle.
func New[T any](options Options[T]) (*Handle[T], error) {
	options = options.withDefaults()
	if err := options.validate(); err != nil {
		return nil, err
	}
	h := &Handle[T]{
		options:  options,
		reporter: reporter{options.Logger, options.OnError},
		done:     make(chan struct{}),
		hasCopy:  options.InitialRevision > 0,
		local:    options.InitialRevision,
	}
	h.ctx, h.cancel = context.WithCancel(context.Background())
	h.throttle = throttle{Throttling: options.Throttling, lock: &h.mu, fire: func() { h.wakeWithin(options.Jitter) }}
	if t := options.Throttling; t.Throttle > 0 && t.NoLeading && t.NoTrailing {
		h.warn("with Throttling.NoLeading and NoTrailing, no event causes a refresh", "topic", options.Topic)
	}
	return h, nil
}

// Start subscribes and then loads the first snapshot. If either fails, or ctx ends first, it rolls
// back and may be tried again. Concurrent and repeated calls share one outcome.
func (h *Handle[T]) Start(ctx context.Context) error {
	h.mu.Lock()
	if h.stopped {
		h.mu.Unlock()
		return ErrStopped
	}
	if s := h.subscription; s != nil {
		started := s.started
		h.mu.Unlock()
		if started {
			return nil
		}
		return s.startup.wait(ctx)
	}
	s := &subscription[T]{handle: h, startup: newOutcome()}
	h.subscription = s
	h.busy++
	h.mu.Unlock()
	defer h.leave()

	err := s.open(ctx)

	h.mu.Lock()
	if h.stopped {
		err = ErrStopped
	}
	s.started = err == nil
	h.mu.Unlock()
	if err != nil {
		s.close()
	}
	s.startup.settle(err)
	return err
}

// Stop unsubscribes, cancels the callbacks' context and admits no further apply. It does not wait
// for a running callback: see Done. A stopped handle cannot be started again.
func (h *Handle[T]) Stop() {
	h.mu.Lock()
	if h.stopped {
		h.mu.Unlock()
		return
	}
	h.stopped = true
	h.busy++
	s := h.subscription
	for _, refresh := range []*outcome{h.current, h.queued} {
		if refresh != nil {
			refresh.settle(nil)
		}
	}
	h.current, h.queued = nil, nil
	h.mu.Unlock()
	defer h.leave()

	h.cancel()
	if s != nil {
		s.close()
	}
}

// Done closes after Stop, once no callback is running or can run. Never wait for it in a callback.
func (h *Handle[T]) Done() <-chan struct{} { return h.done }

// Refresh returns the result of the first fetch and apply begun after the call, or nil after Stop.
// It works before Start too. ctx ends only this caller's wait.
func (h *Handle[T]) Refresh(ctx context.Context) error {
	if refresh := h.enqueue(false); refresh != nil {
		return refresh.wait(ctx)
	}
	return nil
}

// RequestRefresh is Refresh without the wait, for use in callbacks.
func (h *Handle[T]) RequestRefresh() { h.enqueue(false) }

// Reset requests a refresh that forgets the local revision first, so that a source whose revisions
// went back is followed again.
func (h *Handle[T]) Reset() { h.enqueue(true) }

// LocalRevision returns the last revision applied, or Options.InitialRevision before that.
func (h *Handle[T]) LocalRevision() uint64 { return h.Status().Revision }

// Status returns the handle's state.
func (h *Handle[T]) Status() Status {
	h.mu.Lock()
	defer h.mu.Unlock()
	return Status{
		Started:      !h.stopped && h.subscription != nil && h.subscription.started,
		Syncing:      h.current != nil,
		Dirty:        !h.hasCopy || h.current != nil || h.failures > 0 || h.behind(),
		SourceBehind: h.sourceBehind,
		Revision:     h.local,
		LastSuccess:  h.lastSuccess,
		Err:          h.lastError,
	}
}

// leave undoes busy++.
func (h *Handle[T]) leave() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.busy--; h.busy == 0 && h.stopped {
		close(h.done)
	}
}

// fail completes a report and delivers it, unless the handle has stopped.
func (h *Handle[T]) fail(failure *SyncError) {
	h.mu.Lock()
	failure.Topic, failure.LocalRevision = h.options.Topic, h.local
	stopped := h.stopped
	h.mu.Unlock()
	if !stopped {
		h.report(failure)
	}
}
