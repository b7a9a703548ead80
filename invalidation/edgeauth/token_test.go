package edgeauth

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nkeys"
	"github.com/stretchr/testify/require"
)

func secrets(fills ...byte) func() [][]byte {
	var keys [][]byte
	for _, fill := range fills {
		keys = append(keys, bytes.Repeat([]byte{fill}, minSecretBytes))
	}
	return func() [][]byte { return keys }
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func minter(ttl time.Duration) *Gate {
	return must(New(Config{URL: "wss://edge.example.com", TTL: ttl, Secrets: secrets(1)}))
}

func TestAGrantNeedsNoIssuerAndShowsItsTokenOnlyInJSON(t *testing.T) {
	grant := must(minter(0).Grant("acme", "a.b"))
	require.JSONEq(t, fmt.Sprintf(`{"url": "wss://edge.example.com", "token": %q, "expires_at": %q, "subject_prefix": "synchint.inv.acme.a%%2Eb"}`,
		grant.Token, grant.ExpiresAt.Format(time.RFC3339)), string(must(json.Marshal(grant))))

	var shown bytes.Buffer
	fmt.Fprintf(&shown, "%v %+v %#v", grant, &grant, grant)
	slog.New(slog.NewJSONHandler(&shown, nil)).Info("", "grant", grant)
	require.NotContains(t, shown.String(), grant.Token)
}

func TestExpiryIsSpreadBelowTheTTL(t *testing.T) {
	for ttl, shortest := range map[time.Duration]time.Duration{DefaultTTL: 8 * time.Minute, MinTTL: MinTTL} {
		gate, seen := minter(ttl), map[time.Time]bool{}
		for range 500 {
			before := time.Now().Truncate(time.Second)
			expiry := must(gate.Grant("acme", "alice")).ExpiresAt
			require.WithinRange(t, expiry, before.Add(shortest), time.Now().Add(ttl))
			seen[expiry] = true
		}
		require.Greater(t, len(seen), int((ttl-shortest).Seconds()/2))
	}
}

func TestATokenEndsAtItsSecond(t *testing.T) {
	token := must(pass{"synchint.inv.acme.alice", 100}.sign(secrets(1)()))
	_, err := verify(token, "synchint", secrets(1)(), time.Unix(99, 999e6))
	require.NoError(t, err)
	_, err = verify(token, "synchint", secrets(1)(), time.Unix(100, 0))
	require.ErrorIs(t, err, errExpired)
}

func TestAWeakSecretNeitherSignsNorVerifies(t *testing.T) {
	for _, weak := range [][][]byte{nil, {nil}, {[]byte("short")}} {
		_, err := pass{}.sign(weak)
		require.ErrorContains(t, err, "32 bytes")
	}
	const body = "synchint.inv.acme.alice.100"
	_, err := verify(body+"."+signature(nil, body), "synchint", [][]byte{nil}, time.Unix(0, 0))
	require.ErrorIs(t, err, errSignature)
}

func TestBadInputNamesItsField(t *testing.T) {
	account := must(nkeys.CreateAccount())
	for _, c := range []struct {
		want   string
		change func(*Config)
	}{
		{"namespace", func(c *Config) { c.Namespace = "a.*" }},
		{"edge.url", func(c *Config) { c.URL = "" }},
		{"edge.url", func(c *Config) { c.URL = "https://edge.example.com" }},
		{"edge.url", func(c *Config) { c.URL = "wss://user:hunter2@edge.example.com" }},
		{"edge.token_ttl", func(c *Config) { c.TTL = time.Second }},
		{"edge.token_ttl", func(c *Config) { c.TTL = 25 * time.Hour }},
		{"Secrets", func(c *Config) { c.Secrets = nil }},
		{"issuer_seed_file", func(c *Config) { c.Issuer = must(nkeys.CreateUser()) }},
		{"issuer_seed_file", func(c *Config) { c.Issuer = must(nkeys.FromPublicKey(must(account.PublicKey()))) }},
		{"XKey", func(c *Config) { c.XKey = account }},
	} {
		config := minter(0).config
		c.change(&config)
		_, err := New(config)
		require.ErrorContains(t, err, c.want)
		require.NotContains(t, err.Error(), "hunter2")
	}
	_, err := minter(0).Grant("", "alice")
	require.ErrorContains(t, err, "tenant")
	_, err = minter(0).Grant("acme", strings.Repeat("x", 257))
	require.ErrorContains(t, err, "recipient")
	require.ErrorContains(t, minter(0).Serve(t.Context(), nil), "Issuer")
}

// FuzzVerify holds that no text but the token itself passes.
func FuzzVerify(f *testing.F) {
	issued := pass{"synchint.inv.acme.alice", 100}
	token := must(issued.sign(secrets(1)()))
	for i := range len(token) {
		f.Add(token[:i] + string(token[i]^1) + token[i+1:])
	}
	for _, seed := range []string{token, token + ".", token + "=", token + "\n", token[:len(token)-1], "", "synchint....."} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := verify(text, "synchint", secrets(2, 1)(), time.Unix(0, 0))
		if text != token {
			require.Error(t, err)
			return
		}
		require.NoError(t, err)
		require.Equal(t, issued, got)
	})
}
