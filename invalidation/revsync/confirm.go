package revsync

import "context"

// confirm hands an applied revision to Options.Confirm without holding up the sync. It needs the lock.
func (h *Handle[T]) confirm(revision uint64) {
	if h.options.Confirm == nil {
		return
	}
	h.unconfirmed = &revision
	if !h.confirming {
		h.confirming = true
		h.busy++
		go h.confirmAll()
	}
}

func (h *Handle[T]) confirmAll() {
	defer h.leave()
	for {
		h.mu.Lock()
		revision := h.unconfirmed
		h.unconfirmed, h.confirming = nil, revision != nil
		h.mu.Unlock()
		if revision == nil {
			return
		}
		if err := h.withTimeout(func(ctx context.Context) error {
			return h.options.Confirm(ctx, h.options.Topic, *revision)
		}); err != nil {
			h.fail(&SyncError{Phase: PhaseConfirm, Err: err, SnapshotRevision: FormatRevision(*revision)})
		}
	}
}
