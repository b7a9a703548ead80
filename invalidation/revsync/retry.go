package revsync

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"
)

// RetryPolicy repeats a fetch within one refresh, so that Start or Refresh outlasts a brief fault.
// A started handle retries failed refreshes without it.
type RetryPolicy struct {
	MaxAttempts  int           // the first included; default 3
	InitialDelay time.Duration // default 500 ms
	Multiplier   float64       // default 2
	MaxDelay     time.Duration // default 10 s
	Jitter       float64       // the part of each wait, 0 to 1, that may be cut at random; default 0

	// OnRetry runs before each wait. An error from it ends the retries and is returned.
	OnRetry func(*SyncError) error
}

// WithRetry wraps a provider. It honours Permanent and RetryAfter, and returns the last error.
func WithRetry[T any](provider Provider[T], policy RetryPolicy) (Provider[T], error) {
	if err := errors.Join(
		check(provider != nil, "provider is required"),
		notNegative("MaxAttempts", policy.MaxAttempts),
		notNegative("InitialDelay", policy.InitialDelay),
		notNegative("Multiplier", policy.Multiplier),
		notNegative("MaxDelay", policy.MaxDelay),
		check(0 <= policy.Jitter && policy.Jitter <= 1, "Jitter must be from 0 to 1"),
	); err != nil {
		return nil, err
	}
	return func(ctx context.Context, request Request) (Snapshot[T], error) {
		for attempt := 1; ; attempt++ {
			snapshot, err := provider(ctx, request)
			if err == nil || errors.Is(err, ErrNotModified) || adviceOf(err).permanent ||
				ctx.Err() != nil || attempt >= cmp.Or(policy.MaxAttempts, 3) {
				return snapshot, err
			}
			wait := max(adviceOf(err).wait, policy.delay(attempt))
			if policy.OnRetry != nil {
				if err := policy.OnRetry(&SyncError{
					Phase: PhaseGetSnapshot, Topic: request.Topic, Err: err, LocalRevision: request.LocalRevision,
					Attempt: attempt, WillRetry: true, NextDelay: wait,
				}); err != nil {
					return snapshot, err
				}
			}
			if sleep(ctx, wait) != nil {
				return snapshot, err
			}
		}
	}, nil
}

// ReportRetries returns an OnRetry that logs a warning and calls onError. Either may be nil.
func ReportRetries(logger *slog.Logger, onError func(*SyncError)) func(*SyncError) error {
	return func(failure *SyncError) error {
		reporter{logger, onError}.report(failure)
		return nil
	}
}

func (p RetryPolicy) delay(attempt int) time.Duration {
	initial, limit := cmp.Or(p.InitialDelay, 500*time.Millisecond), cmp.Or(p.MaxDelay, 10*time.Second)
	return spread(backoff(initial, limit, cmp.Or(p.Multiplier, 2), attempt), p.Jitter)
}
