// Package coalesce gathers changes into one open batch per device, and closes batches when they are due.
//
// Handling a parcel is one transaction that retires its row, so after a crash or a redelivery it
// happens whole or not at all. Closing is one transaction too: it freezes batches, registers their
// attempts and appends their parcel for the relay.
package coalesce

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/synchint/synchint/internal/store"
	"github.com/synchint/synchint/pipeline"
)

// Name is the stage's name.
const Name = "coalesce"

// Config holds what the stage needs. Every field but Delivery is required.
type Config struct {
	Pool     *pgxpool.Pool
	Slots    map[string]pipeline.Slot
	Delivery pipeline.Delivery
	// WakeRelay is called when a parcel has been appended.
	WakeRelay func()
	Logger    *slog.Logger
}

// Coalescer is the stage and its closer.
type Coalescer struct {
	config Config
	store  *store.Store
	slots  []store.Slot
	// turns are by slot, and belong to the closer.
	turns  []turn
	opened pipeline.Signal
	// rest is the slack that batching may add to a batch's window.
	rest time.Duration
	// busyUntil is when the closer could first take a new batch. Until then, changes may gather.
	busyUntil atomic.Pointer[time.Time]
}

// New does no I/O.
func New(config Config) *Coalescer {
	config.Delivery = config.Delivery.WithDefaults()
	c := &Coalescer{config: config, store: store.New(config.Pool), slots: store.Slots(config.Slots),
		turns: make([]turn, len(config.Slots)), opened: pipeline.NewSignal(), rest: 25 * time.Millisecond}
	for _, slot := range c.slots {
		c.rest = min(c.rest, max(slot.Window()/50, 8*time.Millisecond))
	}
	return c
}

// Stage returns the consumer of intents. RunCloser must run beside it.
func (c *Coalescer) Stage() pipeline.Stage {
	stage := pipeline.NewStage(Name, pipeline.Intents, func(ctx context.Context, parcel pipeline.Parcel[pipeline.Intent]) error {
		written, err := c.store.Coalesce(ctx, parcel.Rows, c.slots)
		if written > 0 {
			c.opened.Send()
		}
		return err
	})
	stage.Rest, stage.JoinBytes, stage.Gather = c.rest, joinBytes, c.gather
	return stage
}

// A large set is written in the order of its devices and later closed in it, so that each step finds
// its pages in cache.
const joinBytes = 48 << 10

func (c *Coalescer) gather() time.Duration {
	if until := c.busyUntil.Load(); until != nil {
		return time.Until(*until)
	}
	return 0
}
