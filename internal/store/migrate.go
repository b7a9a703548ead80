package store

import (
	"context"
	"embed"
	"fmt"
	"io/fs"

	"github.com/jackc/pgx/v5"
)

//go:embed migrations/*.sql
var migrationFiles embed.FS

// migrations are in order; the nth takes the schema to version n. The pattern is constant and valid.
var migrations, _ = fs.Glob(migrationFiles, "migrations/*.sql")

// The lock is the transaction's, so it makes concurrent calls take turns even through a pooler.
// The schema is looked up first because IF NOT EXISTS would still demand the right to create one.
const beginMigration = `
SELECT pg_advisory_xact_lock(hashtextextended('synchint.migrate', 0));
DO $$ BEGIN
    IF to_regnamespace('synchint') IS NULL THEN CREATE SCHEMA synchint; END IF;
END $$;
CREATE TABLE IF NOT EXISTS synchint.migrations (
    version    integer PRIMARY KEY,
    applied_at timestamptz NOT NULL DEFAULT now()
)`

const selectVersion = `SELECT coalesce(max(version), 0) FROM synchint.migrations`

// Migrate applies the missing migrations, all or none.
func (s *Store) Migrate(ctx context.Context) error {
	return pgx.BeginTxFunc(ctx, s.pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, beginMigration); err != nil {
			return err
		}
		var version int
		if err := tx.QueryRow(ctx, selectVersion).Scan(&version); err != nil {
			return err
		}
		for ; version < len(migrations); version++ {
			script, err := migrationFiles.ReadFile(migrations[version])
			if err != nil {
				return err
			}
			if _, err := tx.Exec(ctx, string(script)); err != nil {
				return fmt.Errorf("%s: %w", migrations[version], err)
			}
			if _, err := tx.Exec(ctx, `INSERT INTO synchint.migrations VALUES ($1)`, version+1); err != nil {
				return err
			}
		}
		return nil
	})
}

// CheckSchema returns ErrSchema if a migration is missing. A newer schema passes, so that old
// replicas keep working during an upgrade.
func (s *Store) CheckSchema(ctx context.Context) error {
	var version int
	if err := s.pool.QueryRow(ctx, selectVersion).Scan(&version); err != nil {
		return explainSchema(err)
	}
	if version < len(migrations) {
		return fmt.Errorf("%w: it is at version %d and this build needs %d; run `synchint migrate` or call synchint.Migrate",
			ErrSchema, version, len(migrations))
	}
	return nil
}
