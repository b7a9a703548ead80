package pgtest_test

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/internal/localpg/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestEachPoolHasItsOwnEmptyDatabase(t *testing.T) {
	for range 2 {
		_, err := pgtest.Pool(t).Exec(t.Context(), "CREATE TABLE notes ()")
		require.NoError(t, err)
	}
}

func TestTheDatabaseGoesWithItsTest(t *testing.T) {
	var url string
	t.Run("owner", func(t *testing.T) { url = pgtest.URL(t) })
	_, err := pgx.Connect(t.Context(), url)
	require.ErrorContains(t, err, "SQLSTATE 3D000")
}
