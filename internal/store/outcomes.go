package store

import (
	"context"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/synchint/synchint/pipeline"
	"github.com/synchint/synchint/providers"
)

// Settle stores outcomes. One that is repeated, or that is not of its attempt's current try and
// claim, does nothing. For an outcome with a ticket, RetryAfter is the wait for its receipt.
// Outcomes in the order of their attempts are stored as fewer spans.
func (s *Store) Settle(ctx context.Context, outcomes []pipeline.Outcome) error {
	return s.transact(ctx, durable, func(batch *pgx.Batch) { queueSettle(batch, outcomes) })
}

func queueSettle(batch *pgx.Batch, outcomes []pipeline.Outcome) {
	type outcome = pipeline.Outcome
	spans := spansOf(outcomes, func(o *outcome) *pipeline.Ref { return &o.Ref },
		func(a, b *outcome) bool {
			return a.Claim == b.Claim && a.Outcome == b.Outcome && !standsAlone(a.Outcome)
		})
	spans.queue(batch, markSettled,
		column(spans.heads, func(o *outcome) pgtype.UUID { return pgID(o.Claim) }),
		column(spans.heads, func(o *outcome) string { return stateAfter(o.Class) }),
		column(spans.heads, func(o *outcome) string { return o.Reason }),
		column(spans.heads, func(o *outcome) pgtype.Interval { return interval(waitAfter(o)) }),
		column(spans.heads, func(o *outcome) bool { return o.Uncharged && o.Class == providers.Refused }),
		column(spans.heads, func(o *outcome) bool { return o.PauseTarget && o.Class == providers.RefusedFinal }),
		column(spans.heads, func(o *outcome) string { return o.Group }),
		column(spans.heads, func(o *outcome) string { return o.Ticket }),
		column(spans.heads, func(o *outcome) int64 { return o.Generation }),
	)
}

// standsAlone is true of an outcome that starts a timer, or that bears on its own enrollment.
func standsAlone(o providers.Outcome) bool {
	return o.Class == providers.Refused || o.Ticket != "" || o.Class == providers.TokenDead || o.PauseTarget || o.Group != ""
}

func stateAfter(class providers.Class) string {
	switch class {
	case providers.Accepted:
		return "accepted"
	case providers.TokenDead:
		return "rejected"
	case providers.Refused:
		return "refused"
	case providers.RefusedFinal:
		return "failed"
	default:
		return "quarantined"
	}
}

func waitAfter(o *pipeline.Outcome) time.Duration {
	if o.Class == providers.Refused {
		return max(o.RetryAfter, pipeline.Backoff(o.Try, time.Second, 30*time.Second))
	}
	return o.RetryAfter
}

// Ticket is an accepted attempt whose receipt is due to be asked for.
type Ticket struct {
	Attempt uuid.UUID
	Ticket  string
}

// receiptLife is how long a provider keeps a receipt. After it the attempt stays accepted.
const receiptLife = `interval '24 hours'`

// Moving poll_at on is the lease and the backoff.
const claimTickets = `
UPDATE synchint.attempt_spans
SET poll_at = CASE WHEN submitted_at > now() - ` + receiptLife + ` THEN now() + $3::interval END
WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM synchint.attempt_spans WHERE slot = $1 AND poll_at <= now() ORDER BY poll_at LIMIT $2
    FOR UPDATE SKIP LOCKED))
RETURNING last_id, ticket`

// ClaimTickets returns a slot's due tickets. Any that is not settled is due again after retry.
func (s *Store) ClaimTickets(ctx context.Context, slot string, limit int, retry time.Duration) ([]Ticket, error) {
	return query(ctx, s, redoable, pgx.RowToStructByPos[Ticket], claimTickets, slot, limit, interval(retry))
}

// Receipt is the provider's later verdict on a push that it accepted.
type Receipt struct {
	Attempt uuid.UUID
	providers.Outcome
}

// SettleReceipts stores receipts.
func (s *Store) SettleReceipts(ctx context.Context, receipts []Receipt) error {
	_, err := s.exec(ctx, redoable, markReceived,
		column(receipts, func(r *Receipt) pgtype.UUID { return pgID(r.Attempt) }),
		column(receipts, func(r *Receipt) string {
			switch r.Class {
			case providers.Refused:
				return stateAfter(providers.RefusedFinal)
			case providers.Uncertain:
				return stateAfter(providers.Accepted)
			default:
				return stateAfter(r.Class)
			}
		}),
		column(receipts, func(r *Receipt) string { return PlainText(r.Reason, MaxReasonBytes) }))
	return err
}

// MaxReasonBytes bounds a provider's reason.
const MaxReasonBytes = 64
