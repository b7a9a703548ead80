package revsync

import (
	"context"
	"errors"
	"time"
)

// enqueue returns the next refresh, or nil after Stop.
func (h *Handle[T]) enqueue(forget bool) *outcome {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.stopped {
		return nil
	}
	if h.queued == nil {
		h.queued = newOutcome()
	}
	h.forget = h.forget || forget
	h.ensureWorker()
	return h.queued
}

// hasWork and ensureWorker need the lock.
func (h *Handle[T]) hasWork() bool {
	return !h.stopped && (h.queued != nil || h.due && !h.held && h.behind())
}

func (h *Handle[T]) ensureWorker() {
	if !h.working && h.hasWork() {
		h.working = true
		h.busy++
		go h.work()
	}
}

func (h *Handle[T]) work() {
	defer h.leave()
	for {
		request, target, ok := h.begin()
		if !ok {
			return
		}
		h.notify()
		h.finish(target, h.fetchAndApply(request))
	}
}

// begin takes the next refresh, or retires the worker.
func (h *Handle[T]) begin() (request Request, target Event, ok bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.working = h.hasWork(); !h.working {
		return request, target, false
	}
	if h.current, h.queued = h.queued, nil; h.current == nil {
		h.current = newOutcome()
	}
	if h.forget {
		h.forget, h.hasCopy, h.sourceBehind, h.local, h.wanted = false, false, false, 0, Event{}
	}
	if h.wanted.Revision > h.local {
		target = h.wanted
	}
	h.answered()
	request = Request{Topic: h.options.Topic, HasCopy: h.hasCopy, LocalRevision: h.local}
	// A provider that fails below the minimum would fail for ever on a bogus announcement.
	if h.failures <= h.options.MaxLagRetries {
		request.MinRevision = target.Revision
	}
	return request, target, true
}

func (h *Handle[T]) fetchAndApply(request Request) *SyncError {
	var snapshot Snapshot[T]
	err := h.withTimeout(func(ctx context.Context) (err error) {
		snapshot, err = h.options.Provider(ctx, request)
		return err
	})
	switch notModified := errors.Is(err, ErrNotModified); {
	case notModified && !request.HasCopy:
		return &SyncError{Phase: PhaseProtocol, Err: errors.New("the provider answered ErrNotModified, but there is no copy; check Request.HasCopy")}
	case notModified:
		snapshot.Revision = FormatRevision(request.LocalRevision)
	case err != nil:
		return &SyncError{Phase: PhaseGetSnapshot, Err: err}
	}
	revision, err := snapshot.Revision.Parse()
	if err != nil {
		return &SyncError{Phase: PhaseProtocol, Err: err, SnapshotRevision: snapshot.Revision}
	}

	h.mu.Lock()
	admitted := !h.stopped && (!h.hasCopy || revision > h.local)
	h.sourceBehind = revision < h.local
	h.mu.Unlock()
	if revision < request.LocalRevision {
		h.warn("the source is behind the local copy; if it was restored, call Reset",
			"topic", request.Topic, "local", request.LocalRevision, "source", revision)
	}
	if !admitted {
		return nil
	}
	if err := guard(func() error { return h.options.Applier(h.ctx, revision, snapshot.Data) }); err != nil {
		return &SyncError{Phase: PhaseApply, Err: err, SnapshotRevision: snapshot.Revision}
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.stopped {
		h.hasCopy, h.local = true, revision
		h.confirm(revision)
	}
	return nil
}

func (h *Handle[T]) finish(target Event, failure *SyncError) {
	h.mu.Lock()
	if h.stopped { // Stop has released the callers
		h.mu.Unlock()
		return
	}
	refresh := h.current
	h.current = nil
	gaveUp := h.plan(target, failure)
	var err error
	if failure != nil {
		// Complete before Status can hand it to another goroutine.
		failure.Topic, failure.LocalRevision = h.options.Topic, h.local
		failure.EventRevision, failure.SourceID = target.Revision, target.SourceID
		failure.WillRetry = failure.NextDelay > 0 && h.subscription.started
		err = failure
	} else {
		h.lastSuccess = time.Now()
	}
	h.lastError = err
	h.mu.Unlock()

	if failure != nil {
		h.report(failure)
	} else if gaveUp {
		h.fail(&SyncError{Phase: PhaseRefresh, Err: ErrLagging, EventRevision: target.Revision, SourceID: target.SourceID})
	}
	h.notify()
	refresh.settle(err)
}

func (h *Handle[T]) notify() {
	if h.options.OnStatus != nil && h.ctx.Err() == nil {
		h.contain("OnStatus", func() { h.options.OnStatus(h.Status()) })
	}
}

func (h *Handle[T]) withTimeout(call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(h.ctx, h.options.Timeout)
	defer cancel()
	if err := ctx.Err(); err != nil {
		return err
	}
	return guard(func() error { return call(ctx) })
}
