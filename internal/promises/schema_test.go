package promises

import (
	"context"
	"crypto/rand"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/devices"
	"github.com/synchint/synchint/internal/localpg/pgtest"
)

func TestConcurrentMigrationsTakeTurns(t *testing.T) {
	t.Parallel()
	db := &database{t, t.Context(), pgtest.Pool(t)}
	pool := db.poolWith("default_transaction_isolation", "serializable")
	var migrations errgroup.Group
	for range 8 {
		migrations.Go(func() error { return synchint.Migrate(db.ctx, pool) })
	}
	require.NoError(t, migrations.Wait())
	assert.NoError(t, synchint.CheckSchema(db.ctx, pool))
}

func TestSchemaThatNeedsMigratingSaysSo(t *testing.T) {
	w := newWorld(t)
	refused := func(err error) {
		t.Helper()
		assert.ErrorIs(t, err, synchint.ErrSchema)
		assert.ErrorContains(t, err, "synchint migrate")
	}
	run := func() error {
		service, err := synchint.New(w.config)
		require.NoError(t, err)
		ctx, cancel := context.WithTimeout(w.ctx, patience)
		defer cancel()
		return service.Run(ctx)
	}
	w.exec(`INSERT INTO synchint.migrations VALUES (999)`)
	require.NoError(t, synchint.CheckSchema(w.ctx, w.pool), "an old replica keeps working on a newer schema")
	w.exec(`DELETE FROM synchint.migrations WHERE version > 1`)
	refused(run())

	w.exec(`DROP SCHEMA synchint CASCADE`)
	refused(run())
	refused(synchint.Notify(w.ctx, w.begin(), intent("doc", 1, "ann")))
	refused(w.devices().Enroll(w.ctx, w.enrollment("ios", phoneOf("ann"))))
}

// newRole returns a role with no rights, and a pool that acts as it.
func (db *database) newRole() (string, *pgxpool.Pool) {
	role := "synchint_test_" + strings.ToLower(rand.Text())
	db.exec(`CREATE ROLE ` + role + `; GRANT ` + role + ` TO CURRENT_USER`)
	db.t.Cleanup(func() {
		_, err := db.pool.Exec(context.Background(), `DROP OWNED BY `+role+` CASCADE; DROP ROLE `+role)
		require.NoError(db.t, err)
	})
	return role, db.poolWith("role", role)
}

func TestNeitherOwnerNorProductNeedsMoreThanItsOwnRights(t *testing.T) {
	w := newWorld(t)
	owner, ownerPool := w.newRole()
	product, productPool := w.newRole()
	w.exec(`DROP SCHEMA synchint CASCADE; CREATE SCHEMA synchint AUTHORIZATION ` + owner)
	require.NoError(t, synchint.Migrate(w.ctx, ownerPool))
	w.config.Pool = ownerPool
	w.start()
	asProduct := func(statement string) error {
		_, err := productPool.Exec(w.ctx, statement)
		return err
	}

	w.exec(`GRANT USAGE ON SCHEMA synchint TO ` + product)
	for _, call := range []string{`notify('acme', 'doc', 1, '{ann}')`, `forget('acme')`, `remove_device('acme', 'ann', 'phone')`} {
		require.ErrorContains(t, asProduct("SELECT synchint."+call), "permission denied", "nothing is granted to everyone")
	}
	require.Empty(t, w.texts("proname", `pg_proc WHERE pronamespace = 'synchint'::regnamespace AND prosecdef
		AND (has_function_privilege($1, oid, 'EXECUTE') OR NOT proconfig @> '{"search_path=pg_catalog, pg_temp"}')`, product))

	w.exec(`GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA synchint TO ` + product)
	require.NoError(t, pgx.BeginFunc(w.ctx, productPool, func(tx pgx.Tx) error {
		registry := w.devices().Tx(tx)
		require.NoError(t, registry.Enroll(w.ctx, w.enrollment("ios", phoneOf("ann"))))
		require.NoError(t, registry.SetPreferences(w.ctx, phoneOf("ann"), devices.Preferences{}))
		require.NoError(t, registry.Remove(w.ctx, phoneOf("bob")))
		require.NoError(t, synchint.Synced(w.ctx, tx, phoneOf("ann"), "doc", 0))
		revision, err := synchint.NextRevision(w.ctx, tx, tenant, "doc")
		require.NoError(t, err)
		return synchint.Notify(w.ctx, tx, intent("doc", revision, "ann"))
	}))
	w.await("ann accepted 1")
	assert.ErrorContains(t, asProduct(`SELECT sealed_token FROM synchint.devices`), "permission denied")
	require.NoError(t, asProduct(`SELECT synchint.forget('acme')`))
	assert.Empty(t, w.attempts())
	w.awaitSweep()
	assert.NotContains(t, w.log.String(), "permission denied")
}
