package synchint

import (
	"context"
	"database/sql"

	"github.com/jackc/pgx/v5"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/synchint/synchint/devices"
	"github.com/synchint/synchint/internal/store"
	"github.com/synchint/synchint/pipeline"
)

type (
	// Intent is one change that a product reports.
	Intent = pipeline.Intent
	// Origin is the device that made a change.
	Origin = pipeline.Origin
)

// The conditions that callers branch on, with errors.Is.
var (
	// ErrInvalid marks bad input. It is found before any SQL runs, so a transaction survives it.
	ErrInvalid = store.ErrInvalid
	// ErrNotFound means that the named device or attempt does not exist.
	ErrNotFound = store.ErrNotFound
	// ErrConflict means that evidence came too late, or for another try.
	ErrConflict = store.ErrConflict
	// ErrSchema means that Migrate must run first.
	ErrSchema = store.ErrSchema
)

// Notify reports a change, in the transaction that makes it. If that commits, every eligible device
// reaches a recorded end; if it rolls back, nothing happens. Notify only appends: one round trip,
// no shared lock, at any isolation level. An empty list of recipients does nothing.
func Notify(ctx context.Context, tx pgx.Tx, intent Intent) error {
	return store.OnPgx(tx).Notify(ctx, intent, traceparent(ctx))
}

// NotifySQL is Notify for database/sql.
func NotifySQL(ctx context.Context, tx *sql.Tx, intent Intent) error {
	return store.OnSQL(tx).Notify(ctx, intent, traceparent(ctx))
}

// traceparent lets the push's span continue the caller's trace, if that is being recorded.
func traceparent(ctx context.Context) string {
	if !trace.SpanContextFromContext(ctx).IsSampled() {
		return ""
	}
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier["traceparent"]
}

// NextRevision returns a topic's next revision, for products without a version column. It holds a
// row lock until commit, so above READ COMMITTED the caller must retry serialization failures.
func NextRevision(ctx context.Context, tx pgx.Tx, tenant, topic string) (uint64, error) {
	return store.OnPgx(tx).NextRevision(ctx, tenant, topic)
}

// NextRevisionSQL is NextRevision for database/sql.
func NextRevisionSQL(ctx context.Context, tx *sql.Tx, tenant, topic string) (uint64, error) {
	return store.OnSQL(tx).NextRevision(ctx, tenant, topic)
}

// Synced records that a device has caught up with a topic, so it gets no push for changes up to
// that revision. It only appends, and does nothing for a device that was never enrolled.
func Synced(ctx context.Context, tx pgx.Tx, device devices.Name, topic string, revision uint64) error {
	return store.OnPgx(tx).Synced(ctx, device, topic, revision)
}

// SyncedSQL is Synced for database/sql.
func SyncedSQL(ctx context.Context, tx *sql.Tx, device devices.Name, topic string, revision uint64) error {
	return store.OnSQL(tx).Synced(ctx, device, topic, revision)
}

// Forget erases a recipient's devices, batches and attempts, and takes the recipient out of work in
// flight. Commit soon after it: stages that need those rows wait for the transaction.
func Forget(ctx context.Context, tx pgx.Tx, tenant, recipient string) error {
	return store.OnPgx(tx).Forget(ctx, tenant, recipient)
}

// ForgetSQL is Forget for database/sql.
func ForgetSQL(ctx context.Context, tx *sql.Tx, tenant, recipient string) error {
	return store.OnSQL(tx).Forget(ctx, tenant, recipient)
}

// ForgetTenant is Forget for every recipient of a tenant, and also erases its NextRevision counters.
func ForgetTenant(ctx context.Context, tx pgx.Tx, tenant string) error {
	return store.OnPgx(tx).ForgetTenant(ctx, tenant)
}

// ForgetTenantSQL is ForgetTenant for database/sql.
func ForgetTenantSQL(ctx context.Context, tx *sql.Tx, tenant string) error {
	return store.OnSQL(tx).ForgetTenant(ctx, tenant)
}
