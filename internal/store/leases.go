package store

import (
	"context"
	"time"

	"github.com/google/uuid"
)

const takeLease = `
INSERT INTO synchint.leases AS l VALUES ($1, $2, now() + $3::interval)
ON CONFLICT (name) DO UPDATE SET holder = excluded.holder, expires_at = excluded.expires_at
WHERE l.holder = excluded.holder OR l.expires_at <= now()`

// TakeLease takes or renews a lease, unless another holder's is still running. A zero term releases it.
func (s *Store) TakeLease(ctx context.Context, name string, holder uuid.UUID, term time.Duration) (bool, error) {
	tag, err := s.pool.Exec(ctx, takeLease, name, pgID(holder), interval(term))
	if hasCode(err, "40001") { // lost the race under a stricter default isolation level
		return false, nil
	}
	return tag.RowsAffected() > 0, err
}
