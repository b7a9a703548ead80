package dispatch

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/synchint/synchint/internal/metrics"
	"github.com/synchint/synchint/internal/store"
	"github.com/synchint/synchint/pipeline"
)

const (
	// maxUnstored is how many outcomes may wait before dispatch takes no new work.
	maxUnstored = 4 * pipeline.MaxItems
	// handoffRest lets the outcomes of sends that finish together share a parcel.
	handoffRest = 15 * time.Millisecond
)

// handoff holds outcomes until the broker or Postgres has them (P10).
type handoff struct {
	store     *store.Store
	publisher pipeline.Publisher
	sends     *metrics.Sends
	logger    *slog.Logger
	added     pipeline.Signal

	mu      sync.Mutex
	pending []pipeline.Outcome
}

func newHandoff(db *store.Store, publisher pipeline.Publisher, sends *metrics.Sends, logger *slog.Logger) *handoff {
	return &handoff{store: db, publisher: publisher, sends: sends, logger: logger, added: pipeline.NewSignal()}
}

func (h *handoff) add(outcomes iter.Seq[pipeline.Outcome]) {
	h.mu.Lock()
	h.pending = slices.AppendSeq(h.pending, outcomes)
	h.mu.Unlock()
	h.added.Send()
}

// waiting returns the outcomes not yet handed on. add only appends, so the slice stays valid until pass removes some.
func (h *handoff) waiting() []pipeline.Outcome {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.pending
}

func (h *handoff) awaitRoom(ctx context.Context) error {
	for len(h.waiting()) > maxUnstored && ctx.Err() == nil {
		pipeline.Sleep(ctx, handoffRest)
	}
	return ctx.Err()
}

// run hands outcomes on until ctx ends, and then for as long as a stop may take.
func (h *handoff) run(ctx context.Context) {
	loop := pipeline.Loop{Name: "outcomes", Pass: h.pass, Wake: h.added, Rest: handoffRest, Logger: h.logger}
	loop.Run(ctx)
	grace, cancel := pipeline.Detach(ctx)
	defer cancel()
	for len(h.waiting()) > 0 {
		if _, err := h.pass(grace); err != nil && !pipeline.Sleep(grace, 100*time.Millisecond) {
			h.logger.Error("stopping with outcomes unstored; their attempts will be quarantined", "count", len(h.waiting()), "error", err)
			return
		}
	}
}

func (h *handoff) pass(ctx context.Context) (time.Duration, error) {
	waiting := h.waiting()
	outcomes := waiting[:min(len(waiting), pipeline.MaxItems)]
	if len(outcomes) == 0 {
		return time.Hour, nil
	}
	if _, publishErr := pipeline.Outcomes.Publish(ctx, h.publisher, uuid.NewString(), pipeline.Parcel[pipeline.Outcome]{Items: outcomes}); publishErr != nil {
		if err := h.store.Settle(ctx, outcomes); err != nil {
			return 0, errors.Join(publishErr, err)
		}
	}
	h.sends.Count(outcomes)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.pending = slices.Delete(h.pending, 0, len(outcomes)); len(h.pending) >= pipeline.MaxItems {
		return 0, nil
	}
	return handoffRest, nil
}
