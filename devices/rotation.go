package devices

import (
	"context"
	"errors"
	"fmt"

	"github.com/synchint/synchint/internal/store"
)

const resealPage = 1000

// CheckKeyset fails with ErrKeyMissing unless the keyset has every key that stored tokens need.
func (r *Registry) CheckKeyset(ctx context.Context, keyset *Keyset) error {
	samples, err := r.store.KeySamples(ctx)
	if err != nil {
		return err
	}
	var missing []error
	for _, sample := range samples {
		_, err := keyset.Open(sample.SealedToken)
		if errors.Is(err, ErrUnreadable) {
			err = r.checkSecret(ctx, keyset, sample.KeyID)
		}
		missing = append(missing, err)
	}
	return errors.Join(missing...)
}

// checkSecret tells a key with the wrong secret from one damaged row, which must not stop a start.
func (r *Registry) checkSecret(ctx context.Context, keyset *Keyset, keyID string) error {
	tokens, err := r.store.SealedUnder(ctx, keyID, 10)
	if err != nil {
		return err
	}
	for _, token := range tokens {
		if _, err := keyset.Open(token.SealedToken); err == nil {
			return nil
		}
	}
	return fmt.Errorf("%w: key %q opens none of its tokens, so its secret is not the one that sealed them", ErrKeyMissing, keyID)
}

// ToReseal counts the tokens that are not sealed under the primary key.
func (r *Registry) ToReseal(ctx context.Context) (int, error) {
	return r.store.CountSealedUnderOthers(ctx, r.keyset.Primary())
}

// Reseal moves every token to the primary key while the pipeline runs, calling progress with the
// number done since the last call. Each page commits, so running it again resumes. Tokens that do
// not open are left as they are, and reported at the end.
func (r *Registry) Reseal(ctx context.Context, progress func(done int)) error {
	primary := r.keyset.ring.Load().keys[0]
	var (
		unopened  int
		lastError error
	)
	for afterID := int64(0); ; {
		page, err := r.store.SealedUnderOthers(ctx, primary.id, afterID, resealPage)
		if err != nil {
			return err
		}
		if len(page) == 0 {
			break
		}
		resealed := make([]store.Resealed, 0, len(page))
		for _, stored := range page {
			token, err := r.keyset.Open(stored.SealedToken)
			if err != nil {
				unopened, lastError = unopened+1, err
				continue
			}
			stored.SealedToken = primary.seal(stored.DeviceName, stored.Slot, token)
			resealed = append(resealed, store.Resealed{StoredToken: stored,
				Fingerprint: primary.fingerprint(r.scopedAddress(stored.DeviceName, stored.Slot, token))})
		}
		if err := r.store.Reseal(ctx, resealed); err != nil {
			return err
		}
		progress(len(page))
		afterID = page[len(page)-1].ID
	}
	if unopened > 0 {
		return fmt.Errorf("%d tokens were left as they are: %w", unopened, lastError)
	}
	return nil
}
