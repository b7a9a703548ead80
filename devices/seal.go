package devices

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/google/uuid"

	"github.com/synchint/synchint/internal/store"
	"github.com/synchint/synchint/providers"
)

var (
	// ErrKeyMissing means that a stored token needs a key that the keyset lacks. The token is intact.
	ErrKeyMissing = errors.New("the keyset lacks a key that stored tokens need")
	// ErrUnreadable means that a stored token was altered, or copied from another device or slot.
	ErrUnreadable = errors.New("a stored token does not open")
)

// key is what one secret is stretched into, so that each purpose has its own.
type key struct {
	id                string
	aead              cipher.AEAD
	fingerprintSecret []byte
	edgeSecret        []byte
	consoleSecret     []byte
}

func deriveKey(stored storedKey) (key, error) {
	material, err := hkdf.Key(sha256.New, stored.Secret, nil, "synchint keyset 1", 4*secretBytes)
	if err != nil {
		return key{}, err
	}
	block, err := aes.NewCipher(material[:secretBytes])
	if err != nil {
		return key{}, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	return key{stored.ID, aead, material[secretBytes : 2*secretBytes], material[2*secretBytes : 3*secretBytes], material[3*secretBytes:]}, err
}

// joined keeps its fields apart with NUL, which no id holds.
func joined(fields ...string) []byte {
	data := make([]byte, 0, 128)
	for _, field := range fields {
		data = append(append(data, field...), 0)
	}
	return data
}

func binding(name Name, slot string) []byte {
	return joined(name.Tenant, name.Recipient, name.Device, slot)
}

func (k key) seal(name Name, slot string, token providers.Token) store.SealedToken {
	return store.SealedToken{DeviceName: name, Slot: slot, KeyID: k.id,
		Sealed: k.aead.Seal(nil, nil, []byte(token.Reveal()), binding(name, slot))}
}

// fingerprint finds a token's other enrollments without revealing it, or linking it across tenants.
func (k key) fingerprint(scopedAddress []byte) uuid.UUID {
	mac := hmac.New(sha256.New, k.fingerprintSecret)
	mac.Write(scopedAddress)
	return uuid.UUID(mac.Sum(nil)[:16])
}

// Open decrypts a stored token. It fails with ErrKeyMissing or ErrUnreadable.
func (k *Keyset) Open(stored store.SealedToken) (providers.Token, error) {
	key, found := k.ring.Load().find(stored.KeyID)
	if !found {
		return providers.Token{}, fmt.Errorf("%w: put key %q back in it", ErrKeyMissing, stored.KeyID)
	}
	token, err := key.aead.Open(nil, nil, stored.Sealed, binding(stored.DeviceName, stored.Slot))
	if err != nil {
		return providers.Token{}, fmt.Errorf("%w under key %q", ErrUnreadable, stored.KeyID)
	}
	return providers.NewToken(string(token)), nil
}
