package httpapi

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/synchint/synchint/invalidation"
)

// Key is one API key.
type Key struct {
	// Name is recorded as the giver of a reconciliation's evidence. Default key-N, counting from 1.
	Name   string
	Secret string
	// Tenants are those that the key may act on. None means all.
	Tenants []string
}

// Allows reports whether the key may act on a tenant.
func (k Key) Allows(tenant string) bool {
	return len(k.Tenants) == 0 || slices.Contains(k.Tenants, tenant)
}

func (k Key) check() error {
	if k.Secret == "" || strings.TrimSpace(k.Secret) != k.Secret || strings.ContainsFunc(k.Secret, unicode.IsControl) {
		return errors.New("key must be one line of text with no space around it; `openssl rand -hex 32` makes one")
	}
	for _, tenant := range k.Tenants {
		if err := invalidation.CheckID("each of tenants", tenant); err != nil {
			return err
		}
	}
	return invalidation.CheckID("name", k.Name)
}

// Keyring tells which key a secret is. It is safe for concurrent use.
type Keyring struct {
	keys    []Key
	digests [][sha256.Size]byte
}

// NewKeyring gives the keys their default names and checks them. With no keys, it admits nobody.
func NewKeyring(keys []Key) (*Keyring, error) {
	ring := &Keyring{}
	for i, key := range keys {
		key.Name = cmp.Or(key.Name, fmt.Sprintf("key-%d", i+1))
		if err := key.check(); err != nil {
			return nil, fmt.Errorf("api_keys[%d]: %w", i, err)
		}
		if twin := ring.index(key.Secret); twin >= 0 {
			return nil, fmt.Errorf("api_keys[%d] has the same key as api_keys[%d]; list it once, with all its tenants", i, twin)
		}
		ring.keys, ring.digests = append(ring.keys, key), append(ring.digests, sha256.Sum256([]byte(key.Secret)))
	}
	return ring, nil
}

// Authenticate returns the key that has this secret.
func (r *Keyring) Authenticate(secret string) (Key, bool) {
	if i := r.index(secret); i >= 0 {
		return r.keys[i], true
	}
	return Key{}, false
}

// index compares digests, and all of them, so its time tells nothing of any key or its length.
func (r *Keyring) index(secret string) int {
	digest, found := sha256.Sum256([]byte(secret)), -1
	for i := range r.digests {
		found = subtle.ConstantTimeSelect(subtle.ConstantTimeCompare(digest[:], r.digests[i][:]), i, found)
	}
	return found
}
