// Package devices enrolls devices and keeps their push tokens sealed.
//
// A token is encrypted with AES-256-GCM and bound to its tenant, recipient, device and slot. Each
// enrollment raises the device's generation, so a provider's verdict on an earlier token cannot
// touch a later one.
package devices

import (
	"context"
	"database/sql"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/synchint/synchint/internal/store"
	"github.com/synchint/synchint/pipeline"
)

type (
	// Name is a device's Tenant, Recipient and Device.
	Name = store.DeviceName
	// Preferences are a device's Muted, SuppressedUntil and ExpiresAt. Zero times mean no limit.
	Preferences = store.Preferences
)

var (
	// ErrInvalid marks bad input. The message names the field.
	ErrInvalid = store.ErrInvalid
	// ErrNotFound means that the device is not enrolled.
	ErrNotFound = store.ErrNotFound
)

// Registry is safe for concurrent use. Each call is a transaction of its own, unless the Registry
// came from Tx or SQLTx.
type Registry struct {
	store  *store.Store
	call   store.Caller
	keyset *Keyset
	slots  map[string]pipeline.Slot
}

// NewRegistry does no I/O and needs no NATS, so a product can enroll devices without running stages.
func NewRegistry(pool *pgxpool.Pool, keyset *Keyset, slots map[string]pipeline.Slot) *Registry {
	own := store.New(pool)
	return &Registry{own, own.Call, keyset, slots}
}

// Tx returns a Registry whose Enroll, SetPreferences and Remove run in the caller's transaction.
func (r *Registry) Tx(tx pgx.Tx) *Registry {
	return &Registry{r.store, store.OnPgx(tx), r.keyset, r.slots}
}

// SQLTx is Tx for database/sql.
func (r *Registry) SQLTx(tx *sql.Tx) *Registry {
	return &Registry{r.store, store.OnSQL(tx), r.keyset, r.slots}
}

// Enroll replaces the device's enrollment, preferences included, and revives a dead or paused one.
// Unless the slot has SharedTokens, it retires the token's other enrollments in the tenant.
func (r *Registry) Enroll(ctx context.Context, enrollment Enrollment) error {
	row, err := r.rowFor(enrollment)
	if err != nil {
		return err
	}
	return r.call.Enroll(ctx, row)
}

// SetPreferences replaces an enrolled device's preferences and keeps its token.
func (r *Registry) SetPreferences(ctx context.Context, name Name, preferences Preferences) error {
	return r.call.SetPreferences(ctx, name, preferences)
}

// Remove erases a device's token. Its history stays until it is pruned or the recipient is
// forgotten. Removing an unknown device does nothing.
func (r *Registry) Remove(ctx context.Context, name Name) error {
	return r.call.RemoveDevice(ctx, name)
}
