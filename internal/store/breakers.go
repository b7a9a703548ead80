package store

import (
	"context"
	"time"
)

// AuthorityBreaker names the authority's breaker. No slot can have this name.
const AuthorityBreaker = ":authority"

// BreakerState is shared by all processes, since the closer may run apart from dispatch.
type BreakerState int

// In order of severity.
const (
	BreakerClosed BreakerState = iota
	BreakerHalfOpen
	BreakerOpen
)

// The wait doubles from 1 s to 16 s with each failed probe. Failures of sends that were already in
// flight when the breaker opened do not count as probes.
const tripBreaker = `
INSERT INTO synchint.breakers AS b (name, trips, reason, open_until, expires_at)
VALUES ($1, 1, $2, now() + greatest($3::interval, interval '1 second'), now() + $3::interval + interval '1 hour')
ON CONFLICT (name) DO UPDATE
SET trips = b.trips + ($4 OR b.open_until <= now())::integer, reason = $2, expires_at = excluded.expires_at,
    open_until = greatest(excluded.open_until, CASE WHEN $4 OR b.open_until <= now()
        THEN now() + interval '1 second' * 2 ^ least(b.trips, 4) ELSE b.open_until END)`

// Trip opens a breaker for at least retryAfter. probe says that the failure was of its one probe.
func (s *Store) Trip(ctx context.Context, name, reason string, retryAfter time.Duration, probe bool) error {
	_, err := s.exec(ctx, redoable, tripBreaker, name, reason, interval(retryAfter), probe)
	return err
}

// ClaimProbe lets one caller through a half-open breaker, and holds the others back for lease.
func (s *Store) ClaimProbe(ctx context.Context, name string, lease time.Duration) (bool, error) {
	claimed, err := s.exec(ctx, redoable,
		`UPDATE synchint.breakers SET open_until = now() + $2::interval WHERE name = $1 AND open_until <= now()`, name, interval(lease))
	return claimed > 0, err
}

// Reset closes a breaker.
func (s *Store) Reset(ctx context.Context, name string) error {
	_, err := s.exec(ctx, redoable, `DELETE FROM synchint.breakers WHERE name = $1`, name)
	return err
}
