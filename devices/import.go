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
	rows := make([]store.Enrollment, len(enrollments))
	for i, imported := range enrollments {
		if rows[i], err = r.rowFor(imported.Enrollment); err != nil {
			return nil, fmt.Errorf("enrollment %d: %w", i, err)
		}
		if rows[i].RegisteredAt = imported.RegisteredAt; imported.RegisteredAt.IsZero() {
			rows[i].RegisteredAt = time.Unix(0, 0)
		}
	}
	return r.store.EnrollMany(ctx, rows)
}
