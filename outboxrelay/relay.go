// Package outboxrelay moves committed work from Postgres to the stream.
//
// A round packs waiting intents into a parcel row, taking turns between tenants, then publishes the
// parcel rows that are due. A row stays until the stage that consumes it has committed. If the
// relay dies before publishing, the row's lease ends and any relay publishes it, under the same
// dedup id. Any number of relays may run.
package outboxrelay

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/synchint/synchint/internal/store"
	"github.com/synchint/synchint/nats"
	"github.com/synchint/synchint/pipeline"
)

const (
	// The poll slows from busyPoll to idlePoll over the first seconds without work.
	busyPoll = 2 * time.Millisecond
	idlePoll = 70 * time.Millisecond
	// Above busyRate recipients a second, a round rests longer in proportion, up to maxRest. That
	// keeps their fixed cost from the product's writes.
	busyRate = 5000
	maxRest  = 10 * time.Millisecond
	// rateMemory is long enough that the burst after a stall does not count as a higher rate.
	rateMemory = 200 * time.Millisecond
	// maxInFlight caps the recipients queued for coalesce, and so how long a newcomer waits there.
	maxInFlight = 16 * pipeline.MaxItems
	maxParcels  = 16
	// placeAfter is well within a parcel's lease. Most are retired by then, and need no record.
	placeAfter = 250 * time.Millisecond
)

// Relay publishes the outbox.
type Relay struct {
	store  *store.Store
	broker *nats.Broker
	logger *slog.Logger

	turn     store.RelayTurn
	lastWork time.Time
	// rate is of recipients a second, as of lastWork.
	rate float64
	// unplaced is where the parcels published since placedAt went.
	unplaced []store.Placement
	placedAt time.Time
	// expectWork skips the cheap poll that would only say so.
	expectWork atomic.Bool
	peerPolled atomic.Pointer[time.Time]
	polled     func()
}

// New does no I/O.
func New(pool *pgxpool.Pool, broker *nats.Broker, logger *slog.Logger) *Relay {
	return &Relay{store: store.New(pool), broker: broker, logger: logger,
		turn: store.RelayTurn{MaxInFlight: maxInFlight, MaxParcels: maxParcels}}
}

// Run blocks until ctx ends.
func (r *Relay) Run(ctx context.Context) error {
	wake := pipeline.NewSignal()
	polled, leave, err := r.broker.JoinRelays(func() {
		r.expectWork.Store(true)
		wake.Send()
	}, func() { r.peerPolled.Store(new(time.Now())) })
	if err != nil {
		return err
	}
	defer leave()
	r.polled = polled
	pipeline.Loop{Name: "relay", Pass: r.pass, Wake: wake, Rest: time.Millisecond, Logger: r.logger}.Run(ctx)
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = r.store.Place(last, r.unplaced) // otherwise they are published again, under the same ids
	return nil
}

func (r *Relay) pass(ctx context.Context) (time.Duration, error) {
	if _, err := r.broker.State(); err != nil {
		return idlePoll, nil // the broker reports its own outage
	}
	if time.Since(r.placedAt) > placeAfter {
		if err := r.store.Place(ctx, r.unplaced); err != nil {
			return 0, err
		}
		r.unplaced, r.placedAt = nil, time.Now()
	}
	wait := min(max(time.Since(r.lastWork)/50, busyPoll), idlePoll)
	if !r.expectWork.Swap(false) {
		// Idle relays leave the polling to one of them, so replicas add no load.
		if peer := r.peerPolled.Load(); wait == idlePoll && peer != nil && time.Since(*peer) < idlePoll {
			return idlePoll - time.Since(*peer) + idlePoll/10 + rand.N(idlePoll/10), nil
		}
		waiting, err := r.store.OutboxWaiting(ctx)
		if err != nil {
			return 0, err
		}
		if !waiting {
			if wait == idlePoll {
				r.polled()
			}
			return wait, nil
		}
	}

	claimed, err := r.store.ClaimOutgoing(ctx, r.turn)
	if err != nil {
		return 0, err
	}
	r.turn.AfterTenant = claimed.LastTenant
	if len(claimed.Parcels) == 0 {
		return wait, nil
	}
	r.rate = r.rate*math.Exp(-time.Since(r.lastWork).Seconds()/rateMemory.Seconds()) + float64(claimed.Recipients)/rateMemory.Seconds()
	r.lastWork = time.Now()
	r.expectWork.Store(claimed.Recipients > 1) // a lone change is seldom followed at once
	for _, parcel := range claimed.Parcels {
		placement, err := r.publish(ctx, parcel)
		if err != nil {
			return 0, err
		}
		r.unplaced = append(r.unplaced, placement)
	}
	if claimed.Recipients >= pipeline.MaxItems || len(claimed.Parcels) == maxParcels {
		return 0, nil
	}
	return min(max(time.Duration(r.rate/busyRate*float64(busyPoll)), busyPoll), maxRest), nil
}

func (r *Relay) publish(ctx context.Context, parcel store.Outgoing) (store.Placement, error) {
	if len(parcel.Refs) > 0 {
		return publish(ctx, r.broker, pipeline.Closed, parcel, parcel.Refs)
	}
	return publish(ctx, r.broker, pipeline.Intents, parcel, parcel.Intents)
}

func publish[T any](ctx context.Context, to pipeline.Publisher, feed pipeline.Feed[T], row store.Outgoing, items []T) (store.Placement, error) {
	id := fmt.Sprintf("%s.%d", row.ID, row.Drives) // a re-drive under the old id would be dropped
	position, err := feed.Publish(ctx, to, id, pipeline.Parcel[T]{Rows: []uuid.UUID{row.ID}, Items: items})
	return store.Placement{Row: row.ID, Subject: feed.Subject(), Position: position}, err
}
