package httpapi

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestKeyring(t *testing.T) {
	ring, err := NewKeyring([]Key{{Name: "ops", Secret: "one"}, {Secret: "two", Tenants: []string{"acme"}}})
	require.NoError(t, err)
	key, ok := ring.Authenticate("two")
	require.True(t, ok)
	require.Equal(t, "key-2", key.Name)
	require.True(t, key.Allows("acme"))
	require.False(t, key.Allows("Acme"))
	for _, wrong := range []string{"", "tw", "two ", "ops"} {
		_, ok := ring.Authenticate(wrong)
		require.False(t, ok, wrong)
	}

	for want, keys := range map[string][]Key{
		"api_keys[0]: key must":        {{}},
		"api_keys[1]: key must":        {{Secret: "a"}, {Secret: "hunter2\n"}},
		"same key as api_keys[0]":      {{Secret: "hunter2"}, {Secret: "hunter2"}},
		"each of tenants must be 1 to": {{Secret: "hunter2", Tenants: []string{""}}},
	} {
		_, err := NewKeyring(keys)
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "hunter2")
	}
}
