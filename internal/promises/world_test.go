package promises

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	natsgo "github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/authority"
	"github.com/synchint/synchint/devices"
	"github.com/synchint/synchint/internal/localpg/pgtest"
	"github.com/synchint/synchint/nats"
	"github.com/synchint/synchint/nats/embedded"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more of them fit than there are cores. The command line still wins.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	pgtest.Main(m)
}

const tenant = "acme"

// The stages up to each place where work can be made to wait, and those after it.
var (
	toRegistered = []string{"relay", "coalesce"}
	toPrepared   = []string{"relay", "coalesce", "prepare"}
	toSubmitted  = []string{"relay", "coalesce", "prepare", "dispatch"}
	fromPrepared = []string{"dispatch", "receipts"}
)

// database is a migrated database of one test's own.
type database struct {
	t    *testing.T
	ctx  context.Context
	pool *pgxpool.Pool
}

func newDatabase(t *testing.T) *database {
	db := &database{t, t.Context(), pgtest.Pool(t)}
	require.NoError(t, synchint.Migrate(db.ctx, db.pool))
	return db
}

func (db *database) exec(sql string, args ...any) {
	db.t.Helper()
	_, err := db.pool.Exec(db.ctx, sql, args...)
	require.NoError(db.t, err)
}

func (db *database) inTx(work func(pgx.Tx) error) {
	db.t.Helper()
	require.NoError(db.t, pgx.BeginFunc(db.ctx, db.pool, work))
}

func (db *database) begin() pgx.Tx {
	db.t.Helper()
	tx, err := db.pool.Begin(db.ctx)
	require.NoError(db.t, err)
	db.t.Cleanup(func() { _ = tx.Rollback(context.Background()) })
	return tx
}

// otherPool opens the same database with other settings.
func (db *database) otherPool(change func(*pgxpool.Config)) *pgxpool.Pool {
	config := db.pool.Config()
	change(config)
	pool, err := pgxpool.NewWithConfig(db.ctx, config)
	require.NoError(db.t, err)
	db.t.Cleanup(pool.Close)
	return pool
}

func (db *database) poolWith(setting, value string) *pgxpool.Pool {
	return db.otherPool(func(config *pgxpool.Config) { config.ConnConfig.RuntimeParams[setting] = value })
}

// world is a product with its database, its NATS and the slot "ios", which has no pacing. Its
// authority allows whatever the table revoked does not list.
type world struct {
	*database
	*pushServices
	server *embedded.Server
	conn   *natsgo.Conn
	// config is what the next Service starts with.
	config   synchint.Config
	log      lockedBuffer
	revision uint64
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	return newSerialWorld(t)
}

func newSerialWorld(t *testing.T) *world {
	w := &world{database: newDatabase(t), pushServices: newPushServices(t)}
	t.Cleanup(func() {
		if t.Failed() {
			log := w.log.String()
			t.Logf("the log ends:\n%s", log[max(len(log)-3000, 0):])
		}
	})
	w.exec(`CREATE TABLE revoked (recipient text, topic text);
		CREATE FUNCTION may_sync(tenant text, recipient text, device text, topic text) RETURNS boolean LANGUAGE sql STABLE
		AS 'SELECT NOT EXISTS (SELECT FROM revoked r WHERE r.recipient = $2 AND r.topic = $4)'`)
	w.server, w.conn = startNATS(t)
	keyset, err := devices.GenerateKeyset()
	require.NoError(t, err)
	members, err := authority.SQL(w.pool, "may_sync")
	require.NoError(t, err)
	w.config = synchint.Config{Pool: w.pool, NATS: w.conn, Keyset: keyset, Authority: members, StreamMaxBytes: 32 << 20,
		Slots:    map[string]synchint.Slot{},
		Delivery: synchint.Delivery{SendTimeout: time.Minute},
		Logger:   slog.New(slog.NewTextHandler(&w.log, &slog.HandlerOptions{Level: slog.LevelDebug}))}
	w.addSlot("ios")
	return w
}

func startNATS(t *testing.T) (*embedded.Server, *natsgo.Conn) {
	server, err := embedded.Start(embedded.Options{Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	t.Cleanup(server.Stop)
	return server, connect(t, server)
}

func connect(t *testing.T, server *embedded.Server) *natsgo.Conn {
	conn, err := server.Connect(nats.Options()...)
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	return conn
}

func (w *world) changeSlot(name string, change func(*synchint.Slot)) {
	slot := w.config.Slots[name]
	change(&slot)
	w.config.Slots[name] = slot
}

func (w *world) addSlot(name string) {
	off := new(time.Duration(0))
	w.config.Slots[name] = synchint.Slot{Provider: w.provider(name), Pace: synchint.Pace{Window: off, MinGap: off, Refill: off}}
}

// start runs a Service with these stages, or with all. It returns once that is ready.
func (w *world) start(stages ...string) (stop func()) {
	w.t.Helper()
	config := w.config
	config.Stages = stages
	service, err := synchint.New(config)
	require.NoError(w.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- service.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		require.NoError(w.t, <-done)
	})
	w.t.Cleanup(stop)
	w.until("the service is ready", func() bool { return service.Ready(w.ctx) == nil })
	return stop
}

func (w *world) devices() *devices.Registry {
	return devices.NewRegistry(w.pool, w.config.Keyset, w.config.Slots)
}

func phoneOf(recipient string) devices.Name {
	return devices.Name{Tenant: tenant, Recipient: recipient, Device: "phone"}
}

// enrollIn gives each recipient's phone a new token.
func (w *world) enrollIn(slot string, recipients ...string) {
	w.t.Helper()
	w.inTx(func(tx pgx.Tx) (err error) {
		registry := w.devices().Tx(tx)
		for i := 0; i < len(recipients) && err == nil; i++ {
			err = registry.Enroll(w.ctx, w.enrollment(slot, phoneOf(recipients[i])))
		}
		return err
	})
}

func (w *world) enroll(recipients ...string) {
	w.t.Helper()
	w.enrollIn("ios", recipients...)
}

func crowd(prefix string, size int) []string {
	recipients := make([]string, size)
	for i := range recipients {
		recipients[i] = fmt.Sprintf("%s%05d", prefix, i)
	}
	return recipients
}

func intent(topic string, revision uint64, recipients ...string) synchint.Intent {
	return synchint.Intent{Tenant: tenant, Topic: topic, Revision: revision, Recipients: recipients}
}

// notify commits the intents together.
func (db *database) notify(intents ...synchint.Intent) {
	db.t.Helper()
	db.inTx(func(tx pgx.Tx) (err error) {
		for i := 0; i < len(intents) && err == nil; i++ {
			err = synchint.Notify(db.ctx, tx, intents[i])
		}
		return err
	})
}

// edit commits a new revision of the topic "doc".
func (w *world) edit(recipients ...string) {
	w.t.Helper()
	w.revision++
	w.notify(intent("doc", w.revision, recipients...))
}

// strandWork enrolls three recipients and leaves the work of each in the stream, one before each of
// coalesce, prepare and dispatch. Nothing is left running.
func (w *world) strandWork(beforeCoalesce, beforePrepare, beforeDispatch string) {
	w.t.Helper()
	w.enroll(beforeCoalesce, beforePrepare, beforeDispatch)
	strand := func(recipient, feed string, stages ...string) {
		defer w.start(stages...)()
		w.edit(recipient)
		w.awaitCount(1, "synchint.parcels WHERE sequence IS NOT NULL AND feed = '"+feed+"'")
	}
	strand(beforeDispatch, "prepared", toPrepared...)
	strand(beforePrepare, "closed", toRegistered...)
	strand(beforeCoalesce, "intents", "relay")
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
