package dispatch

import (
	"context"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/synchint/synchint/internal/store"
	"github.com/synchint/synchint/pipeline"
	"github.com/synchint/synchint/providers"
)

// stragglerWait is how long outcomes wait for the rest of their flight.
const stragglerWait = 100 * time.Millisecond

// flight is the sends of one submission. They start together, so they share a deadline. They end
// in any order, and their outcomes are handed on together and in order, to be stored as a few spans.
type flight struct {
	ctx        context.Context
	cancel     context.CancelFunc
	claim      uuid.UUID
	candidates []store.Candidate
	outcomes   *handoff

	mu      sync.Mutex
	results []providers.Outcome
	// held marks the results that have come and are not yet handed on.
	held       []bool
	unanswered int
	timer      *time.Timer
}

func (d *Dispatcher) newFlight(claim uuid.UUID, candidates []store.Candidate) *flight {
	f := &flight{claim: claim, candidates: candidates, outcomes: d.outcomes,
		results: make([]providers.Outcome, len(candidates)), held: make([]bool, len(candidates)), unanswered: len(candidates)}
	f.ctx, f.cancel = context.WithTimeout(context.Background(), d.config.Delivery.SendTimeout)
	return f
}

// land takes the results of the candidates from an index on.
func (f *flight) land(from int, results []providers.Outcome) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for i, result := range results {
		f.results[from+i], f.held[from+i] = result, true
	}
	if f.unanswered -= len(results); f.unanswered == 0 {
		f.cancel()
		f.handOn()
	} else if f.timer == nil {
		f.timer = time.AfterFunc(stragglerWait, func() {
			f.mu.Lock()
			defer f.mu.Unlock()
			f.handOn()
		})
	}
}

func (f *flight) handOn() {
	if f.timer != nil {
		f.timer.Stop()
		f.timer = nil
	}
	f.outcomes.add(func(yield func(pipeline.Outcome) bool) {
		for i := range f.candidates {
			if c := &f.candidates[i]; f.held[i] && !yield(pipeline.Outcome{Ref: c.Ref, Claim: f.claim, Outcome: f.results[i],
				Tenant: c.Target.Tenant, Recipient: c.Target.Recipient, Device: c.Target.Device, Generation: c.Target.Generation}) {
				return
			}
		}
	})
	clear(f.held)
}
