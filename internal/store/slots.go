package store

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/synchint/synchint/pipeline"
	"github.com/synchint/synchint/providers"
)

// Slot is a configured slot, as the tables need it.
type Slot struct {
	pipeline.Slot
	Name     string
	Identity int64
}

// Slots lists configured slots by name.
func Slots(configured map[string]pipeline.Slot) []Slot {
	return column(slices.Sorted(maps.Keys(configured)), func(name *string) Slot {
		slot := configured[*name]
		return Slot{slot, *name, Identity(slot.Provider.Info())}
	})
}

// Identity is the stored form of a provider and its app identity.
func Identity(info providers.Info) int64 {
	sum := sha256.Sum256([]byte(info.Name + "\x00" + info.Identity))
	return int64(binary.BigEndian.Uint64(sum[:]))
}

func slotNames(slots []Slot) []string { return column(slots, func(s *Slot) string { return s.Name }) }

// SlotLoad is what waits for a slot, and whether more may go.
type SlotLoad struct {
	// NextBatch and NextRetry are the time until the first is due: negative if overdue, nil if none.
	NextBatch *time.Duration
	NextRetry *time.Duration
	InFlight  int
	// Breaker is the worse of the slot's and the authority's.
	Breaker BreakerState
}

// Room is how many attempts may be set going, given a cap on those in flight.
func (l SlotLoad) Room(maxInFlight int) int {
	switch l.Breaker {
	case BreakerClosed:
		return max(maxInFlight-l.InFlight, 0)
	case BreakerHalfOpen:
		return max(1-l.InFlight, 0) // one probe, or the breaker would never close
	default:
		return 0
	}
}

// Loads returns each slot's load, in order, with one query.
func (s *Store) Loads(ctx context.Context, slots []Slot) ([]SlotLoad, error) {
	rows, _ := s.pool.Query(ctx, `SELECT * FROM synchint.slot_loads($1)`, slotNames(slots)) // the error shows in CollectRows
	return pgx.CollectRows(rows, pgx.RowToStructByPos[SlotLoad])
}
