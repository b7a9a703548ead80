package store

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// IntentsAppended counts the rows that Notify has ever appended, rolled back or not. It reads only
// the outbox's sequence, so it serves for a rate.
func (s *Store) IntentsAppended(ctx context.Context) (count uint64, err error) {
	err = s.pool.QueryRow(ctx,
		`SELECT coalesce(pg_sequence_last_value(pg_get_serial_sequence('synchint.outbox', 'id')::regclass), 0)`).Scan(&count)
	return count, err
}

// TenantCount is one tenant's share of something.
type TenantCount struct {
	Tenant string
	Count
}

// QuarantinedTenants lists up to limit tenants that have attempts in quarantine, by name, and counts
// up to limit of each one's.
func (s *Store) QuarantinedTenants(ctx context.Context, limit int) (found []TenantCount, err error) {
	err = s.transact(ctx, redoable, func(batch *pgx.Batch) {
		batch.Queue(noSorts)
		batch.Queue(fmt.Sprintf(`
			SELECT tenant, size, size = %[3]d FROM (%[1]s) part,
				LATERAL (SELECT count(*) AS size FROM (%[2]s LIMIT %[3]d) work) counted
			LIMIT %[3]d`, quarantine.all.parts, quarantine.all.rows, limit)).Query(into(&found, pgx.RowToStructByPos[TenantCount]))
	})
	return found, err
}
