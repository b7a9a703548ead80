package devices

import (
	"context"
	"fmt"
	"time"

	"github.com/synchint/synchint/internal/store"
)

// MaxImport bounds one call of Import, whose transaction takes a lock per token.
const MaxImport = 500

// Imported is an enrollment from another system's records.
type Imported struct {
	Enrollment
	// RegisteredAt is when the device registered there. Zero counts as older than anything stored.
	RegisteredAt time.Time
}

// Import stores enrollments in one transaction, and reports for each whether it was stored. One
// that is no newer than what is known of its device or its token is not. If any fails Check,
// none is stored.
func (r *Registry) Import(ctx context.Context, enrollments []Imported) (stored []bool, err error) {
	if len(enrollments) > MaxImport {
		return nil, store.Invalid("an import takes at most %d enrollments a call, got %d", MaxImport, len(enrollments))
	}
	rows := make([]Sealed, len(enrollments))
	for i, imported := range enrollments {
		if rows[i], err = r.Seal(imported); err != nil {
			return nil, fmt.Errorf("enrollment %d: %w", i, err)
		}
	}
	return r.ImportSealed(ctx, rows)
}

// The rest is Import in steps, for a caller that weighs a whole file before it stores any of it.

type (
	// Sealed is an imported enrollment whose token is encrypted, so it may wait on disk.
	Sealed = store.Enrollment
	// Standing says whether something as new is known of an enrollment's Device or of its Token.
	Standing = store.Standing
)

// Seal checks an enrollment and encrypts its token, with no I/O.
func (r *Registry) Seal(imported Imported) (Sealed, error) {
	row, err := r.rowFor(imported.Enrollment)
	if row.RegisteredAt = imported.RegisteredAt; row.RegisteredAt.IsZero() {
		row.RegisteredAt = time.Unix(0, 0)
	}
	return row, err
}

// Standings compares enrollments with what is stored, and changes nothing.
func (r *Registry) Standings(ctx context.Context, rows []Sealed) ([]Standing, error) {
	return r.store.Standings(ctx, rows)
}

// ImportSealed is Import for at most MaxImport sealed enrollments.
func (r *Registry) ImportSealed(ctx context.Context, rows []Sealed) (stored []bool, err error) {
	return r.store.EnrollMany(ctx, rows)
}

// ImportMoved records devices whose token has since gone to another. The record keeps a later
// import from giving the token back.
func (r *Registry) ImportMoved(ctx context.Context, rows []Sealed) error {
	return r.store.RecordMoved(ctx, rows)
}
