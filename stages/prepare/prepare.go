// Package prepare runs the first live check on registered attempts, and forwards those that pass to
// their slot's feed.
//
// It forwards every referenced attempt that is now prepared, not only those that it changed, so a
// redelivery repairs a crash between its commit and its publish.
package prepare

import (
	"context"
	"log/slog"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgxpool"
	"go.opentelemetry.io/otel/metric"

	"github.com/synchint/synchint/authority"
	"github.com/synchint/synchint/internal/livecheck"
	"github.com/synchint/synchint/internal/metrics"
	"github.com/synchint/synchint/internal/store"
	"github.com/synchint/synchint/pipeline"
)

// Name is the stage's name.
const Name = "prepare"

// joinBytes is about pipeline.MaxRefs references, since one check has only so long for the authority.
const joinBytes = 8 << 10

// Config holds what the stage needs. Every field but Meter is required.
type Config struct {
	Pool      *pgxpool.Pool
	Publisher pipeline.Publisher
	Authority authority.Authority
	Slots     map[string]pipeline.Slot
	Meter     metric.Meter
	Logger    *slog.Logger
}

type preparer struct {
	store     *store.Store
	checker   *livecheck.Checker
	publisher pipeline.Publisher
	checks    metrics.Checks
}

// New returns the stage.
func New(config Config) pipeline.Stage {
	db := store.New(config.Pool)
	p := preparer{db, livecheck.New(db, config.Authority, config.Slots, config.Logger), config.Publisher, metrics.NewChecks(config.Meter)}
	stage := pipeline.NewStage(Name, pipeline.Closed, p.handle)
	stage.Workers, stage.JoinBytes = 2, joinBytes
	return stage
}

func (p preparer) handle(ctx context.Context, parcel pipeline.Parcel[pipeline.Ref]) error {
	result, err := p.checker.ToPrepare(ctx, parcel.Items)
	if err != nil {
		return err
	}
	rowsBySlot, err := p.store.Prepare(ctx, result.Checked, parcel.Rows)
	if err != nil {
		return err
	}
	p.checks.Count(result.Checked)
	refsBySlot := map[string][]pipeline.Ref{}
	for _, candidate := range result.Allowed {
		refsBySlot[candidate.Slot] = append(refsBySlot[candidate.Slot], candidate.Ref)
	}
	var placements []store.Placement
	for slot, refs := range refsBySlot {
		feed := pipeline.Prepared(slot)
		position, err := feed.Publish(ctx, p.publisher, uuid.NewString(), pipeline.Parcel[pipeline.Ref]{Rows: rowsBySlot[slot], Items: refs})
		if err != nil {
			return err
		}
		for _, row := range rowsBySlot[slot] {
			placements = append(placements, store.Placement{Row: row, Subject: feed.Subject(), Position: position})
		}
	}
	return p.store.Place(ctx, placements)
}
