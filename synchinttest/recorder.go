package synchinttest

import (
	"context"
	"sync"

	"github.com/google/uuid"

	"github.com/synchint/synchint/providers"
)

// recorder is a provider that accepts every push and remembers its attempt.
type recorder struct {
	mu       sync.Mutex
	attempts []uuid.UUID
}

func (*recorder) Info() providers.Info        { return providers.Info{Name: "synchinttest"} }
func (*recorder) CheckToken(string) error     { return nil }
func (*recorder) Ready(context.Context) error { return nil }

func (r *recorder) Send(_ context.Context, pushes []providers.Push) (outcomes []providers.Outcome) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, push := range pushes {
		r.attempts = append(r.attempts, push.ID)
		outcomes = append(outcomes, providers.Outcome{Class: providers.Accepted})
	}
	return outcomes
}

func (r *recorder) drain() (attempts []uuid.UUID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	attempts, r.attempts = r.attempts, nil
	return attempts
}
