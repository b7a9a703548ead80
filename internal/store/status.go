package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// PipelineStatus is the whole deployment at a glance.
type PipelineStatus struct {
	// Backlog has the steps in the order that work moves.
	Backlog []Backlog `json:"backlog"`
	// OldestPendingSeconds is the longest wait at any step but "pacing", where waiting is the point.
	OldestPendingSeconds float64 `json:"oldest_pending_seconds"`
	// Slots lists those whose breaker has tripped. Any other is healthy.
	Slots       []Health `json:"slots"`
	Authority   Health   `json:"authority"`
	Quarantined Count    `json:"quarantined"`
	// SetAside counts the broker messages that a stage could not use, of all tenants.
	SetAside Count `json:"set_aside"`
	// OldestXminAge is how many transactions old the oldest snapshot on the database is. Until it
	// ends, vacuum cannot clear the queue tables, and every poll gets slower.
	OldestXminAge int64 `json:"oldest_xmin_age"`
}

// Count is bounded, so that a status costs the same whatever the backlog.
type Count struct {
	Count int64 `json:"count"`
	// AtLeast says that counting stopped early.
	AtLeast bool `json:"at_least"`
}

// Backlog is the work that waits at one step.
type Backlog struct {
	// Step is relay, coalesce, pacing, close, prepare, dispatch or retry.
	Step string `json:"step"`
	// Unit is what is counted: recipients, topics or attempts.
	Unit string `json:"unit"`
	Count
	OldestSeconds float64 `json:"oldest_seconds"`
}

// Health is the breaker of a slot or of the authority.
type Health struct {
	Name string `json:"name"`
	// State is "ok"; "down" until ProbeAt; or "probing", when the next push will be let through as a test.
	State   string    `json:"state"`
	Reason  string    `json:"reason,omitempty"`
	Since   time.Time `json:"since,omitzero"`
	ProbeAt time.Time `json:"probe_at,omitzero"`
}

// Healthy is the Health of a breaker that has not tripped.
func Healthy(name string) Health { return Health{Name: name, State: "ok"} }

// Slot returns a slot's Health, whether or not it has tripped.
func (p PipelineStatus) Slot(name string) Health {
	for _, health := range p.Slots {
		if health.Name == name {
			return health
		}
	}
	return Healthy(name)
}

const (
	selectHealth = `
SELECT name, CASE WHEN open_until > now() THEN 'down' ELSE 'probing' END, reason, opened_at, open_until
FROM synchint.breakers WHERE expires_at > now() ORDER BY name`

	selectSetAside = `
SELECT count(*), count(*) = ` + maxCounted + ` FROM (SELECT FROM synchint.set_aside ORDER BY recorded_at LIMIT ` + maxCounted + `) counted`

	// A standby's feedback shows as a row with no database.
	selectXminAge = `
SELECT coalesce(max(greatest(age(backend_xmin), age(backend_xid))), 0) FROM pg_stat_activity
WHERE (datname = current_database() OR datname IS NULL) AND pid <> pg_backend_pid()`
)

// Status reports on these tenants' work, or with none on everyone's.
func (s *Store) Status(ctx context.Context, tenants []string) (PipelineStatus, error) {
	for _, tenant := range tenants {
		if err := CheckIDs("tenant", tenant); err != nil {
			return PipelineStatus{}, err
		}
	}
	status := PipelineStatus{Backlog: make([]Backlog, len(steps)), Slots: []Health{}, Authority: Healthy("authority")}
	var tripped []Health
	err := s.transact(ctx, redoable, func(batch *pgx.Batch) {
		scan := func(query *pgx.QueuedQuery, into ...any) {
			query.QueryRow(func(row pgx.Row) error { return row.Scan(into...) })
		}
		batch.Queue(noSorts)
		for i, step := range steps {
			backlog := &status.Backlog[i]
			backlog.Step, backlog.Unit = step.name, step.unit
			scan(step.count(batch, tenants), &backlog.Count.Count, &backlog.AtLeast, &backlog.OldestSeconds)
		}
		scan(quarantine.count(batch, tenants), &status.Quarantined.Count, &status.Quarantined.AtLeast, nil)
		scan(batch.Queue(selectSetAside), &status.SetAside.Count, &status.SetAside.AtLeast)
		scan(batch.Queue(selectXminAge), &status.OldestXminAge)
		batch.Queue(selectHealth).Query(into(&tripped, func(row pgx.CollectableRow) (h Health, err error) {
			err = row.Scan(&h.Name, &h.State, &h.Reason, utc(&h.Since), utc(&h.ProbeAt))
			return h, err
		}))
	})
	if err != nil {
		return PipelineStatus{}, explainSchema(err)
	}
	for _, backlog := range status.Backlog {
		if backlog.Step != stepPacing {
			status.OldestPendingSeconds = max(status.OldestPendingSeconds, backlog.OldestSeconds)
		}
	}
	for _, health := range tripped {
		if health.Name == AuthorityBreaker {
			health.Name = status.Authority.Name
			status.Authority = health
		} else {
			status.Slots = append(status.Slots, health)
		}
	}
	return status, nil
}
