package revsync

import (
	"bytes"
	"context"
)

// subscription is one try at starting, and the Listener that its subscriber gets. Once it is no
// longer the handle's own, it ignores the subscriber. The handle's lock guards it.
type subscription[T any] struct {
	handle      *Handle[T]
	startup     *outcome
	started     bool
	unsubscribe func()
}

// open subscribes before it fetches, so that no change falls between the two.
func (s *subscription[T]) open(ctx context.Context) error {
	h := s.handle
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(h.ctx, cancel)()

	var unsubscribe func()
	if err := guard(func() (err error) {
		unsubscribe, err = h.options.Subscriber.Subscribe(ctx, h.options.Topic, s)
		return err
	}); err != nil {
		failure := &SyncError{Phase: PhaseSubscribe, Err: err}
		h.fail(failure)
		return failure
	}
	h.mu.Lock()
	s.unsubscribe = unsubscribe
	h.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}
	return h.Refresh(ctx)
}

// close is repeatable, since Stop may come before Subscribe has returned anything to release.
func (s *subscription[T]) close() {
	h := s.handle
	h.mu.Lock()
	if h.subscription == s {
		h.subscription = nil
		h.clearSchedule()
	}
	unsubscribe := s.unsubscribe
	s.unsubscribe = nil
	h.mu.Unlock()
	if unsubscribe != nil {
		h.contain("unsubscribe", unsubscribe)
	}
}

// ifLive runs change under the handle's lock and reports whether it did.
func (s *subscription[T]) ifLive(change func()) bool {
	h := s.handle
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.stopped || h.subscription != s {
		return false
	}
	change()
	return true
}

func (s *subscription[T]) Event(payload []byte) {
	h := s.handle
	var local uint64
	if !s.ifLive(func() { h.busy++; local = h.local }) {
		return
	}
	defer h.leave()

	event, err := parseEvent(payload)
	if err != nil {
		h.fail(&SyncError{Phase: PhaseProtocol, Err: err, SourceID: event.SourceID, SourceEvent: bytes.Clone(payload)})
		return
	}
	if event.Topic == h.options.Topic && event.Revision > local && h.shouldRefresh(event) {
		s.ifLive(func() { h.announce(event) })
	}
}

func (s *subscription[T]) Resync() {
	h := s.handle
	s.ifLive(func() {
		h.owed = true
		h.wakeWithin(h.options.ResyncJitter)
	})
}

func (s *subscription[T]) Refresh(ctx context.Context) error { return s.handle.Refresh(ctx) }

func (s *subscription[T]) Fail(err error) {
	h := s.handle
	if s.ifLive(func() { h.busy++ }) {
		defer h.leave()
		h.fail(&SyncError{Phase: PhaseSubscribe, Err: err, WillRetry: true})
	}
}

func (h *Handle[T]) shouldRefresh(event Event) bool {
	wanted := true // a broken filter must not leave the copy stale
	if h.options.ShouldRefresh != nil {
		if err := guard(func() error { wanted = h.options.ShouldRefresh(event); return nil }); err != nil {
			h.fail(&SyncError{Phase: PhaseRefresh, Err: err, EventRevision: event.Revision, SourceID: event.SourceID})
		}
	}
	return wanted
}
