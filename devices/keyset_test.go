package devices

import (
	"encoding/hex"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/internal/store"
)

const (
	zeroSecret = "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="
	keysetV1   = `{"version": 1, "primary": "k1", "keys": [{"id": "k1", "secret": "` + zeroSecret + `"}]}`
)

// Stored keysets, tokens and fingerprints must work in every later release.
func TestFormatVersion1IsPinned(t *testing.T) {
	keyset, err := ParseKeyset([]byte(keysetV1))
	require.NoError(t, err)
	name := Name{Tenant: "acme", Recipient: "ann", Device: "phone"}
	sealed, err := hex.DecodeString("4ab7a574ab76b70a8730bca048b0661364151dbac241226f34131bdc33a484")
	require.NoError(t, err)
	token, err := keyset.Open(store.SealedToken{DeviceName: name, Slot: "ios", KeyID: "k1", Sealed: sealed})
	require.NoError(t, err)
	require.Equal(t, "abc", token.Reveal())
	require.Equal(t, "b893e944-2a0e-2fc3-6b83-4bcd1e7620a6",
		keyset.ring.Load().keys[0].fingerprint(new(Registry).scopedAddress(name, "ios", token)).String())
}

func TestBadKeysetsAreRefusedWithoutQuotingSecrets(t *testing.T) {
	key := `{"id": "k1", "secret": "` + zeroSecret + `"}`
	for text, want := range map[string]string{
		"":               "not a keyset",
		zeroSecret:       "not a keyset",
		`{"version": 2}`: "upgrade",
		`{"version": 1, "primary": "k2", "keys": [` + key + `]}`:                    `no key "k2"`,
		`{"version": 1, "primary": "k1", "keys": [` + key + `,` + key + `]}`:        "keys[1]",
		`{"version": 1, "primary": "k1", "keys": [{"id": "k1", "secret": "AAAA"}]}`: "32 bytes",
	} {
		_, err := ParseKeyset([]byte(text))
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "AAAA")
	}
}

func TestAKeysetPrintsNoSecret(t *testing.T) {
	keyset, err := ParseKeyset([]byte(keysetV1))
	require.NoError(t, err)
	require.NotContains(t, fmt.Sprintf("%+v %#v", keyset, keyset), "k1")
}

func FuzzParseKeyset(f *testing.F) {
	f.Add([]byte(keysetV1))
	f.Fuzz(func(t *testing.T, data []byte) {
		keyset, err := ParseKeyset(data)
		if err != nil {
			return
		}
		exported, err := keyset.Export()
		require.NoError(t, err)
		again, err := ParseKeyset(exported)
		require.NoError(t, err)
		require.Equal(t, keyset.EdgeSecrets(), again.EdgeSecrets())
	})
}
