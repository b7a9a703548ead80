package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
)

// Attempt is the delivery record of one closed batch.
type Attempt struct {
	ID            uuid.UUID `json:"id"`
	Recipient     string    `json:"recipient"`
	Device        string    `json:"device"`
	BatchRevision int64     `json:"batch_revision"`
	Slot          string    `json:"slot"`
	State         string    `json:"state" enum:"registered,prepared,submitted,refused,accepted,rejected,failed,denied,expired,quarantined"`
	Reason        string    `json:"reason,omitempty"`
	Tries         int       `json:"tries" doc:"Counts submissions. Evidence must name the latest."`
	Topics        []string  `json:"topics" nullable:"false" doc:"The first 100."`
	Revisions     []string  `json:"revisions" nullable:"false" doc:"One for each of topics."`
	ClosedAt      time.Time `json:"closed_at"`
	Deadline      time.Time `json:"deadline"`
	SubmittedAt   time.Time `json:"submitted_at,omitzero"`
	RetryAt       time.Time `json:"retry_at,omitzero"`
	UpdatedAt     time.Time `json:"updated_at"`
}

// attemptColumns are those of an attempt a and its device d.
const attemptColumns = `
SELECT a.id, d.recipient, d.device, a.batch_revision, a.slot, a.state::text, coalesce(a.reason, ''), a.tries,
    a.topics[1:100], a.revisions[1:100]::text[], a.closed_at, a.deadline, a.submitted_at, a.due_at, a.updated_at`

func scanAttempt(row pgx.CollectableRow) (a Attempt, err error) {
	err = row.Scan(scanID(&a.ID), &a.Recipient, &a.Device, &a.BatchRevision, &a.Slot, &a.State, &a.Reason, &a.Tries, &a.Topics,
		&a.Revisions, utc(&a.ClosedAt), utc(&a.Deadline), utc(&a.SubmittedAt), utc(&a.RetryAt), utc(&a.UpdatedAt))
	return a, err
}

const (
	// DefaultPageSize and MaxPageSize bound a page of attempts.
	DefaultPageSize = 50
	MaxPageSize     = 500
	// maxScanned bounds the attempts that one page looks at when no index serves its filter.
	maxScanned = 10_000
)

var attemptStates = []string{"registered", "prepared", "submitted", "refused", "accepted", "rejected", "failed", "denied", "expired", "quarantined"}

// AttemptFilter selects a page of one tenant's attempts. Only Tenant is required.
type AttemptFilter struct {
	Tenant    string
	Recipient string
	State     string
	// Cursor is the Next of the page before.
	Cursor string
	Limit  int
}

// AttemptPage has the newest first. A page that is short, even empty, is the last only if it has no Next.
type AttemptPage struct {
	Attempts []Attempt `json:"attempts" nullable:"false"`
	Next     string    `json:"next_cursor,omitempty" doc:"Pass it as cursor for the next page. Only the last page has none."`
}

func (f AttemptFilter) check() (before uuid.UUID, err error) {
	before, err = uuid.Parse(cmp.Or(f.Cursor, uuid.Max.String()))
	switch {
	case err != nil:
		return before, Invalid("cursor must be the next_cursor of an earlier page")
	case f.Limit < 0 || f.Limit > MaxPageSize:
		return before, Invalid("limit must be from 1 to %d, got %d", MaxPageSize, f.Limit)
	case f.State != "" && !slices.Contains(attemptStates, f.State):
		return before, Invalid("state must be one of %s", strings.Join(attemptStates, ", "))
	case f.Recipient != "":
		return before, CheckIDs("tenant", f.Tenant, "recipient", f.Recipient)
	}
	return before, CheckIDs("tenant", f.Tenant)
}

const (
	withDevice = ` a, LATERAL (SELECT * FROM synchint.devices d WHERE d.id = a.device_id OFFSET 0) d ORDER BY a.id DESC`

	// A device's ids rise with its batch revisions, so the attempt's key gives them in order.
	listOfRecipient = attemptColumns + `
FROM synchint.devices d, LATERAL (
    SELECT * FROM (SELECT * FROM synchint.attempt_states WHERE device_id = d.id ORDER BY batch_revision DESC OFFSET 0) a
    WHERE id < $2 AND $4 IN ('', state::text) LIMIT $3
) a
WHERE d.tenant = $1 AND d.recipient = $5 ORDER BY a.id DESC LIMIT $3`

	// With "tenant = $1" the primary key would give the order too, and the planner might walk it.
	listQuarantined = attemptColumns + ` FROM (
    SELECT * FROM synchint.attempt_states WHERE quarantined_at IS NOT NULL AND tenant >= $1 AND (tenant, id) < ($1, $2)
    ORDER BY tenant DESC, id DESC LIMIT $3)` + withDevice

	// An index by tenant would cost every push a write, so this walks a bounded stretch of all attempts.
	selectScanEnd = `SELECT id FROM synchint.attempt_records WHERE id < $1 ORDER BY id DESC OFFSET $2 LIMIT 1`
	listScanned   = attemptColumns + ` FROM (
    SELECT * FROM synchint.attempt_states WHERE id < $2 AND id >= $5 AND tenant = $1 AND $4 IN ('', state::text)
    ORDER BY id DESC LIMIT $3)` + withDevice
)

// ListAttempts returns one page.
func (s *Store) ListAttempts(ctx context.Context, f AttemptFilter) (page AttemptPage, err error) {
	before, err := f.check()
	if err != nil {
		return page, err
	}
	limit := cmp.Or(f.Limit, DefaultPageSize)
	sql, args := listQuarantined, []any{f.Tenant, pgID(before), limit + 1}
	if f.Recipient != "" {
		sql, args = listOfRecipient, append(args, f.State, f.Recipient)
	} else if f.State != "quarantined" {
		ends, err := query(ctx, s, redoable, pgx.RowTo[uuid.UUID], selectScanEnd, pgID(before), maxScanned-1)
		if err != nil {
			return page, explainSchema(err)
		}
		end := uuid.Nil
		if len(ends) > 0 {
			end, page.Next = ends[0], ends[0].String()
		}
		sql, args = listScanned, append(args, f.State, pgID(end))
	}
	if page.Attempts, err = query(ctx, s, redoable, scanAttempt, sql, args...); len(page.Attempts) > limit {
		page.Attempts, page.Next = page.Attempts[:limit], page.Attempts[limit-1].ID.String()
	}
	return page, explainSchema(err)
}

// Reconciliation is the evidence that settled one quarantined try.
type Reconciliation struct {
	Try          int       `json:"try"`
	Outcome      string    `json:"outcome" enum:"accepted,refused"`
	Evidence     string    `json:"evidence"`
	GivenBy      string    `json:"given_by"`
	ReconciledAt time.Time `json:"reconciled_at"`
}

// AttemptDetail is an attempt with the evidence given about it.
type AttemptDetail struct {
	Attempt
	Reconciliations []Reconciliation `json:"reconciliations" nullable:"false"`
}

// Attempt returns one attempt of a tenant, or ErrNotFound.
func (s *Store) Attempt(ctx context.Context, tenant string, id uuid.UUID) (detail AttemptDetail, err error) {
	if err := CheckIDs("tenant", tenant); err != nil {
		return detail, err
	}
	var found []Attempt
	err = s.transact(ctx, redoable, func(batch *pgx.Batch) {
		batch.Queue(attemptColumns+` FROM (SELECT * FROM synchint.attempt_states WHERE id = $1 AND tenant = $2)`+withDevice,
			pgID(id), tenant).Query(into(&found, scanAttempt))
		batch.Queue(`SELECT try, outcome, evidence, given_by, reconciled_at FROM synchint.reconciliations WHERE attempt_id = $1 ORDER BY try`,
			pgID(id)).Query(into(&detail.Reconciliations, func(row pgx.CollectableRow) (r Reconciliation, err error) {
			err = row.Scan(&r.Try, &r.Outcome, &r.Evidence, &r.GivenBy, utc(&r.ReconciledAt))
			return r, err
		}))
	})
	if err != nil {
		return AttemptDetail{}, explainSchema(err)
	}
	if len(found) == 0 {
		return AttemptDetail{}, fmt.Errorf("%w: tenant %q has no attempt %s", ErrNotFound, tenant, id)
	}
	detail.Attempt = found[0]
	return detail, nil
}
