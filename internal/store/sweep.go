package store

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// Chores says which of the sweeper's jobs have anything to do.
type Chores struct {
	StaleClaims bool
	OldParcels  bool
	Backoffs    bool
}

// Chores is the idle sweeper's poll: one cheap query.
func (s *Store) Chores(ctx context.Context) (c Chores, err error) {
	err = s.pool.QueryRow(ctx, `SELECT * FROM synchint.chores()`).Scan(&c.StaleClaims, &c.OldParcels, &c.Backoffs)
	return c, err
}

// QuarantineStale looks at up to limit overdue claims, and quarantines their tries that have no outcome.
func (s *Store) QuarantineStale(ctx context.Context, limit int) (claims, quarantined int, err error) {
	err = s.transact(ctx, redoable, func(batch *pgx.Batch) {
		batch.Queue(quarantineStale, limit).QueryRow(func(row pgx.Row) error { return row.Scan(&claims, &quarantined) })
	})
	return claims, quarantined, err
}

// EndBackoffs hands up to limit of a slot's attempts whose wait is over to the relay, and counts them.
func (s *Store) EndBackoffs(ctx context.Context, slot string, limit int) (int, error) {
	counts, err := query(ctx, s, redoable, pgx.RowTo[int], endBackoffs, slot, limit)
	if err != nil {
		return 0, err
	}
	return counts[0], nil
}

// Expire ends unsent attempts whose deadline has passed and counts them. It retires the parcels that they leave empty.
func (s *Store) Expire(ctx context.Context, limit int) (expired int, err error) {
	err = s.transact(ctx, redoable, func(batch *pgx.Batch) {
		batch.Queue(expireUnsent, limit).QueryRow(func(row pgx.Row) error { return row.Scan(&expired) })
		batch.Queue(`DELETE FROM synchint.parcels p WHERE slot > '' AND deadline <= now() AND ` + parcelIsSpent)
	})
	return expired, err
}
