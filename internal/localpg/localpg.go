// Package localpg runs a throwaway PostgreSQL server from the installed binaries, for the demo,
// the benchmarks and the tests.
package localpg

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
)

// EnvURL names a server to use instead of starting one. Its role needs CREATEDB. The database in
// the URL is only connected to, never changed.
const EnvURL = "SYNCHINT_DATABASE_URL"

const cleanupTimeout = 30 * time.Second

// ErrExternal is the answer of Crash and Restart for a server that EnvURL names.
var ErrExternal = errors.New("the server in " + EnvURL + " is not ours to crash or restart; unset it, or set Options.Private")

// Options shape a server that we start. They do not change one that EnvURL names.
type Options struct {
	// Durable turns fsync on, for honest timings. Commits outlive Crash either way.
	Durable bool
	// Settings are postgresql.conf parameters, and win over our defaults.
	Settings map[string]string
	// TCP also listens on a free loopback port, behind a generated password. NewDatabase's URLs
	// then name that port, so that a proxy can stand in between.
	TCP bool
	// Private ignores EnvURL, for a caller that needs Crash or depends on the options above.
	Private bool
}

// Server hands out scratch databases. It is safe for concurrent use.
type Server struct {
	admin   url.URL
	cluster *cluster // nil if EnvURL names the server

	mu      sync.Mutex
	scratch map[string]string // database names by URL
}

// Start returns once the server answers. ctx bounds only the start.
func Start(ctx context.Context, options Options) (*Server, error) {
	s := &Server{scratch: map[string]string{}}
	if external := os.Getenv(EnvURL); external != "" && !options.Private {
		admin, err := url.Parse(external) // its error would quote the password
		if err != nil || (admin.Scheme != "postgres" && admin.Scheme != "postgresql") {
			return nil, errors.New(EnvURL + " must look like postgres://user:password@host:5432/database")
		}
		s.admin = *admin
		if err := execute(ctx, s.admin, "SELECT"); err != nil {
			return nil, fmt.Errorf("%s: %w", EnvURL, err)
		}
		return s, nil
	}
	cluster, err := newCluster(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("start a local PostgreSQL: %w", err)
	}
	s.cluster, s.admin = cluster, cluster.url
	return s, nil
}

// NewDatabase creates an empty database and returns its URL.
func (s *Server) NewDatabase(ctx context.Context) (string, error) {
	name := "synchint_scratch_" + strings.ToLower(rand.Text())
	database, query := s.admin, s.admin.Query()
	query.Del("dbname") // either would win over the path
	query.Del("database")
	// A connection URL reads + as itself.
	database.Path, database.RawQuery = "/"+name, strings.ReplaceAll(query.Encode(), "+", "%20")

	s.mu.Lock() // noted first, because a cancelled CREATE may still succeed
	s.scratch[database.String()] = name
	s.mu.Unlock()
	if err := execute(ctx, s.admin, "CREATE DATABASE "+name+" TEMPLATE template0"); err != nil {
		return "", fmt.Errorf("create a scratch database: %w", err)
	}
	return database.String(), nil
}

// DropDatabase drops a database by the URL that NewDatabase gave, and ends its connections.
func (s *Server) DropDatabase(ctx context.Context, databaseURL string) error {
	s.mu.Lock()
	name, ours := s.scratch[databaseURL]
	s.mu.Unlock()
	if !ours {
		return errors.New("DropDatabase takes only a URL that NewDatabase returned, and only once")
	}
	if err := execute(ctx, s.admin, "DROP DATABASE IF EXISTS "+name+" WITH (FORCE)"); err != nil {
		return fmt.Errorf("drop scratch database %s: %w", name, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.scratch, databaseURL)
	return nil
}

// Crash ends every server process at once, with no checkpoint and no flush, and keeps the files.
func (s *Server) Crash() error {
	if s.cluster == nil {
		return ErrExternal
	}
	s.cluster.crash()
	return nil
}

// Restart brings the server back at the same address, crashing it first if it is running.
func (s *Server) Restart(ctx context.Context) error {
	if err := s.Crash(); err != nil {
		return err
	}
	return s.cluster.start(ctx)
}

// Stop removes all that Start and NewDatabase made. It may be called again.
func (s *Server) Stop() (err error) {
	if s.cluster != nil {
		return s.cluster.remove()
	}
	ctx, cancel := context.WithTimeout(context.Background(), cleanupTimeout)
	defer cancel()
	s.mu.Lock()
	left := slices.Collect(maps.Keys(s.scratch))
	s.mu.Unlock()
	for _, database := range left {
		err = errors.Join(err, s.DropDatabase(ctx, database))
	}
	return err
}

func execute(ctx context.Context, database url.URL, statement string) error {
	config, err := pgx.ParseConfig(database.String())
	if err != nil {
		return err
	}
	// These are for pgxpool; a single connection would send them to the server.
	maps.DeleteFunc(config.RuntimeParams, func(name, _ string) bool { return strings.HasPrefix(name, "pool_") })
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, statement)
	return err
}
