package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/synchint/synchint/providers"
)

// DeviceName names one installation of a recipient's app.
type DeviceName struct {
	Tenant    string
	Recipient string
	Device    string
}

func (n DeviceName) pairs() []string {
	return []string{"tenant", n.Tenant, "recipient", n.Recipient, "device", n.Device}
}

// Check refuses a name with an empty or over-long id.
func (n DeviceName) Check() error { return CheckIDs(n.pairs()...) }

// Preferences say when a device is not to be woken. Zero times mean no limit.
type Preferences struct {
	Muted           bool
	SuppressedUntil time.Time
	// ExpiresAt ends the enrollment, as when the login behind it ends.
	ExpiresAt time.Time
}

// SealedToken is an encrypted token, with the device and slot that it is bound to.
type SealedToken struct {
	DeviceName
	Slot   string
	KeyID  string
	Sealed []byte
}

// Enrollment is a device's row, ready to store.
type Enrollment struct {
	SealedToken
	Preferences
	Platform providers.Platform
	// Fingerprints are the token's under every key, the sealing key's first.
	Fingerprints []uuid.UUID
	// RegisteredAt is zero for a live enrollment, which replaces whatever is stored.
	RegisteredAt time.Time
}

const enroll = `SELECT synchint.enroll($1, $2, $3, $4, $5, $6, $7, $8::text[]::uuid[], $9, $10, $11, $12)`

func (e *Enrollment) args() []any {
	return []any{e.Tenant, e.Recipient, e.Device, e.Slot, string(e.Platform), e.KeyID, e.Sealed,
		uuid.UUIDs(e.Fingerprints).Strings(), e.Muted, nullTime(e.SuppressedUntil), nullTime(e.ExpiresAt), nullTime(e.RegisteredAt)}
}

// Enroll stores an enrollment and retires the token's others.
func (call Caller) Enroll(ctx context.Context, enrollment Enrollment) error {
	return call(ctx, new(bool), enroll, enrollment.args()...)
}

// EnrollMany stores enrollments in order, in one transaction, and reports which were not outdated.
func (s *Store) EnrollMany(ctx context.Context, enrollments []Enrollment) ([]bool, error) {
	stored := make([]bool, len(enrollments))
	return stored, explainSchema(s.transact(ctx, asConfigured, func(batch *pgx.Batch) {
		for i := range enrollments {
			batch.Queue(enroll, enrollments[i].args()...).QueryRow(func(row pgx.Row) error { return row.Scan(&stored[i]) })
		}
	}))
}

// SetPreferences replaces an enrolled device's preferences.
func (call Caller) SetPreferences(ctx context.Context, device DeviceName, p Preferences) error {
	if err := device.Check(); err != nil {
		return err
	}
	var found bool
	err := call(ctx, &found, `SELECT synchint.set_preferences($1, $2, $3, $4, $5, $6)`,
		device.Tenant, device.Recipient, device.Device, p.Muted, nullTime(p.SuppressedUntil), nullTime(p.ExpiresAt))
	if err == nil && !found {
		return notEnrolled(device)
	}
	return err
}

func notEnrolled(device DeviceName) error {
	return fmt.Errorf("%w: device %q of recipient %q is not enrolled", ErrNotFound, device.Device, device.Recipient)
}

// RemoveDevice erases a device's token. Removing an unknown device does nothing.
func (call Caller) RemoveDevice(ctx context.Context, device DeviceName) error {
	if err := device.Check(); err != nil {
		return err
	}
	return call(ctx, void(), `SELECT synchint.remove_device($1, $2, $3)::text`, device.Tenant, device.Recipient, device.Device)
}

// Target is what a push needs of an enrollment.
type Target struct {
	SealedToken
	Platform   providers.Platform
	Group      string
	Generation int64
	EnrolledAt time.Time
}

const selectTarget = `
SELECT slot, key_id, sealed_token, platform, coalesce(push_group, ''), generation, enrolled_at
FROM synchint.devices WHERE (tenant, recipient, device) = ($1, $2, $3) AND state = 'active'`

// Target returns one device's enrollment, or ErrNotFound.
func (s *Store) Target(ctx context.Context, device DeviceName) (t Target, err error) {
	t.DeviceName = device
	err = s.pool.QueryRow(ctx, selectTarget, device.Tenant, device.Recipient, device.Device).
		Scan(&t.Slot, &t.KeyID, &t.Sealed, &t.Platform, &t.Group, &t.Generation, &t.EnrolledAt)
	if errors.Is(err, pgx.ErrNoRows) {
		return t, notEnrolled(device)
	}
	return t, explainSchema(err)
}
