package synchint

import (
	"context"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/synchint/synchint/internal/store"
)

// Migrate creates or upgrades the synchint schema, all or nothing. Concurrent calls take turns.
// It needs no superuser and no extension.
func Migrate(ctx context.Context, pool *pgxpool.Pool) error { return store.New(pool).Migrate(ctx) }

// CheckSchema returns ErrSchema if Migrate has work to do.
func CheckSchema(ctx context.Context, pool *pgxpool.Pool) error {
	return store.New(pool).CheckSchema(ctx)
}

// Evidence settles one quarantined try. Its fields are Tenant, Attempt, Try, Outcome
// (providers.Accepted or providers.Refused), Text and GivenBy.
type Evidence = store.Evidence

// Reconcile records evidence about a quarantined try and returns the attempt's new state. Evidence
// of acceptance settles it. Evidence of refusal allows another try under the same key, within the
// original budget and deadline. If the attempt is no longer quarantined on that try, it returns
// ErrConflict and grants nothing.
func Reconcile(ctx context.Context, pool *pgxpool.Pool, evidence Evidence) (state string, err error) {
	return store.New(pool).Reconcile(ctx, evidence)
}

// Recover quarantines every unfinished attempt, and counts them. Call it after a restore or a
// failover that lost commits, before dispatch starts: the lost history may have sent any of them.
func Recover(ctx context.Context, pool *pgxpool.Pool) (int, error) {
	return store.New(pool).Recover(ctx)
}
