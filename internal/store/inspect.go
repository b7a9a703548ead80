package store

import (
	"context"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
)

// Server is what the promises depend on in PostgreSQL's own settings.
type Server struct {
	Major    int
	Fsync    bool
	ReadOnly bool
}

// Server works before any migration.
func (s *Store) Server(ctx context.Context) (server Server, err error) {
	err = s.pool.QueryRow(ctx, `SELECT current_setting('server_version_num')::integer / 10000,
		current_setting('fsync')::boolean, current_setting('transaction_read_only')::boolean`).Scan(&server.Major, &server.Fsync, &server.ReadOnly)
	return server, err
}

// CountDevices counts the enrolled devices of each slot. It reads the whole table.
func (s *Store) CountDevices(ctx context.Context) (map[string]int, error) {
	var (
		counts = map[string]int{}
		slot   string
		count  int
	)
	rows, _ := s.pool.Query(ctx, `SELECT slot, count(*) FROM synchint.devices WHERE state = 'active' GROUP BY slot`) // the error shows below
	_, err := pgx.ForEachRow(rows, []any{&slot, &count}, func() error {
		counts[slot] = count
		return nil
	})
	return counts, err
}

// Settled reports whether every committed change has reached its end. It reads whole tables.
func (s *Store) Settled(ctx context.Context) (settled bool, err error) {
	err = s.pool.QueryRow(ctx, `SELECT NOT (EXISTS (SELECT FROM synchint.outbox) OR EXISTS (SELECT FROM synchint.parcels)
		OR EXISTS (SELECT FROM synchint.batch_topics)
		OR EXISTS (SELECT FROM `+unfinishedAttempts+`))`).Scan(&settled)
	return settled, err
}

// DevicesOf names the device of each attempt.
func (s *Store) DevicesOf(ctx context.Context, attempts []uuid.UUID) ([]DeviceName, error) {
	return query(ctx, s, asConfigured, pgx.RowToStructByPos[DeviceName],
		`SELECT tenant, recipient, device FROM synchint.attempts WHERE id = ANY ($1::uuid[])`, pgIDs(attempts))
}
