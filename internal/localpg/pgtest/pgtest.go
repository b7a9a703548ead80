// Package pgtest gives each test an empty database on a real PostgreSQL server, one per package.
// Without a server a test fails; it never skips.
package pgtest

import (
	"context"
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/internal/localpg"
)

// poolSize does not follow the number of cores, so that concurrent tests overlap on any machine.
const poolSize = 16

var server func() (*localpg.Server, error)

// Main is the body of a package's TestMain. The server starts when a test first asks for it.
func Main(m *testing.M) {
	var started *localpg.Server
	server = sync.OnceValues(func() (_ *localpg.Server, err error) {
		started, err = localpg.Start(context.Background(), localpg.Options{})
		return started, err
	})
	code := m.Run()
	if started != nil {
		if err := started.Stop(); err != nil {
			fmt.Fprintln(os.Stderr, "pgtest:", err)
			code = 1
		}
	}
	os.Exit(code)
}

// URL returns a new empty database, which is dropped when the test ends.
func URL(t testing.TB) string {
	t.Helper()
	require.NotNil(t, server, "add `func TestMain(m *testing.M) { pgtest.Main(m) }` to this package")
	s, err := server()
	require.NoError(t, err)
	url, err := s.NewDatabase(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.DropDatabase(context.Background(), url)) })
	return url
}

// Pool returns a pool on a new empty database. Both go when the test ends.
func Pool(t testing.TB) *pgxpool.Pool {
	t.Helper()
	config, err := pgxpool.ParseConfig(URL(t))
	require.NoError(t, err)
	config.MaxConns = poolSize
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	return pool
}
