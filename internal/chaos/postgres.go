//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/synchint/synchint/internal/localpg"
)

// database is a lane's PostgreSQL.
type database struct {
	server *localpg.Server
	// pool is the product's. It goes through PgBouncer if the lane has one, and never through the proxy.
	pool *pgxpool.Pool
	// url is synchint's, and leads through proxy.
	url   string
	proxy *proxy
}

func (l *lane) startDatabase(ctx context.Context) (err error) {
	db := &l.database
	if db.server, err = localpg.Start(ctx, localpg.Options{Durable: true, TCP: true, Private: true}); err != nil {
		return err
	}
	direct, err := db.server.NewDatabase(ctx)
	if err != nil {
		return err
	}
	address, err := url.Parse(direct)
	if err != nil {
		return err
	}
	password, _ := address.User.Password()
	l.secrets.add(password)
	if l.topology == pooled {
		if address.Host, err = l.startPgBouncer(address); err != nil {
			return err
		}
	}
	config, err := pgxpool.ParseConfig(address.String())
	if err != nil {
		return err
	}
	if config.MaxConns = 12; l.topology == pooled {
		config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	}
	if db.pool, err = pgxpool.NewWithConfig(ctx, config); err != nil {
		return err
	}
	if db.proxy, err = newProxy(ctx, l.ports.ip, address.Host); err != nil {
		return err
	}
	address.Host = db.proxy.address()
	db.url = address.String()
	return eventually(ctx, func(ctx context.Context) error {
		_, err := db.pool.Exec(ctx, `CREATE TABLE IF NOT EXISTS commits (tenant text, id integer, PRIMARY KEY (tenant, id))`)
		return err
	})
}

// The default server_login_retry of 15 s would be most of the time to recover from a crash, and
// SCRAM would spend PgBouncer's one thread on the logins that follow a fault.
const pgBouncerConfig = `[databases]
* = host=%s port=%s
[pgbouncer]
listen_addr = %s
listen_port = %s
unix_socket_dir =
auth_type = md5
auth_file = %s
pool_mode = transaction
max_client_conn = 300
server_login_retry = 1
log_connections = 0
log_disconnections = 0
`

// nobody runs PgBouncer, which refuses to run as root.
const nobody = 65534

func (l *lane) startPgBouncer(server *url.URL) (address string, err error) {
	binary, err := exec.LookPath("pgbouncer")
	if err != nil {
		if binary, err = exec.LookPath("/usr/sbin/pgbouncer"); err != nil {
			return "", errors.New("pgbouncer is not installed; install the package of that name")
		}
	}
	address = l.ports.next()
	host, port, _ := net.SplitHostPort(address)
	password, _ := server.User.Password()
	users, config := filepath.Join(l.dir, "pgbouncer-users"), filepath.Join(l.dir, "pgbouncer.ini")
	bouncer := l.newProcess("pgbouncer", nil, binary, config)
	err = errors.Join(l.ports.release(),
		os.WriteFile(users, fmt.Appendf(nil, "%q %q\n", server.User.Username(), password), 0o600),
		os.WriteFile(config, fmt.Appendf(nil, pgBouncerConfig, server.Hostname(), server.Port(), host, port, users), 0o600))
	if os.Getuid() == 0 {
		bouncer.user = &syscall.Credential{Uid: nobody, Gid: nobody}
		err = errors.Join(err, os.Chown(l.dir, nobody, nobody), os.Chown(users, nobody, nobody), os.Chown(config, nobody, nobody))
	}
	return address, errors.Join(err, bouncer.start())
}

// One statement, so that work on its way from one table to the next is seen in one of them.
const selectUnfinished = `
SELECT concat_ws(', ',
    nullif((SELECT count(*) FROM synchint.outbox), 0) || ' outbox rows',
    nullif((SELECT count(*) FROM synchint.parcels), 0) || ' parcels',
    nullif((SELECT count(*) FROM synchint.batch_topics), 0) || ' topics in open batches',
    (SELECT string_agg(n || ' attempts ' || state, ', ') FROM (
        SELECT state, count(*) AS n FROM synchint.attempt_states
        WHERE id >= synchint.first_id_at($1) AND synchint.unfinished(state) GROUP BY state) a))`

// awaitConvergence waits until no work is left.
func (db *database) awaitConvergence(ctx context.Context, h *history) error {
	return eventually(ctx, func(ctx context.Context) error {
		var left string
		if err := db.pool.QueryRow(ctx, selectUnfinished, h.began).Scan(&left); err != nil || left == "" {
			return err
		}
		return errors.New(left)
	})
}

// readRecords adds to the history what the tables say, and the fate of commits that went unanswered.
func (db *database) readRecords(ctx context.Context, h *history) error {
	return eventually(ctx, func(ctx context.Context) error {
		var (
			name  deviceName
			a     attempt
			state string
			id    int
		)
		for _, d := range h.devices {
			d.attempts = nil
		}
		each := func(sql string, fields []any, use func()) error {
			rows, _ := db.pool.Query(ctx, sql, h.tenants) // the error shows in ForEachRow
			_, err := pgx.ForEachRow(rows, fields, func() error { use(); return nil })
			return err
		}
		return errors.Join(
			each(`SELECT tenant, recipient, device, state, coalesce(reason, ''), tries, topics, revisions::bigint[]
				FROM synchint.attempts WHERE tenant = ANY ($1) ORDER BY batch_revision`,
				[]any{&name.tenant, &name.recipient, &name.device, &a.state, &a.reason, &a.tries, &a.topics, &a.revisions},
				func() { h.devices[name].attempts = append(h.devices[name].attempts, a) }),
			each(`SELECT tenant, recipient, device, state::text FROM synchint.devices WHERE tenant = ANY ($1)`,
				[]any{&name.tenant, &name.recipient, &name.device, &state},
				func() { h.devices[name].recordedDead = state == "dead" }),
			each(`SELECT id FROM commits WHERE tenant = ANY ($1)`, []any{&id},
				func() { h.transactions[id].committed = true }))
	})
}
