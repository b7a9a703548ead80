package store

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/synchint/synchint/pipeline"
	"github.com/synchint/synchint/providers"
)

// MaxEvidenceBytes bounds a reconciler's evidence.
const MaxEvidenceBytes = 4096

// Evidence settles one quarantined try.
type Evidence struct {
	Tenant  string
	Attempt uuid.UUID
	// Try is the attempt's current count of tries, so that old evidence cannot speak for a new try.
	Try int
	// Outcome is providers.Accepted or providers.Refused.
	Outcome providers.Class
	// Text says how the outcome is known, such as a line of the provider's delivery log.
	Text string
	// GivenBy names the person or program that vouches for it.
	GivenBy string
}

func (e Evidence) check() error {
	switch {
	case e.Outcome != providers.Accepted && e.Outcome != providers.Refused:
		return Invalid("outcome must be accepted or refused")
	case e.Try < 1:
		return Invalid("try must be 1 or more, got %d", e.Try)
	case strings.TrimSpace(e.Text) == "":
		return Invalid("evidence must say how the outcome is known; without it the attempt stays quarantined")
	case e.Text != PlainText(e.Text, MaxEvidenceBytes):
		return Invalid("evidence must be UTF-8 text of at most %d bytes", MaxEvidenceBytes)
	}
	return CheckIDs("tenant", e.Tenant, "given_by", e.GivenBy)
}

// Reconcile records the evidence, settles the try with it, and returns the attempt's new state.
// The row lock makes two reconcilers, or one and a late outcome, take turns.
func (s *Store) Reconcile(ctx context.Context, e Evidence) (state string, err error) {
	if err := e.check(); err != nil {
		return "", err
	}
	id := pgID(e.Attempt)
	err = pgx.BeginTxFunc(ctx, s.pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		outcome := pipeline.Outcome{Ref: pipeline.Ref{Attempt: e.Attempt}, Outcome: providers.Outcome{Class: e.Outcome, Reason: "reconciled"}}
		err := tx.QueryRow(ctx, `
			SELECT state::text, tries, coalesce(claim, id) FROM synchint.attempt_records WHERE id = $1 AND tenant = $2 FOR UPDATE`,
			id, e.Tenant).Scan(&state, &outcome.Try, scanID(&outcome.Claim))
		switch {
		case errors.Is(err, pgx.ErrNoRows):
			return fmt.Errorf("%w: tenant %q has no attempt %s", ErrNotFound, e.Tenant, e.Attempt)
		case err != nil:
			return err
		case state != "quarantined":
			return fmt.Errorf("%w: the attempt is %s, and only a quarantined one takes evidence", ErrConflict, state)
		case outcome.Try != e.Try:
			return fmt.Errorf("%w: the evidence is for try %d, but the quarantined try is %d", ErrConflict, e.Try, outcome.Try)
		}
		batch := &pgx.Batch{}
		batch.Queue(string(durable))
		batch.Queue(`INSERT INTO synchint.reconciliations VALUES ($1, $2, $3, $4, $5)`, id, e.Try, e.Outcome.String(), e.Text, e.GivenBy)
		batch.Queue(markSettled, settleArgs([]pipeline.Outcome{outcome})...)
		batch.Queue(`SELECT state::text FROM synchint.attempt_records WHERE id = $1`, id).
			QueryRow(func(row pgx.Row) error { return row.Scan(&state) })
		return tx.SendBatch(ctx, batch).Close()
	})
	return state, explainSchema(err)
}

// Recover quarantines every unfinished attempt, and counts them. It reads the whole table.
func (s *Store) Recover(ctx context.Context) (int, error) {
	counts, err := query(ctx, s, durable, pgx.RowTo[int],
		`WITH recovered AS (`+quarantineUnfinished+`) SELECT count(*) FROM recovered WHERE newly`)
	if err != nil {
		return 0, explainSchema(err)
	}
	return counts[0], nil
}
