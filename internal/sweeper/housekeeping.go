package sweeper

import (
	"context"
	"time"
)

// pruner returns the pass that deletes old rows. With a backlog it rests as long as it worked.
func (s Sweeper) pruner() pass {
	idle := min(max(s.Retention/10, interval), 30*time.Second)
	compactedAt := time.Now().Add(-time.Minute)
	return func(ctx context.Context) (time.Duration, error) {
		start := time.Now()
		if since := start.Sub(compactedAt); since >= idle {
			// The overlap catches watermarks whose transactions committed late.
			if err := s.Store.CompactWatermarks(ctx, since+idle/2); err != nil {
				return 0, err
			}
			compactedAt = start
		}
		more, err := s.Store.Prune(ctx, s.Retention, rowLimit)
		if more {
			return time.Since(start), err
		}
		return idle, err
	}
}

// vacuum spends at most a twentieth of its time, since an old snapshot can make it fruitless.
func (s Sweeper) vacuum(ctx context.Context) (time.Duration, error) {
	start := time.Now()
	_, err := s.Store.VacuumQueues(ctx)
	return max(3*interval, 20*time.Since(start)), err
}

// tallySettle is how far the console's charts trail the pipeline, at the least.
const tallySettle = 5 * time.Second

// tally rests in proportion to its work. A pass writes rows for each tenant that it meets, so with
// many tenants fewer passes cost less.
func (s Sweeper) tally(ctx context.Context) (time.Duration, error) {
	start := time.Now()
	switch tallied, err := s.Store.Tally(ctx, tallySettle, s.Retention, rowLimit); {
	case tallied.Behind:
		return time.Since(start), nil
	case tallied.Worked:
		return min(max(3*interval, 200*time.Since(start)), time.Minute), nil
	default:
		return 10 * interval, err
	}
}
