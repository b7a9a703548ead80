package coalesce

import "time"

const (
	turnInterval = 50 * time.Millisecond
	// Going by tenant steps over the batches that are not yet due, which may be millions. The next
	// turn waits this many times as long as that took, but a stall must not end the turns for long.
	steppingRest    = 8
	maxTurnInterval = 2 * time.Second
)

// turn keeps one slot fair. Batches close oldest first; while there is a backlog, some closings go
// round the tenants instead, so that a small one does not wait behind a giant.
type turn struct {
	backlog     bool
	afterTenant string
	nextAt      time.Time
	// usual is how long the last closing of the oldest took, and spent how long this turn has.
	// A turn may take two closings; the rest of its time went on stepping.
	usual, spent time.Duration

	progressAt time.Time
	restUntil  time.Time
}

func (t *turn) byTenant(now time.Time) bool { return t.backlog && now.After(t.nextAt) }

func (t *turn) tookOldest(took time.Duration, full bool) { t.backlog, t.usual = full, took }

func (t *turn) tookTenants(now time.Time, took time.Duration, full bool, lastTenant string) {
	t.spent += took
	switch {
	case full:
		t.afterTenant = lastTenant
	case t.afterTenant != "":
		t.afterTenant = "" // past the last tenant: the same turn goes on from the first
		return
	}
	stepping := t.spent - 2*t.usual
	t.nextAt, t.spent = now.Add(min(max(turnInterval, steppingRest*stepping), maxTurnInterval)), 0
}
