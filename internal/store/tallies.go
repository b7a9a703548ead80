package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// Tallied is what one call of Tally found.
type Tallied struct {
	Worked bool
	// Behind means that more is ready to be counted or pruned.
	Behind bool
}

// Tally counts attempts that closed at least settle ago, and prunes counts older than retention.
// With nothing to count it is one query that writes nothing.
func (s *Store) Tally(ctx context.Context, settle, retention time.Duration, limit int) (Tallied, error) {
	tallied, err := query(ctx, s, redoable, pgx.RowToStructByPos[Tallied],
		`SELECT * FROM synchint.tally($1, $2, $3)`, interval(settle), interval(retention), limit)
	if err != nil {
		return Tallied{}, err
	}
	return tallied[0], nil
}

// Tally is how many of a slot's attempts, closed in one step of time, ended in one state.
type Tally struct {
	StartsAt time.Time
	Slot     string
	State    string
	Attempts int
}

const selectTallies = `
SELECT date_bin($3::interval, starts_at, 'epoch'), slot, state::text, sum(attempts)::bigint
FROM synchint.tallies
WHERE tenant = $1 AND starts_at >= $2
    AND span = CASE WHEN $3::interval < '1 hour' THEN interval '1 minute' ELSE interval '1 hour' END
GROUP BY 1, slot, state HAVING sum(attempts) > 0`

// Tallies returns one tenant's counts or, for the empty tenant, the deployment's. step is whole
// minutes, which reach back an hour, or whole hours.
func (s *Store) Tallies(ctx context.Context, tenant string, since time.Time, step time.Duration) ([]Tally, error) {
	return query(ctx, s, redoable, pgx.RowToStructByPos[Tally], selectTallies, tenant, since, interval(step))
}
