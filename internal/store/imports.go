package store

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

// Standing says what is stored that is at least as new as an imported enrollment.
type Standing struct {
	Device bool
	Token  bool
}

// A row has a fingerprint for each key, and unnest would flatten an array of arrays: hence the slice.
const selectStandings = `
SELECT coalesce((SELECT synchint.known_as_of(d) >= i.registered_at FROM synchint.devices d
        WHERE (d.tenant, d.recipient, d.device) = (i.tenant, i.recipient, i.device)), false),
    coalesce((SELECT bool_or(synchint.known_as_of(d) >= i.registered_at) FROM synchint.devices d
        WHERE d.fingerprint = ANY (($5::uuid[])[i.first:i.last])), false)
FROM unnest($1::text[], $2::text[], $3::text[], $4::timestamptz[], $6::int[], $7::int[])
    WITH ORDINALITY i (tenant, recipient, device, registered_at, first, last, position)
ORDER BY i.position`

// Standings answers in order.
func (s *Store) Standings(ctx context.Context, rows []Enrollment) ([]Standing, error) {
	var (
		fingerprints []pgtype.UUID
		first, last  []int32
	)
	for i := range rows {
		first = append(first, int32(len(fingerprints)+1))
		fingerprints = append(fingerprints, pgIDs(rows[i].Fingerprints)...)
		last = append(last, int32(len(fingerprints)))
	}
	standings, err := query(ctx, s, redoable, func(row pgx.CollectableRow) (s Standing, err error) {
		err = row.Scan(&s.Device, &s.Token)
		return s, err
	}, selectStandings, append(registrations(rows), fingerprints, first, last)...)
	return standings, explainSchema(err)
}

const recordMoved = `
INSERT INTO synchint.devices AS d (tenant, recipient, device, enrolled_at, slot, platform, state, muted, retired_at)
SELECT *, 'moved', false, now()
FROM unnest($1::text[], $2::text[], $3::text[], $4::timestamptz[], $5::text[], $6::text[])
ON CONFLICT (tenant, recipient, device) DO UPDATE
SET state = 'moved', enrolled_at = excluded.enrolled_at, retired_at = now(), key_id = NULL, sealed_token = NULL, fingerprint = NULL
WHERE synchint.known_as_of(d) < excluded.enrolled_at`

// RecordMoved leaves each device as it would be had it enrolled and then lost its token to
// another, unless something newer is known of it. No device may be named twice.
func (s *Store) RecordMoved(ctx context.Context, rows []Enrollment) error {
	_, err := s.exec(ctx, durable, recordMoved, append(registrations(rows),
		column(rows, func(e *Enrollment) string { return e.Slot }),
		column(rows, func(e *Enrollment) string { return string(e.Platform) }))...)
	return explainSchema(err)
}

func registrations(rows []Enrollment) []any {
	return []any{
		column(rows, func(e *Enrollment) string { return e.Tenant }),
		column(rows, func(e *Enrollment) string { return e.Recipient }),
		column(rows, func(e *Enrollment) string { return e.Device }),
		column(rows, func(e *Enrollment) pgtype.Timestamptz { return nullTime(e.RegisteredAt) }),
	}
}
