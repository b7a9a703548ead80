package config

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// OpenPool returns a pool that connects when it is first used.
func (f *File) OpenPool(ctx context.Context) (*pgxpool.Pool, error) {
	if f.DatabaseURL == "" {
		return nil, errors.New("database_url is required, such as postgres://user:password@host:5432/database")
	}
	config, err := pgxpool.ParseConfig(f.DatabaseURL)
	if err != nil { // its message may quote the password
		return nil, errors.New("database_url cannot be parsed; write postgres://user:password@host:5432/database, " +
			"percent-encode special characters in the password, and check that any certificate files exist")
	}
	if !strings.Contains(f.DatabaseURL, "pool_max_conns") {
		config.MaxConns = int32(min(16+2*len(f.Slots), 48))
	}
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = 5 * time.Second
	}
	if config.ConnConfig.RuntimeParams["application_name"] == "" {
		config.ConnConfig.RuntimeParams["application_name"] = "synchint"
	}
	if !strings.Contains(f.DatabaseURL, "default_query_exec_mode") {
		config.BeforeConnect = new(poolerProbe).configure
	}
	return pgxpool.NewWithConfig(ctx, config)
}

// poolerProbe avoids named prepared statements behind a pooler, where the next transaction may run
// on a connection that lacks them. A pooler gives itself away by announcing a process id of its own.
type poolerProbe struct {
	mu            sync.Mutex
	known, pooled bool
}

func (p *poolerProbe) configure(ctx context.Context, config *pgx.ConnConfig) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.known {
		conn, err := pgx.ConnectConfig(ctx, config)
		if err != nil {
			return err
		}
		defer conn.Close(ctx)
		var pid uint32
		if err := conn.QueryRow(ctx, "SELECT pg_backend_pid()", pgx.QueryExecModeSimpleProtocol).Scan(&pid); err != nil {
			return err
		}
		p.known, p.pooled = true, pid != conn.PgConn().PID()
	}
	if p.pooled {
		config.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	}
	return nil
}
