package synchint

import (
	"context"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/synchint/synchint/internal/store"
)

type (
	// Explanation has a recipient's Devices, and an Answer of its own if there are none.
	Explanation = store.Explanation
	// DeviceStatus has a device's State as a code and its Answer in plain words, with its
	// preferences, open Batch, LastSyncedAt and recent Attempts.
	DeviceStatus = store.DeviceStatus
	// OpenBatch is the Topics that wait for a device, with DueAt and DueReason.
	OpenBatch = store.OpenBatch
	// Attempt is the delivery record of one closed batch, as in the view synchint.attempts.
	Attempt = store.Attempt

	// PipelineStatus has the Backlog of each step, OldestPendingSeconds, the Health of the Slots that
	// have tripped and of the Authority, the Quarantined and SetAside counts, and OldestXminAge.
	PipelineStatus = store.PipelineStatus
	// Backlog is the Count of work that waits at one Step, and its OldestSeconds.
	Backlog = store.Backlog
	// Count is exact unless it is marked AtLeast.
	Count = store.Count
	// Health is a breaker's State: "ok", "down" or "probing".
	Health = store.Health
)

// Explain answers "why did this device not sync?" for each device of a recipient, from the view
// synchint.device_status. A change shows only once it has been coalesced, and each answer says so
// while changes are late for that.
func Explain(ctx context.Context, pool *pgxpool.Pool, tenant, recipient string) (Explanation, error) {
	return store.New(pool).Explain(ctx, tenant, recipient)
}

// Status reports the backlog and health of the whole deployment. With tenants, the backlog and the
// quarantine count only theirs. Each count reads at most 10,000 rows.
func Status(ctx context.Context, pool *pgxpool.Pool, tenants ...string) (PipelineStatus, error) {
	return store.New(pool).Status(ctx, tenants)
}
