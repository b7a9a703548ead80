package store_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/internal/localpg/pgtest"
	"github.com/synchint/synchint/internal/store"
	"github.com/synchint/synchint/pipeline"
)

func TestStatusReportsWhatHoldsTheWholeDeploymentUp(t *testing.T) {
	t.Parallel()
	ctx, pool := t.Context(), pgtest.Pool(t)
	db := store.New(pool)
	require.NoError(t, db.Migrate(ctx))
	forgotten, err := pool.Begin(ctx)
	require.NoError(t, err)
	defer func() { require.NoError(t, forgotten.Rollback(ctx)) }()
	_, err = forgotten.Exec(ctx, `SELECT pg_current_xact_id()`)
	require.NoError(t, err)

	require.NoError(t, db.Trip(ctx, store.AuthorityBreaker, "authority_unavailable", time.Hour, false))
	for range 3 {
		require.NoError(t, db.SetAside(ctx, pipeline.SetAside{Stage: "prepare"}))
	}
	_, err = pool.Exec(ctx, `INSERT INTO synchint.breakers (name, trips, reason, open_until, expires_at)
		VALUES ('ios', 1, 'Shutdown', now(), now() + '1 hour'), ('lapsed', 1, 'Shutdown', now(), now())`)
	require.NoError(t, err)

	status, err := db.Status(ctx, nil)
	require.NoError(t, err)
	require.Equal(t, []string{"authority", "down"}, []string{status.Authority.Name, status.Authority.State})
	require.Len(t, status.Slots, 1)
	require.Equal(t, []string{"ios", "probing"}, []string{status.Slots[0].Name, status.Slots[0].State})
	require.Equal(t, store.Count{Count: 3}, status.SetAside)
	require.GreaterOrEqual(t, status.OldestXminAge, int64(5))
}
