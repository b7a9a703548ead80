package devices

import (
	"maps"
	"slices"

	"github.com/synchint/synchint/internal/store"
	"github.com/synchint/synchint/providers"
)

// MaxTokenBytes bounds a token, or a Web Push subscription's JSON.
const MaxTokenBytes = 8192

// Enrollment says how to reach one device.
type Enrollment struct {
	Name
	// Slot is the name of a configured slot.
	Slot string
	// Token is the provider's token; for Web Push, the browser's subscription as JSON.
	Token providers.Token
	// Platform sets the default pace. It may be left out if the slot's provider reaches only one.
	Platform providers.Platform
	Preferences
}

// Check refuses an enrollment that Enroll would refuse, with no I/O.
func (r *Registry) Check(e Enrollment) error {
	_, err := r.check(e)
	return err
}

func (r *Registry) check(e Enrollment) (providers.Platform, error) {
	if err := e.Check(); err != nil {
		return "", err
	}
	// Neither the slot nor the platform is quoted back: a token may have been put in the wrong field.
	slot, known := r.slots[e.Slot]
	if !known {
		return "", store.Invalid("slot is not a configured slot; use one of %q", slices.Sorted(maps.Keys(r.slots)))
	}
	platforms := slot.Provider.Info().Platforms
	if len(platforms) == 0 {
		platforms = providers.Platforms()
	}
	if e.Platform == "" && len(platforms) == 1 {
		e.Platform = platforms[0]
	}
	// A wrong platform is named first, since it also makes the token look wrong.
	if !slices.Contains(platforms, e.Platform) {
		return "", store.Invalid("platform must be one of %q for slot %s", platforms, e.Slot)
	}
	if size := len(e.Token.Reveal()); size == 0 || size > MaxTokenBytes {
		return "", store.Invalid("token must be 1 to %d bytes, got %d", MaxTokenBytes, size)
	}
	if err := slot.Provider.CheckToken(e.Token.Reveal()); err != nil {
		return "", store.Invalid("token does not fit slot %s: %w", e.Slot, err)
	}
	return e.Platform, nil
}

func (r *Registry) rowFor(e Enrollment) (store.Enrollment, error) {
	platform, err := r.check(e)
	if err != nil {
		return store.Enrollment{}, err
	}
	keys, address := r.keyset.ring.Load().keys, r.scopedAddress(e.Name, e.Slot, e.Token)
	row := store.Enrollment{SealedToken: keys[0].seal(e.Name, e.Slot, e.Token), Preferences: e.Preferences, Platform: platform}
	for _, key := range keys {
		row.Fingerprints = append(row.Fingerprints, key.fingerprint(address))
	}
	return row, nil
}

// scopedAddress is equal for two enrollments exactly when one should retire the other.
func (r *Registry) scopedAddress(name Name, slotName string, token providers.Token) []byte {
	slot, address, holder := r.slots[slotName], token.Reveal(), ""
	if addresser, ok := slot.Provider.(providers.Addresser); ok {
		address = addresser.Address(address)
	}
	if slot.SharedTokens {
		holder = name.Recipient
	}
	return joined(name.Tenant, slotName, holder, address)
}
