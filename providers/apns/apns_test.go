package apns

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/synchint/synchint/providers"
	"github.com/synchint/synchint/providers/fake"
	"github.com/synchint/synchint/providers/providertest"
)

func startFake(t testing.TB, options fake.Options) (*fake.APNs, Config) {
	server, err := fake.NewAPNs(options)
	require.NoError(t, err)
	t.Cleanup(server.Close)
	return server, Config{Topic: server.Topic, Environment: Production, Key: server.KeyPEM, KeyID: server.KeyID,
		TeamID: server.TeamID, Endpoint: server.URL, RootCAs: server.RootCAs}
}

func open(t testing.TB, config Config) *Provider {
	p, err := New(config)
	require.NoError(t, err)
	t.Cleanup(func() { _ = p.Close() })
	return p
}

func send(t *testing.T, p *Provider, server *fake.APNs, replies ...fake.Reply) providers.Outcome {
	token := server.NewToken()
	server.Script(token, replies...)
	return providertest.Send(t, p, providertest.NewPush(token))
}

func TestConformance(t *testing.T) {
	var rows []providertest.Row
	add := func(status int, want providers.Outcome, reasons ...string) {
		for _, want.Reason = range reasons {
			rows = append(rows, providertest.Row{Reply: fake.Error(status, want.Reason), Want: want})
		}
	}
	refused, final := providers.Outcome{Class: providers.Refused}, providers.Outcome{Class: providers.RefusedFinal}
	slotWide := providers.Outcome{Class: providers.RefusedFinal, SlotWide: true}
	add(410, providers.Outcome{Class: providers.TokenDead}, "Unregistered", "ExpiredToken")
	add(400, providers.Outcome{Class: providers.RefusedFinal, PauseTarget: true}, "BadDeviceToken")
	add(400, slotWide, "TopicDisallowed", "BadTopic", "MissingTopic")
	add(400, final, "DeviceTokenNotForTopic", "BadCollapseId", "BadExpirationDate", "BadMessageId", "BadPriority",
		"DuplicateHeaders", "InvalidPushType", "MissingDeviceToken", "PayloadEmpty")
	add(404, final, "BadPath")
	add(405, final, "MethodNotAllowed")
	add(413, final, "PayloadTooLarge")
	add(400, refused, "IdleTimeout")
	add(403, refused, "ExpiredProviderToken")
	add(403, slotWide, "InvalidProviderToken", "MissingProviderToken", "BadCertificate", "BadCertificateEnvironment",
		"Forbidden", "UnrelatedKeyIdInToken", "BadEnvironmentKeyIdInToken", "BadEnvironmentKeyInToken")
	add(429, refused, "TooManyRequests")
	add(429, providers.Outcome{Class: providers.Refused, SlotWide: true}, "TooManyProviderTokenUpdates")
	rows = append(rows, []providertest.Row{
		{Reply: fake.Error(500, "InternalServerError"), Want: providers.Outcome{Reason: "http_500"}},
		{Reply: fake.Error(503, "Shutdown"), Want: providers.Outcome{Reason: "http_503"}},
		{Reply: fake.Error(400, "SomethingNew"), Want: providers.Outcome{Class: providers.RefusedFinal, Reason: "http_400"}},
		{Reply: fake.Error(400, "Unregistered"), Want: providers.Outcome{Class: providers.RefusedFinal, Reason: "http_400"}},
		{Reply: fake.Raw(410, "<html>Gone</html>"), Want: providers.Outcome{Reason: providers.ReasonMalformedReply}},
		{Reply: fake.Raw(204, ""), Want: providers.Outcome{Reason: providers.ReasonMalformedReply}},
	}...)
	providertest.Run(t, providertest.Suite{Rows: rows, Start: func(t *testing.T, options fake.Options) providertest.Fixture {
		server, config := startFake(t, options)
		return providertest.Fixture{Provider: open(t, config), Server: server.Server, Secrets: []string{string(server.KeyPEM)}}
	}})
}

func TestATokenEnrolledAfterItsDeathIsKept(t *testing.T) {
	server, config := startFake(t, fake.Options{})
	p, died := open(t, config), time.Now().Add(-time.Hour).Truncate(time.Second).Add(500*time.Millisecond)
	stamped := fmt.Sprintf(`{"reason":"Unregistered","timestamp":%d}`, died.UnixMilli())
	for _, c := range []struct {
		body     string
		enrolled time.Time
		want     providers.Class
	}{
		{stamped, died.Add(-time.Millisecond), providers.TokenDead},
		{stamped, died, providers.TokenDead},
		{stamped, died.Add(time.Millisecond), providers.RefusedFinal},
		{`{"reason":"Unregistered"}`, died, providers.TokenDead},
		{`{"reason":"Unregistered"}`, time.Now().Add(time.Hour), providers.RefusedFinal},
	} {
		push := providertest.NewPush(server.NewToken())
		push.EnrolledAt = c.enrolled
		server.Script(push.Token.Reveal(), fake.Raw(410, c.body))
		assert.Equal(t, providers.Outcome{Class: c.want, Reason: "Unregistered"}, providertest.Send(t, p, push), c)
		assert.Equal(t, push.ID.String(), server.Submissions(push.Token.Reveal())[0].ID)
	}
}

func TestPushesThatShareAModelKeepTheirOwnTokenIDAndTTL(t *testing.T) {
	server, config := startFake(t, fake.Options{})
	p := open(t, config)
	var sends sync.WaitGroup
	for i := range 50 {
		push := providertest.NewPush(server.NewToken())
		push.TTL = time.Duration(1+i%2) * time.Hour
		sends.Go(func() {
			p.Send(t.Context(), []providers.Push{push})
			if got := server.Submissions(push.Token.Reveal()); assert.Len(t, got, 1) {
				assert.Equal(t, push.ID.String(), got[0].ID)
				assert.InDelta(t, push.TTL, got[0].TTL, float64(time.Minute))
			}
		})
	}
	sends.Wait()
	assert.Empty(t, server.Violations())
}

func distinctJWTs(server *fake.APNs) int {
	seen := map[string]bool{}
	for _, submission := range server.All() {
		seen[submission.Credential] = true
	}
	return len(seen)
}

func TestJWTRenewal(t *testing.T) {
	server, config := startFake(t, fake.Options{})
	p, now := open(t, config), time.Now()
	p.signer.now = func() time.Time { return now }
	expired := fake.Error(403, "ExpiredProviderToken")

	send(t, p, server)
	now = now.Add(44 * time.Minute)
	send(t, p, server, fake.Error(429, "TooManyProviderTokenUpdates"))
	send(t, p, server)
	require.Equal(t, 1, distinctJWTs(server))
	now = now.Add(2 * time.Minute)
	send(t, p, server)
	require.Equal(t, 2, distinctJWTs(server), "renewed by age")

	var sends sync.WaitGroup
	release := make(chan struct{})
	for range 10 {
		sends.Go(func() { assert.False(t, send(t, p, server, expired.HeldUntil(release)).SlotWide) })
	}
	require.Eventually(t, func() bool { return server.Total() == 14 }, time.Minute, time.Millisecond)
	close(release)
	sends.Wait()
	assert.True(t, send(t, p, server, expired).SlotWide, "the replacement is rejected too")
	send(t, p, server)
	assert.Equal(t, 3, distinctJWTs(server), "renewed once for all")
}

func TestAConnectionIsDroppedWithoutLosingItsOtherPushes(t *testing.T) {
	server, config := startFake(t, fake.Options{})
	p, release := open(t, config), make(chan struct{})
	var held sync.WaitGroup
	held.Go(func() { assert.Equal(t, providers.Accepted, send(t, p, server, fake.Accept.HeldUntil(release)).Class) })
	require.Eventually(t, func() bool { return server.Total() == 1 }, time.Minute, time.Millisecond)
	send(t, p, server, fake.DeadToken)
	send(t, p, server, fake.BadCredentials)
	assert.Equal(t, 1, server.Connections())
	send(t, p, server)
	assert.Equal(t, 2, server.Connections())
	close(release)
	held.Wait()
}

func TestCertificates(t *testing.T) {
	server, config := startFake(t, fake.Options{})
	pair, err := tls.X509KeyPair(server.CertificatePEM, server.CertificatePEM)
	require.NoError(t, err)
	modern, err := pkcs12.Modern.Encode(pair.PrivateKey, pair.Leaf, []*x509.Certificate{pair.Leaf}, "secret")
	require.NoError(t, err)
	legacy, err := pkcs12.LegacyRC2.Encode(pair.PrivateKey, pair.Leaf, nil, "secret") //nolint:staticcheck // what Keychain exports
	require.NoError(t, err)
	config.Key, config.CertificatePassword = nil, "secret"
	for _, config.Certificate = range [][]byte{server.CertificatePEM, modern, legacy} {
		p := open(t, config)
		require.NoError(t, p.Ready(t.Context()))
		assert.Equal(t, providers.Accepted, send(t, p, server).Class)
		p.notAfter = time.Now().Add(-time.Second)
		assert.ErrorContains(t, p.Ready(t.Context()), "expired")
	}
	config.CertificatePassword = "wrong"
	_, err = New(config)
	assert.ErrorContains(t, err, "password incorrect")

	// TLS 1.3 rejects a client's certificate only after the client's handshake has ended.
	other, _ := startFake(t, fake.Options{})
	config.Certificate = other.CertificatePEM
	assert.Equal(t, providers.Unsent(providers.ReasonNoConnection), send(t, open(t, config), server))
}

func TestTheWrongKeyCostsNoToken(t *testing.T) {
	server, config := startFake(t, fake.Options{})
	other, _ := startFake(t, fake.Options{})
	config.Key = other.KeyPEM
	assert.Equal(t, providers.Outcome{Class: providers.RefusedFinal, Reason: "InvalidProviderToken", SlotWide: true}, send(t, open(t, config), server))
}

func TestTokens(t *testing.T) {
	server, config := startFake(t, fake.Options{})
	p := open(t, config)
	assert.NoError(t, p.CheckToken(strings.Repeat("aB", 80)))
	assert.Equal(t, p.Address("ab12"), p.Address("AB12"))
	for _, token := range []string{"abc", "<ab cd>", "ab/../cd", strings.Repeat("ab", 513)} {
		assert.Error(t, p.CheckToken(token))
		assert.Equal(t, providers.ReasonInvalidToken, providertest.Send(t, p, providertest.NewPush(token)).Reason)
	}
	assert.Zero(t, server.Connections())
}

func TestConfig(t *testing.T) {
	server, valid := startFake(t, fake.Options{})
	for field, spoil := range map[string]func(*Config){
		"topic":       func(c *Config) { c.Topic = "" },
		"environment": func(c *Config) { c.Environment = "" },
		"exactly one": func(c *Config) { c.Certificate = server.CertificatePEM },
		"key id":      func(c *Config) { c.KeyID = "" },
		"team id":     func(c *Config) { c.TeamID = "" },
		"key must":    func(c *Config) { c.Key = server.CAPEM },
		"private key": func(c *Config) { c.Key, c.Certificate = nil, server.CAPEM },
		"endpoint":    func(c *Config) { c.Endpoint = "http://127.0.0.1" },
	} {
		config := valid
		spoil(&config)
		_, err := New(config)
		assert.ErrorContains(t, err, field)
	}
	valid.Endpoint = ""
	production := open(t, valid)
	valid.Environment = Sandbox
	sandbox := open(t, valid)
	assert.Equal(t, "https://api.push.apple.com", production.endpoint)
	assert.Equal(t, "https://api.sandbox.push.apple.com", sandbox.endpoint)
	assert.NotEqual(t, production.Info().Identity, sandbox.Info().Identity)
}
