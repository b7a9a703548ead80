package store

import (
	"context"
	"database/sql"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/synchint/synchint/pipeline"
)

// Caller runs one call of a SQL function in a product's own transaction, and scans its result.
type Caller func(ctx context.Context, result any, query string, args ...any) error

// Querier is a pgx transaction, connection or pool.
type Querier interface {
	QueryRow(ctx context.Context, query string, args ...any) pgx.Row
}

// OnPgx calls through pgx.
func OnPgx(db Querier) Caller {
	return func(ctx context.Context, result any, query string, args ...any) error {
		return explainSchema(db.QueryRow(ctx, query, args...).Scan(result))
	}
}

// OnSQL calls through database/sql, which takes no slices, so they go as array literals.
func OnSQL(tx *sql.Tx) Caller {
	return func(ctx context.Context, result any, query string, args ...any) error {
		for i, arg := range args {
			if list, ok := arg.([]string); ok {
				literal, err := pgtype.NewMap().Encode(pgtype.TextArrayOID, pgtype.TextFormatCode, list, []byte{})
				if err != nil {
					return err
				}
				args[i] = string(literal)
			}
		}
		return explainSchema(tx.QueryRowContext(ctx, query, args...).Scan(result))
	}
}

// void receives the result of a function that has none.
func void() *sql.NullString { return new(sql.NullString) }

// Revisions go as text, because database/sql refuses a uint64 with its top bit set.
func revisionText(revision uint64) string { return strconv.FormatUint(revision, 10) }

// MaxRecipients bounds one Notify.
const MaxRecipients = 5_000_000

// Notify appends an intent to the outbox. traceparent may be empty.
func (call Caller) Notify(ctx context.Context, intent pipeline.Intent, traceparent string) error {
	if err := checkIntent(intent); err != nil || len(intent.Recipients) == 0 {
		return err
	}
	return call(ctx, void(), `SELECT synchint.notify($1, $2, $3::text::numeric, $4::text[], $5, $6, $7)::text`,
		intent.Tenant, intent.Topic, revisionText(intent.Revision), intent.Recipients,
		nullText(intent.Origin.Recipient), nullText(intent.Origin.Device), nullText(traceparent))
}

func checkIntent(intent pipeline.Intent) error {
	if err := CheckIDs("tenant", intent.Tenant, "topic", intent.Topic); err != nil {
		return err
	}
	if len(intent.Recipients) > MaxRecipients {
		return Invalid("recipients must hold at most %d ids, got %d; split them over several calls", MaxRecipients, len(intent.Recipients))
	}
	for i, recipient := range intent.Recipients {
		if CheckIDs("", recipient) != nil { // the field's name is built only when it is needed
			return CheckIDs("recipients["+strconv.Itoa(i)+"]", recipient)
		}
	}
	switch origin := intent.Origin; {
	case origin == pipeline.Origin{}:
		return nil
	case origin.Recipient == "" || origin.Device == "":
		return Invalid("origin.recipient and origin.device go together; pass both or neither")
	default:
		return CheckIDs("origin.recipient", origin.Recipient, "origin.device", origin.Device)
	}
}

// NextRevision raises and returns a topic's counter.
func (call Caller) NextRevision(ctx context.Context, tenant, topic string) (revision uint64, err error) {
	if err := CheckIDs("tenant", tenant, "topic", topic); err != nil {
		return 0, err
	}
	err = call(ctx, &revision, `SELECT synchint.next_revision($1, $2)`, tenant, topic)
	return revision, err
}

// Synced appends a watermark.
func (call Caller) Synced(ctx context.Context, device DeviceName, topic string, revision uint64) error {
	if err := CheckIDs(append(device.pairs(), "topic", topic)...); err != nil {
		return err
	}
	return call(ctx, void(), `SELECT synchint.synced($1, $2, $3, $4, $5::text::numeric)::text`,
		device.Tenant, device.Recipient, device.Device, topic, revisionText(revision))
}

// Forget erases a recipient.
func (call Caller) Forget(ctx context.Context, tenant, recipient string) error {
	if err := CheckIDs("tenant", tenant, "recipient", recipient); err != nil {
		return err
	}
	return call(ctx, void(), `SELECT synchint.forget($1, $2)::text`, tenant, recipient)
}

// ForgetTenant erases a tenant.
func (call Caller) ForgetTenant(ctx context.Context, tenant string) error {
	if err := CheckIDs("tenant", tenant); err != nil {
		return err
	}
	return call(ctx, void(), `SELECT synchint.forget($1)::text`, tenant)
}

// Call is a Caller that gives each call a transaction of its own.
func (s *Store) Call(ctx context.Context, result any, query string, args ...any) error {
	return explainSchema(s.transact(ctx, asConfigured, func(batch *pgx.Batch) {
		batch.Queue(query, args...).QueryRow(func(row pgx.Row) error { return row.Scan(result) })
	}))
}

// partSize is a multiple of the 256 at which synchint.notify splits a sorted list, so a list sent in
// parts has the same keys as one sent whole.
const partSize = 64 * 256

// Notify appends an intent in a transaction of its own. A long list goes in parts, since the driver
// would hold several copies of the whole.
func (s *Store) Notify(ctx context.Context, intent pipeline.Intent, traceparent string) error {
	if len(intent.Recipients) <= partSize {
		return Caller(s.Call).Notify(ctx, intent, traceparent)
	}
	if err := checkIntent(intent); err != nil {
		return err
	}
	sorted := slices.Clone(intent.Recipients)
	slices.Sort(sorted)
	return pgx.BeginTxFunc(ctx, s.pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		for intent.Recipients = range slices.Chunk(slices.Compact(sorted), partSize) {
			if err := OnPgx(tx).Notify(ctx, intent, traceparent); err != nil {
				return err
			}
		}
		return nil
	})
}
