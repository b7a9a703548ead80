package webpush

import (
	"crypto/ecdh"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/providers"
	"github.com/synchint/synchint/providers/fake"
	"github.com/synchint/synchint/providers/providertest"
)

func startFake(t testing.TB, options fake.Options) (*fake.WebPush, Config) {
	server, err := fake.NewWebPush(options)
	require.NoError(t, err)
	t.Cleanup(server.Close)
	return server, Config{VAPIDKey: server.VAPIDKeyPEM, Subject: server.Subject, AllowedHosts: []string{server.Host}, RootCAs: server.RootCAs}
}

func open(t testing.TB, config Config) *Provider {
	p, err := New(config)
	require.NoError(t, err)
	t.Cleanup(func() { _ = p.Close() })
	return p
}

func send(t *testing.T, p *Provider, token string) providers.Outcome {
	return providertest.Send(t, p, providertest.NewPush(token))
}

func TestConformance(t *testing.T) {
	var rows []providertest.Row
	add := func(status int, want providers.Outcome, appleReasons ...string) {
		for _, want.Reason = range appleReasons {
			rows = append(rows, providertest.Row{Reply: fake.Error(status, want.Reason), Want: want})
		}
	}
	bare := func(want providers.Outcome, statuses ...int) {
		for _, status := range statuses {
			if want.Class != providers.Accepted {
				want.Reason = fmt.Sprint("http_", status)
			}
			rows = append(rows, providertest.Row{Reply: fake.Raw(status, `{"errno":102}`), Want: want})
		}
	}
	final, slotWide := providers.Outcome{Class: providers.RefusedFinal}, providers.Outcome{Class: providers.RefusedFinal, SlotWide: true}
	bare(providers.Outcome{Class: providers.Accepted}, 200, 201, 202)
	bare(providers.Outcome{Class: providers.TokenDead}, 404, 410)
	bare(final, 400, 405, 413)
	bare(slotWide, 401, 403)
	bare(providers.Outcome{Class: providers.Refused}, 406, 429)
	bare(providers.Outcome{}, 204, 408, 503)
	add(404, final, "BadPath")
	add(400, final, "BadTtl", "BadUrgency", "BadWebPushTopic", "BadWebPushRequest")
	add(403, slotWide, "BadJwtToken", "BadAuthorizationHeader", "BadVapidPublicKey")
	add(403, final, "VapidPkHashMismatch")
	add(400, providers.Outcome{Class: providers.Refused}, "IdleTimeout")
	providertest.Run(t, providertest.Suite{Rows: rows, Start: func(t *testing.T, options fake.Options) providertest.Fixture {
		server, config := startFake(t, options)
		return providertest.Fixture{Provider: open(t, config), Server: server.Server}
	}})
}

// The keys and salt are those of RFC 8291's example.
func TestEncryptionVector(t *testing.T) {
	ours, err := ecdh.P256().NewPrivateKey(decodeKey("yfWPiYE-n46HLnH0KqZOF1fJJU3MYrct3AELtAQ-oRw"))
	require.NoError(t, err)
	browser, err := ecdh.P256().NewPrivateKey(decodeKey("q1dXpw3UpT5VOmu_cf_v6ih07Aems3njxI-JWgLcM94"))
	require.NoError(t, err)
	s := subscription{key: browser.PublicKey(), auth: decodeKey("BTBZMqHH6r4Tts7J/aSIgg==")}
	body, err := s.encrypt(ours, decodeKey("DGv6ra1nlYgDCS1FRnbzlw"))
	require.NoError(t, err)
	assert.Equal(t, "9e625647db2410e69f275adace8c8c826c40ae08b44cc687a5052c9ba74a0f4d", fmt.Sprintf("%x", sha256.Sum256(body)))

	first, err := s.encryptHint()
	require.NoError(t, err)
	second, err := s.encryptHint()
	require.NoError(t, err)
	assert.NotEqual(t, first[:16], second[:16], "salt")
	assert.NotEqual(t, first[21:86], second[21:86], "key")
}

func TestAThrottleHoldsBackOnlyItsHost(t *testing.T) {
	server, config := startFake(t, fake.Options{})
	config.AllowedHosts = append(config.AllowedHosts, strings.Replace(server.URL, "https://127.0.0.1", "localhost", 1))
	p, token := open(t, config), server.NewToken()
	server.Script(token, fake.Throttled.WithRetryAfter("120"))
	assert.Equal(t, 2*time.Minute, send(t, p, token).RetryAfter)

	held := send(t, p, server.NewToken())
	assert.Equal(t, providers.Outcome{Class: providers.Refused, Reason: providers.ReasonHostThrottled, Uncharged: true, RetryAfter: held.RetryAfter}, held)
	assert.Greater(t, held.RetryAfter, time.Minute)
	assert.Equal(t, 1, server.Total())
	send(t, p, strings.Replace(server.NewToken(), "127.0.0.1", "localhost", 1))
	assert.Equal(t, 2, server.Total())
}

func TestTheJWTIsCachedForEachOrigin(t *testing.T) {
	_, config := startFake(t, fake.Options{})
	p, now := open(t, config), time.Now()
	header := func(origin string, after time.Duration) string {
		header, err := p.origins.get(origin).authorization(p.vapid, now.Add(after))
		require.NoError(t, err)
		return header
	}
	first := header("https://a.example", 0)
	assert.NotEqual(t, first, header("https://b.example", 0))
	assert.Equal(t, first, header("https://a.example", 5*time.Hour))
	assert.NotEqual(t, first, header("https://a.example", 7*time.Hour))
}

func TestSubscriptions(t *testing.T) {
	server, config := startFake(t, fake.Options{})
	p, token := open(t, config), server.NewToken()
	assert.Equal(t, p.Address(token), p.Address(strings.Replace(token, `"expirationTime":null,`, " ", 1)))
	for field, spoilt := range map[string]string{
		"JSON":      token[1:],
		"https":     strings.Replace(token, "https:", "http:", 1),
		"user name": strings.Replace(token, "https://", "https://me@", 1),
		"p256dh":    strings.Replace(token, `"p256dh":"B`, `"p256dh":"A`, 1),
		"auth":      strings.Replace(token, `"auth":"`, `"auth":"AAAA`, 1),
	} {
		assert.ErrorContains(t, p.CheckToken(spoilt), field)
		assert.Equal(t, providers.ReasonInvalidToken, send(t, p, spoilt).Reason)
	}
	assert.Zero(t, server.Connections())
}

func FuzzCheckToken(f *testing.F) {
	server, config := startFake(f, fake.Options{})
	config.AllowedHosts = []string{"*.example.com"}
	p := open(f, config)
	f.Add(strings.Replace(server.NewToken(), server.URL, "https://push.example.com", 1))
	f.Fuzz(func(t *testing.T, token string) {
		if p.CheckToken(token) == nil {
			assert.Regexp(t, `^https://[^/@]+\.example\.com:?/`, p.Address(token))
		}
	})
}

func TestKeysAndConfig(t *testing.T) {
	keyPEM, err := GenerateKey()
	require.NoError(t, err)
	key, public, err := parseKey(keyPEM)
	require.NoError(t, err)
	assert.Len(t, decodeKey(public), 65)
	valid := Config{VAPIDKey: keyPEM, Subject: "https://example.com"}
	assert.Equal(t, public, open(t, valid).Info().Identity)

	sec1, err := x509.MarshalECPrivateKey(key)
	require.NoError(t, err)
	got, err := PublicKey(append(pem.EncodeToMemory(&pem.Block{Type: "EC PARAMETERS"}), pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: sec1})...))
	require.NoError(t, err)
	assert.Equal(t, public, got)

	for field, spoil := range map[string]func(*Config){
		"VAPID key": func(c *Config) { c.VAPIDKey = nil },
		"subject":   func(c *Config) { c.Subject = "ops@example.com" },
		"entry 1":   func(c *Config) { c.AllowedHosts = []string{"https://example.com"} },
		"entry 2":   func(c *Config) { c.AllowedHosts = []string{"::1", "127.0.0.1:8443"} },
	} {
		config := valid
		spoil(&config)
		_, err := New(config)
		assert.ErrorContains(t, err, field)
	}
}

func TestEndpointReplacesTheSubscriptionsHost(t *testing.T) {
	own, config := startFake(t, fake.Options{})
	other, _ := startFake(t, fake.Options{})
	config.Endpoint = own.URL
	token := own.NewToken()
	assert.Equal(t, providers.Accepted, send(t, open(t, config), strings.Replace(token, own.URL, other.URL, 1)).Class)
	assert.Equal(t, 1, own.Count(token))
	assert.Zero(t, other.Connections())
}
