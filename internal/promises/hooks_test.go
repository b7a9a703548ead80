package promises

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/providers"
)

type sendFunc func(context.Context, []providers.Push) []providers.Outcome

// intercepted is a real provider with a test's code around its Send.
type intercepted struct {
	providers.Provider
	around func(ctx context.Context, pushes []providers.Push, send sendFunc) []providers.Outcome
}

func (p intercepted) Send(ctx context.Context, pushes []providers.Push) []providers.Outcome {
	return p.around(ctx, pushes, p.Provider.Send)
}

// intercept applies to the slot "ios" of Services started later.
func (w *world) intercept(around func(context.Context, []providers.Push, sendFunc) []providers.Outcome) {
	w.changeSlot("ios", func(slot *synchint.Slot) { slot.Provider = intercepted{slot.Provider, around} })
}

// gate holds goroutines until it is opened or the test ends.
type gate struct {
	world   *world
	opened  chan struct{}
	open    func()
	arrived atomic.Int64
}

func (w *world) newGate() *gate {
	opened := make(chan struct{})
	return &gate{world: w, opened: opened, open: sync.OnceFunc(func() { close(opened) })}
}

func (g *gate) pass() {
	g.arrived.Add(1)
	select {
	case <-g.opened:
	case <-g.world.ctx.Done():
	}
}

func (g *gate) await(arrivals int64) {
	g.world.t.Helper()
	g.world.until("enough wait at the gate", func() bool { return g.arrived.Load() >= arrivals })
}

// holdAcceptances keeps sends in flight: the provider has the push, and dispatch lacks the answer.
func (w *world) holdAcceptances() *gate {
	held := w.newGate()
	w.intercept(func(ctx context.Context, pushes []providers.Push, send sendFunc) []providers.Outcome {
		outcomes := send(ctx, pushes)
		if outcomes[0].Class == providers.Accepted {
			held.pass()
		}
		return outcomes
	})
	return held
}

// onCommit runs PL/pgSQL during the COMMIT of each change that puts an attempt in this state.
func (db *database) onCommit(state, body string) {
	db.t.Helper()
	db.exec(`CREATE FUNCTION on_commit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN ` + body + `; RETURN NULL; END $$;
		CREATE CONSTRAINT TRIGGER on_commit AFTER UPDATE ON synchint.attempt_spans INITIALLY DEFERRED
		FOR EACH ROW WHEN (NEW.state = '` + state + `') EXECUTE FUNCTION on_commit()`)
}

// holdSubmissions keeps each COMMIT of a submission pending until release is called.
func (db *database) holdSubmissions() (release func()) {
	db.t.Helper()
	db.onCommit("submitted", "PERFORM pg_advisory_xact_lock(7)")
	holder, err := pgx.ConnectConfig(db.ctx, db.pool.Config().ConnConfig)
	require.NoError(db.t, err)
	_, err = holder.Exec(db.ctx, `SELECT pg_advisory_lock(7)`)
	require.NoError(db.t, err)
	held, release := context.WithCancel(db.ctx) // also when the test ends, ahead of stopping its Services
	context.AfterFunc(held, func() { _ = holder.Close(context.Background()) })
	return release
}

const blockedSessions = "pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"

// failAcceptances makes storing an acceptance fail until the row of the table broken is deleted.
// The sequence failures counts how often it did.
func (db *database) failAcceptances() {
	db.t.Helper()
	db.exec(`CREATE TABLE broken AS SELECT; CREATE SEQUENCE failures`)
	db.onCommit("accepted", `IF EXISTS (SELECT FROM broken) THEN PERFORM nextval('failures'); RAISE disk_full; END IF`)
}
