// Package receipts stores what providers answered.
//
// A parcel that cannot be stored comes again until it is: the record is repaired, and the push is
// never resent (P10). An outcome that arrives after its try was quarantined settles it.
package receipts

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/synchint/synchint/internal/store"
	"github.com/synchint/synchint/pipeline"
)

// Name is the stage's name.
const Name = "receipts"

// New returns the stage. RunPoller must run beside it.
func New(pool *pgxpool.Pool) pipeline.Stage {
	db := store.New(pool)
	stage := pipeline.NewStage(Name, pipeline.Outcomes, func(ctx context.Context, parcel pipeline.Parcel[pipeline.Outcome]) error {
		return db.Settle(ctx, parcel.Items)
	})
	stage.Rest = 25 * time.Millisecond
	return stage
}
