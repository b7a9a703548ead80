package store

import (
	"context"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

// Hops from one key id to the next in the index, so the cost is per key and not per device.
const selectKeySamples = `
WITH RECURSIVE sample AS (
    (SELECT d.* FROM synchint.devices d WHERE key_id IS NOT NULL ORDER BY key_id LIMIT 1)
    UNION ALL
    SELECT next.* FROM sample,
        LATERAL (SELECT * FROM synchint.devices d WHERE d.key_id > sample.key_id ORDER BY d.key_id LIMIT 1) next
)
` + selectStoredToken + `sample`

const selectStoredToken = `SELECT id, generation, tenant, recipient, device, slot, key_id, sealed_token FROM `

// StoredToken is a sealed token with the row that holds it.
type StoredToken struct {
	SealedToken
	ID         int64
	Generation int64
}

func scanStoredToken(row pgx.CollectableRow) (t StoredToken, err error) {
	err = row.Scan(&t.ID, &t.Generation, &t.Tenant, &t.Recipient, &t.Device, &t.Slot, &t.KeyID, &t.Sealed)
	return t, err
}

// KeySamples returns one stored token for each key that stored tokens need.
func (s *Store) KeySamples(ctx context.Context) ([]StoredToken, error) {
	samples, err := query(ctx, s, redoable, scanStoredToken, selectKeySamples)
	return samples, explainSchema(err)
}

// SealedUnder returns some of the tokens that are sealed under this key.
func (s *Store) SealedUnder(ctx context.Context, keyID string, limit int) ([]StoredToken, error) {
	return query(ctx, s, redoable, scanStoredToken, selectStoredToken+`synchint.devices WHERE key_id = $1 LIMIT $2`, keyID, limit)
}

// CountSealedUnderOthers counts the tokens that are not sealed under this key.
func (s *Store) CountSealedUnderOthers(ctx context.Context, keyID string) (count int, err error) {
	err = s.pool.QueryRow(ctx, `SELECT count(*) FROM synchint.devices WHERE key_id <> $1`, keyID).Scan(&count)
	return count, explainSchema(err)
}

// SealedUnderOthers pages through the tokens that are not sealed under this key.
func (s *Store) SealedUnderOthers(ctx context.Context, keyID string, afterID int64, limit int) ([]StoredToken, error) {
	return query(ctx, s, redoable, scanStoredToken,
		selectStoredToken+`synchint.devices WHERE id > $2 AND (key_id = $1) IS FALSE ORDER BY id LIMIT $3`, keyID, afterID, limit)
}

// Resealed is a stored token under a new key.
type Resealed struct {
	StoredToken
	Fingerprint uuid.UUID
}

// The generation guards against overwriting a token that was enrolled after this one was read. A
// fingerprint that another row already has is left out, so that one such pair cannot stop a rotation.
const updateSealed = `
UPDATE synchint.devices d
SET key_id = r.key_id, sealed_token = r.sealed, fingerprint = CASE WHEN r.nth = 1 AND NOT EXISTS (
    SELECT FROM synchint.devices other WHERE other.fingerprint = ANY (ARRAY[r.fingerprint]) AND other.id <> d.id
) THEN r.fingerprint END
FROM (
    SELECT *, row_number() OVER (PARTITION BY fingerprint ORDER BY id DESC) AS nth
    FROM unnest($1::bigint[], $2::bigint[], $3::text[], $4::bytea[], $5::uuid[]) r(id, generation, key_id, sealed, fingerprint)
) r
WHERE d.id = ANY (ARRAY[r.id]) AND d.generation = r.generation AND d.state = 'active'`

// Reseal replaces stored tokens, leaving alone any that changed meanwhile.
func (s *Store) Reseal(ctx context.Context, tokens []Resealed) error {
	_, err := s.exec(ctx, durable, updateSealed,
		column(tokens, func(r *Resealed) int64 { return r.ID }),
		column(tokens, func(r *Resealed) int64 { return r.Generation }),
		column(tokens, func(r *Resealed) string { return r.KeyID }),
		column(tokens, func(r *Resealed) []byte { return r.Sealed }),
		column(tokens, func(r *Resealed) pgtype.UUID { return pgID(r.Fingerprint) }))
	return err
}
