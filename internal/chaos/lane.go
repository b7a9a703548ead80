//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/devices"
)

// topology is how synchint is deployed.
type topology string

const (
	replicated topology = "replicas"
	split      topology = "stages"
	pooled     topology = "pgbouncer"
)

var topologies = []topology{replicated, split, pooled}

// lane is one whole deployment, which runs seed after seed.
type lane struct {
	build    build
	topology topology
	dir      string
	ports    ports
	cancel   context.CancelFunc

	database  database
	broker    broker
	providers providerSet
	authority productAuthority
	replicas  []replica
	client    http.Client
	// processes are all of the lane's but PostgreSQL. logRead is how much of each one's log has been checked.
	processes []*process
	logRead   map[string]int

	natsPassword, apiKey string
	// secrets must never show in a message, a log or a reply.
	secrets *secrets
	current atomic.Pointer[workload]
}

// replica is a synchint process.
type replica struct {
	*process
	url       string
	servesAPI bool
}

// startLane returns the lane even with an error, for the caller to close.
func startLane(ctx context.Context, b build, t topology) (l *lane, err error) {
	l = &lane{build: b, topology: t, logRead: map[string]int{}, secrets: newSecrets(),
		ports:  ports{ip: fmt.Sprintf("127.%d.%d.1", 1+mathrand.N(254), mathrand.N(256))},
		client: http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{MaxIdleConnsPerHost: 16}}}
	ctx, l.cancel = context.WithCancel(ctx)
	l.natsPassword, l.apiKey, l.authority.token, l.authority.workload = l.secret(), l.secret(), l.secret(), &l.current
	if l.dir, err = os.MkdirTemp("", "synchint-chaos-"+string(t)+"-"); err != nil {
		return l, err
	}
	for _, start := range []func(context.Context) error{l.startBroker, l.startDatabase, l.startProviders, l.startReplicas} {
		if err := start(ctx); err != nil {
			return l, fmt.Errorf("start a lane in %s: %w", l.dir, err)
		}
	}
	return l, nil
}

func (l *lane) secret() string {
	secret := rand.Text() + rand.Text()
	l.secrets.add(secret)
	return secret
}

func (l *lane) newProcess(name string, env []string, args ...string) *process {
	p := &process{name: name, dir: l.dir, args: args, env: env}
	l.processes = append(l.processes, p)
	return p
}

const (
	maxTries    = 5
	sendTimeout = 3 * time.Second
)

// configure writes the deployed file with delivery and slots appended, and returns its variables.
func (l *lane) configure(ctx context.Context, path string) (env []string, err error) {
	listener, err := net.Listen("tcp", l.ports.ip+":0")
	if err != nil {
		return nil, err
	}
	server := &http.Server{Handler: &l.authority}
	context.AfterFunc(ctx, func() { server.Close() })
	go func() { _ = server.Serve(listener) }() // ends with ErrServerClosed

	keyset, err := devices.GenerateKeyset()
	if err != nil {
		return nil, err
	}
	keys, err := keyset.Export()
	deployed, readErr := os.ReadFile(l.build.deployed("synchint.yaml"))
	if err := errors.Join(err, readErr); err != nil {
		return nil, err
	}
	l.secrets.add(string(keys))
	keysetFile := filepath.Join(l.dir, "keyset.json")
	config := fmt.Appendf(deployed, "delivery: {max_tries: %d, send_timeout: %s}\nslots:\n%s", maxTries, sendTimeout, l.providers.slots)
	return []string{"DATABASE_URL=" + l.database.url, "KEYSET_FILE=" + keysetFile, "NATS_URL=" + l.broker.url, "NATS_PASSWORD=" + l.natsPassword,
			"API_KEY=" + l.apiKey, "AUTHORITY_URL=http://" + listener.Addr().String(), "AUTHORITY_TOKEN=" + l.authority.token},
		errors.Join(os.WriteFile(keysetFile, keys, 0o600), os.WriteFile(path, config, 0o600))
}

func (l *lane) startReplicas(ctx context.Context) error {
	config := filepath.Join(l.dir, "synchint.yaml")
	env, err := l.configure(ctx, config)
	if err != nil {
		return err
	}
	command := func(name string, args ...string) replica {
		listen := l.ports.next()
		p := l.newProcess(name, append([]string{"HTTP_LISTEN=" + listen}, env...), append([]string{l.build.synchint}, append(args, "--config", config)...)...)
		return replica{p, "http://" + listen, name == "http" || strings.HasPrefix(name, "replica")}
	}
	// Several at once, as when each replica migrates before it serves.
	var migrations []*process
	for i := range 3 {
		migrations = append(migrations, command(fmt.Sprintf("migrate-%d", i+1), "migrate").process)
		if l.topology != split {
			l.replicas = append(l.replicas, command(fmt.Sprintf("replica-%d", i+1), "serve"))
		}
	}
	if l.topology == split {
		for _, stage := range append(synchint.StageNames(), "http") {
			l.replicas = append(l.replicas, command(stage, "serve", "--stages", stage))
		}
	}
	if err := errors.Join(l.ports.release(), startAll(migrations)); err != nil {
		return err
	}
	for _, migration := range migrations {
		err = errors.Join(err, migration.wait(ctx))
		migration.died.Store(false)
	}
	for _, r := range l.replicas {
		if err == nil {
			err = r.start()
		}
	}
	return err
}

// awaitHealth waits until every part works, so that a seed's faults are its own.
func (l *lane) awaitHealth(ctx context.Context) error {
	for _, r := range l.replicas {
		if err := l.awaitReady(ctx, r); err != nil {
			return err
		}
	}
	return l.broker.awaitWhole(ctx)
}

// readLogs adds to the history what has been logged since the last seed.
func (l *lane) readLogs(h *history) error {
	for _, p := range l.processes {
		text, err := os.ReadFile(p.logPath())
		if err != nil {
			return err
		}
		h.texts[p.logPath()], l.logRead[p.name] = text[l.logRead[p.name]:], len(text)
	}
	return nil
}

// close keeps the lane's files if they explain a failure.
func (l *lane) close(keepFiles bool) (err error) {
	for _, p := range l.processes {
		p.kill()
	}
	l.cancel()
	l.broker.conn.Close()
	if l.database.pool != nil {
		l.database.pool.Close()
	}
	if l.database.server != nil {
		err = l.database.server.Stop()
	}
	if keepFiles {
		return err
	}
	return errors.Join(err, os.RemoveAll(l.dir))
}
