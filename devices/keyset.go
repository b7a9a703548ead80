package devices

import (
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"
)

const (
	keysetVersion = 1
	secretBytes   = 32
	maxKeys       = 32
)

// Keyset holds the keys that seal tokens. The primary key seals; every key opens. It is safe for
// concurrent use, and prints none of its secrets.
type Keyset struct {
	ring atomic.Pointer[keyring]
}

// keysetFile is the stored form.
type keysetFile struct {
	Version int         `json:"version"`
	Primary string      `json:"primary"`
	Keys    []storedKey `json:"keys"`
}

type storedKey struct {
	ID        string    `json:"id"`
	CreatedAt time.Time `json:"created_at"`
	Secret    []byte    `json:"secret"`
}

// keyring is one immutable state of a Keyset.
type keyring struct {
	file keysetFile
	// keys has the primary first.
	keys []key
}

func newStoredKey() storedKey {
	random := make([]byte, secretBytes+4)
	_, _ = rand.Read(random) // never fails
	return storedKey{hex.EncodeToString(random[secretBytes:]), time.Now().UTC().Truncate(time.Second), random[:secretBytes]}
}

// GenerateKeyset returns a keyset with one new key.
func GenerateKeyset() (*Keyset, error) {
	first := newStoredKey()
	return newKeyset(keysetFile{keysetVersion, first.ID, []storedKey{first}})
}

// ParseKeyset reads what Export wrote.
func ParseKeyset(data []byte) (*Keyset, error) {
	var file keysetFile
	if json.Unmarshal(data, &file) != nil || file.Version == 0 { // the decoder's error may quote a secret
		return nil, errors.New("not a keyset: want the JSON that `synchint keygen` prints")
	}
	return newKeyset(file)
}

func newKeyset(file keysetFile) (*Keyset, error) {
	if file.Version != keysetVersion {
		return nil, fmt.Errorf("keyset version is %d and this build reads %d; upgrade synchint", file.Version, keysetVersion)
	}
	if len(file.Keys) > maxKeys {
		return nil, fmt.Errorf("a keyset holds at most %d keys; reseal, then remove old ones", maxKeys)
	}
	ring := &keyring{file: file}
	for i, stored := range file.Keys {
		if _, taken := ring.find(stored.ID); taken || stored.ID == "" || len(stored.Secret) != secretBytes {
			return nil, fmt.Errorf("keyset keys[%d] needs an id of its own and a secret of %d bytes", i, secretBytes)
		}
		derived, err := deriveKey(stored)
		if err != nil {
			return nil, err
		}
		if stored.ID == file.Primary {
			ring.keys = slices.Insert(ring.keys, 0, derived)
		} else {
			ring.keys = append(ring.keys, derived)
		}
	}
	if _, found := ring.find(file.Primary); !found {
		return nil, fmt.Errorf("keyset has no key %q to be its primary", file.Primary)
	}
	keyset := &Keyset{}
	keyset.ring.Store(ring)
	return keyset, nil
}

func (r *keyring) find(id string) (key, bool) {
	if i := slices.IndexFunc(r.keys, func(k key) bool { return k.id == id }); i >= 0 {
		return r.keys[i], true
	}
	return key{}, false
}

// Export returns the keyset as JSON, secrets included.
func (k *Keyset) Export() ([]byte, error) {
	data, err := json.MarshalIndent(k.ring.Load().file, "", "  ")
	return append(data, '\n'), err
}

// IDs lists the keys, oldest first.
func (k *Keyset) IDs() (ids []string) {
	for _, stored := range k.ring.Load().file.Keys {
		ids = append(ids, stored.ID)
	}
	return ids
}

// Primary is the id of the key that seals.
func (k *Keyset) Primary() string { return k.ring.Load().file.Primary }

// Add returns a copy with one more key, the last of its IDs. That key opens tokens but seals none,
// so every replica can learn it before any uses it.
func (k *Keyset) Add() (*Keyset, error) {
	file := k.ring.Load().file
	file.Keys = append(slices.Clone(file.Keys), newStoredKey())
	return newKeyset(file)
}

// Promote returns a copy in which this key seals.
func (k *Keyset) Promote(id string) (*Keyset, error) {
	file := k.ring.Load().file
	file.Primary = id
	return newKeyset(file)
}

// Remove returns a copy without this key. Registry.CheckKeyset tells whether it is still needed.
func (k *Keyset) Remove(id string) (*Keyset, error) {
	file := k.ring.Load().file
	if !slices.Contains(k.IDs(), id) {
		return nil, fmt.Errorf("key %q is not in the keyset, which has %q", id, k.IDs())
	}
	if id == file.Primary {
		return nil, fmt.Errorf("key %q is the primary; add and promote another first", id)
	}
	file.Keys = slices.DeleteFunc(slices.Clone(file.Keys), func(stored storedKey) bool { return stored.ID == id })
	return newKeyset(file)
}

// Replace gives everything that uses this keyset the keys of another, with no restart.
func (k *Keyset) Replace(with *Keyset) { k.ring.Store(with.ring.Load()) }

// EdgeSecrets returns one secret per key, the primary's first, for signing edge tokens.
func (k *Keyset) EdgeSecrets() (secrets [][]byte) {
	for _, key := range k.ring.Load().keys {
		secrets = append(secrets, key.edgeSecret)
	}
	return secrets
}

// ConsoleSecrets is EdgeSecrets for the console's sessions.
func (k *Keyset) ConsoleSecrets() (secrets [][]byte) {
	for _, key := range k.ring.Load().keys {
		secrets = append(secrets, key.consoleSecret)
	}
	return secrets
}
