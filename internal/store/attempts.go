package store

import (
	"context"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/synchint/synchint/pipeline"
)

// Held is a reference that a live check did not let through, with the reason.
type Held struct {
	pipeline.Ref
	Reason string
}

// Checked is the result of a live check.
type Checked struct {
	Allowed []Candidate
	// Denied attempts end; Deferred ones wait and are checked again, with no try spent.
	Denied   []Held
	Deferred []Held
}

// Defer moves the allowed attempts from index on to the deferred.
func (c *Checked) Defer(index int, reason string) {
	for _, candidate := range c.Allowed[index:] {
		c.Deferred = append(c.Deferred, Held{candidate.Ref, reason})
	}
	c.Allowed = c.Allowed[:index]
}

func (c Checked) queueHeld(batch *pgx.Batch) {
	queue := func(sql string, held []Held, alike func(a, b *Held) bool) {
		if len(held) > 0 {
			spans := spansOf(held, func(h *Held) *pipeline.Ref { return &h.Ref }, alike)
			spans.queue(batch, sql, column(spans.heads, func(h *Held) string { return h.Reason }))
		}
	}
	queue(markDenied, c.Denied, func(a, b *Held) bool { return a.Reason == b.Reason })
	queue(markDeferred, c.Deferred, func(_, _ *Held) bool { return false }) // each gets a wait of its own
}

func (c Checked) allowedSpans() spans[Candidate] {
	return spansOf(c.Allowed, func(c *Candidate) *pipeline.Ref { return &c.Ref }, nil)
}

const forwardParcels = `
UPDATE synchint.parcels SET feed = 'prepared', sequence = NULL, published_at = NULL, due_at = now() + ` + publishLease + `
WHERE id = ANY ($1::uuid[]) AND feed <> 'intents' RETURNING id, slot`

// Prepare records the first live check. It returns, by slot, the parcel rows that still carry
// attempts, which the caller must publish and Place.
func (s *Store) Prepare(ctx context.Context, checked Checked, rows []uuid.UUID) (forward map[string][]uuid.UUID, err error) {
	err = s.transact(ctx, redoable, func(batch *pgx.Batch) {
		forward = map[string][]uuid.UUID{}
		checked.queueHeld(batch)
		checked.allowedSpans().queue(batch, markPrepared)
		queueRetire(batch, rows)
		batch.Queue(forwardParcels, pgIDs(rows)).Query(func(rows pgx.Rows) error {
			var (
				id   uuid.UUID
				slot string
			)
			_, err := pgx.ForEachRow(rows, []any{scanID(&id), &slot}, func() error {
				forward[slot] = append(forward[slot], id)
				return nil
			})
			return err
		})
	})
	return forward, err
}

// Submission is the final live check, about to be acted on.
type Submission struct {
	Checked
	// Claim is random. Repeating a Submission with the same claim is safe.
	Claim uuid.UUID
	// StaleAfter is when a try without an outcome is quarantined.
	StaleAfter time.Duration
	// Rows are parcel rows to retire if nothing in them still waits.
	Rows []uuid.UUID
}

// Submit durably marks the allowed attempts submitted, and returns those that bear the claim.
// Only they may be sent, once. After an error none may.
func (s *Store) Submit(ctx context.Context, submission Submission) (claimed []Candidate, err error) {
	type stretch struct{ First, Last int }
	var stretches []stretch
	setup := durable
	if len(submission.Allowed) == 0 {
		setup = redoable
	}
	err = s.transact(ctx, setup, func(batch *pgx.Batch) {
		submission.queueHeld(batch)
		if len(submission.Allowed) > 0 {
			submission.allowedSpans().queue(batch, markSubmitted, pgID(submission.Claim), interval(submission.StaleAfter)).
				Query(into(&stretches, pgx.RowToStructByPos[stretch]))
		}
		queueRetire(batch, submission.Rows)
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(stretches, func(a, b stretch) int { return a.First - b.First })
	if len(stretches) == 1 {
		return submission.Allowed[stretches[0].First : stretches[0].Last+1], nil
	}
	for _, s := range stretches {
		claimed = append(claimed, submission.Allowed[s.First:s.Last+1]...)
	}
	return claimed, nil
}
