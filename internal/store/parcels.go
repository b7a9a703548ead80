package store

import (
	"context"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/synchint/synchint/pipeline"
)

// Placement is where a parcel row's message went.
type Placement struct {
	Row uuid.UUID
	// Subject is the feed that it was published to.
	Subject string
	pipeline.Position
}

// parcelSubject is the feed on which parcel p is expected.
const parcelSubject = `CASE p.feed WHEN 'prepared' THEN 'prepared.' || p.slot ELSE p.feed END`

// A locked row is being retired or moved on. If that fails, its lease ends and it is published again.
const updatePlacements = `
UPDATE synchint.parcels SET stream = placed.stream, sequence = placed.sequence, published_at = now()
FROM unnest($1::uuid[], $2::text[], $3::text[], $4::bigint[]) placed(id, subject, stream, sequence),
    LATERAL (
        SELECT ctid AS row FROM synchint.parcels p
        WHERE p.id = placed.id AND ` + parcelSubject + ` = placed.subject FOR UPDATE SKIP LOCKED
    ) free
WHERE parcels.ctid = free.row`

// Place records where parcels went, which is how the sweeper tells lost from queued.
func (s *Store) Place(ctx context.Context, placements []Placement) error {
	if len(placements) == 0 {
		return nil
	}
	_, err := s.exec(ctx, redoable, updatePlacements,
		column(placements, func(p *Placement) pgtype.UUID { return pgID(p.Row) }),
		column(placements, func(p *Placement) string { return p.Subject }),
		column(placements, func(p *Placement) string { return p.Stream }),
		column(placements, func(p *Placement) int64 { return int64(p.Sequence) }))
	return err
}

// awaitsTry is true of a span s that is waiting, in a parcel, for the try that ref names.
const awaitsTry = `s.tries = ref.try - 1 AND s.state IN ('registered', 'prepared') AND s.due_at IS NULL`

// parcelSpans joins a parcel p to the stored spans s of its attempts, and to the ref that names each.
const parcelSpans = `unnest(p.firsts, p.lasts, p.tries) ref(first, last, try), ` + spansOfRef

// parcelIsSpent asks the attempts themselves, so no stage can retire a row that work still hangs on.
const parcelIsSpent = `p.feed <> 'intents' AND (
    SELECT true FROM ` + parcelSpans + `, ` + attemptsOfSpan + ` WHERE ` + awaitsTry + ` LIMIT 1) IS NULL`

func queueRetire(batch *pgx.Batch, rows []uuid.UUID) {
	if len(rows) > 0 {
		batch.Queue(`DELETE FROM synchint.parcels p WHERE id = ANY ($1::uuid[]) AND `+parcelIsSpent, pgIDs(rows))
	}
}

// StreamState is what the broker said, no longer than Age ago.
type StreamState struct {
	Age           time.Duration
	Stream        string
	FirstSequence uint64
	LastSequence  uint64
	// Floors holds, by feed, the sequence up to which its built-in stage will be given nothing more.
	Floors map[string]uint64
}

// A parcel is lost if its stream is gone, it is outside the stream, or its stage has passed it.
// The backstop covers what the broker does not admit, and doubles so as not to deepen a backlog.
const redriveLost = `
UPDATE synchint.parcels SET sequence = NULL, published_at = NULL, due_at = now(), drives = drives + 1
WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM synchint.parcels p
    WHERE published_at < now() - $1::interval AND (
        stream <> $2 OR sequence NOT BETWEEN $3 AND $4
        OR sequence <= ($6::bigint[])[array_position($5::text[], ` + parcelSubject + `)]
        OR published_at < now() - interval '1 minute' * 2 ^ least(drives, 4))
    ORDER BY slot, created_at FOR UPDATE SKIP LOCKED))`

// RedriveLost hands lost parcels back to the relay, and counts them.
func (s *Store) RedriveLost(ctx context.Context, state StreamState) (int, error) {
	subjects, floors := []string{}, []int64{}
	for subject, floor := range state.Floors {
		subjects, floors = append(subjects, subject), append(floors, int64(floor))
	}
	return s.exec(ctx, redoable, redriveLost, interval(state.Age), state.Stream,
		int64(state.FirstSequence), int64(state.LastSequence), subjects, floors)
}

// SetAside records a message that a stage could not use.
func (s *Store) SetAside(ctx context.Context, entry pipeline.SetAside) error {
	_, err := s.exec(ctx, durable, `INSERT INTO synchint.set_aside VALUES ($1, $2, $3, $4)`,
		entry.Stage, entry.Subject, int64(entry.Sequence), PlainText(entry.Reason, 1000))
	return err
}
