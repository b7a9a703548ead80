package store

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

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
		lock, ids := &pgx.Batch{}, []pgtype.UUID{id}
		lock.Queue(string(durable))
		lock.Queue(cutSpans, ids, ids)
		lock.Queue(`SELECT state::text, tries, coalesce(claim, id) FROM synchint.attempt_states WHERE id = $1 AND tenant = $2`, id, e.Tenant).
			QueryRow(func(row pgx.Row) error { return row.Scan(&state, &outcome.Try, scanID(&outcome.Claim)) })
		switch err := tx.SendBatch(ctx, lock).Close(); {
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
		batch.Queue(`INSERT INTO synchint.reconciliations VALUES ($1, $2, $3, $4, $5)`, id, e.Try, e.Outcome.String(), e.Text, e.GivenBy)
		queueSettle(batch, []pipeline.Outcome{outcome})
		batch.Queue(`SELECT state::text FROM synchint.attempt_states WHERE id = $1`, id).
			QueryRow(func(row pgx.Row) error { return row.Scan(&state) })
		return tx.SendBatch(ctx, batch).Close()
	})
	return state, explainSchema(err)
}

const unfinishedAttempts = `synchint.attempt_spans s, ` + attemptsOfSpan + ` WHERE synchint.unfinished(s.state)`

// Recover quarantines every unfinished attempt, and counts them. It reads every span.
func (s *Store) Recover(ctx context.Context) (count int, err error) {
	err = s.transact(ctx, durable, func(batch *pgx.Batch) {
		batch.Queue(`LOCK synchint.attempt_spans IN EXCLUSIVE MODE`) // a span cut meanwhile would escape in part
		batch.Queue(`SELECT count(*) FROM ` + unfinishedAttempts).QueryRow(func(row pgx.Row) error { return row.Scan(&count) })
		batch.Queue(quarantineUnfinished)
	})
	return count, explainSchema(err)
}
