package fcm

import (
	"bytes"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/providers"
	"github.com/synchint/synchint/providers/fake"
	"github.com/synchint/synchint/providers/providertest"
)

func startFake(t testing.TB, options fake.Options) (*fake.FCM, Config) {
	server, err := fake.NewFCM(options)
	require.NoError(t, err)
	t.Cleanup(server.Close)
	return server, Config{Credentials: server.ServiceAccountJSON, Endpoint: server.URL, RootCAs: server.RootCAs}
}

func open(t testing.TB, config Config) *Provider {
	p, err := New(config)
	require.NoError(t, err)
	t.Cleanup(func() { _ = p.Close() })
	return p
}

func send(t *testing.T, p *Provider, server *fake.FCM, replies ...fake.Reply) providers.Outcome {
	token := server.NewToken()
	server.Script(token, replies...)
	return providertest.Send(t, p, providertest.NewPush(token))
}

func TestConformance(t *testing.T) {
	type outcome = providers.Outcome
	coded := func(status int, want outcome) providertest.Row {
		return providertest.Row{Reply: fake.Error(status, want.Reason), Want: want}
	}
	const final, refused = providers.RefusedFinal, providers.Refused
	violation := func(field string) fake.Reply {
		return fake.Raw(400, `{"error":{"status":"INVALID_ARGUMENT","details":[{"@type":"type.googleapis.com/google.rpc.BadRequest","fieldViolations":[{"field":"`+field+`"}]}]}}`)
	}
	rows := []providertest.Row{
		coded(404, outcome{Class: providers.TokenDead, Reason: "UNREGISTERED"}),
		coded(404, outcome{Class: final, Reason: "NOT_FOUND", SlotWide: true}),
		coded(400, outcome{Class: final, Reason: "INVALID_ARGUMENT"}),
		coded(403, outcome{Class: final, Reason: "SENDER_ID_MISMATCH"}),
		coded(401, outcome{Class: final, Reason: "THIRD_PARTY_AUTH_ERROR"}),
		coded(401, outcome{Class: final, Reason: "APNS_AUTH_ERROR"}),
		coded(401, outcome{Class: refused, Reason: "UNAUTHENTICATED", SlotWide: true}),
		coded(403, outcome{Class: final, Reason: "PERMISSION_DENIED", SlotWide: true}),
		coded(429, outcome{Class: refused, Reason: "QUOTA_EXCEEDED", RetryAfter: time.Minute}),
		coded(429, outcome{Class: refused, Reason: "RESOURCE_EXHAUSTED", RetryAfter: time.Minute}),
		coded(400, outcome{Reason: "UNSPECIFIED_ERROR"}),
		{Reply: fake.Error(500, "INTERNAL"), Want: outcome{Reason: "http_500"}},
		{Reply: fake.Error(400, "UNREGISTERED"), Want: outcome{Reason: "http_400"}},
		{Name: "a bad token", Reply: violation("message.token"), Want: outcome{Class: final, Reason: "INVALID_ARGUMENT", PauseTarget: true}},
		{Name: "a bad ttl", Reply: violation("message.android.ttl"), Want: outcome{Class: final, Reason: "INVALID_ARGUMENT"}},
		{Name: "FcmError among other details", Want: outcome{Class: providers.TokenDead, Reason: "UNREGISTERED"}, Reply: fake.Raw(404,
			`{"error":{"status":"NOT_FOUND","details":[{"@type":"type.googleapis.com/google.firebase.fcm.v1.ApnsError","statusCode":410},{"@type":"`+fcmErrorType+`","errorCode":"UNREGISTERED"}]}}`)},
		{Reply: fake.Raw(200, `{}`), Want: outcome{Reason: providers.ReasonMalformedReply}},
		{Reply: fake.Raw(404, `<html>Not Found</html>`), Want: outcome{Reason: providers.ReasonMalformedReply}},
	}
	providertest.Run(t, providertest.Suite{Rows: rows, Start: func(t *testing.T, options fake.Options) providertest.Fixture {
		server, config := startFake(t, options)
		return providertest.Fixture{Provider: open(t, config), Server: server.Server}
	}})
}

func TestTargets(t *testing.T) {
	server, config := startFake(t, fake.Options{})
	p := open(t, config)
	for _, platform := range p.Info().Platforms {
		for _, token := range []string{server.NewToken(), InstallationPrefix + "c" + string(platform)} {
			push := providertest.NewPush(token)
			push.Platform, push.TTL = platform, 365*24*time.Hour
			assert.Equal(t, providers.Accepted, providertest.Send(t, p, push).Class)
			assert.Equal(t, 1, server.Count(token))
		}
	}
	assert.Empty(t, server.Violations())
	assert.Error(t, p.CheckToken(InstallationPrefix))
	assert.Equal(t, providers.ReasonInvalidToken, providertest.Send(t, p, providertest.NewPush("")).Reason)
}

func TestRetryAfterReplacesTheQuotaWait(t *testing.T) {
	server, config := startFake(t, fake.Options{})
	assert.Equal(t, 2*time.Second, send(t, open(t, config), server, fake.Throttled.WithRetryAfter("2")).RetryAfter)
}

func TestARejectedAccessTokenIsReplacedOnce(t *testing.T) {
	server, config := startFake(t, fake.Options{})
	p := open(t, config)
	assert.Zero(t, server.Connections(), "New does no I/O")
	require.NoError(t, p.Ready(t.Context()))
	assert.Equal(t, 1, server.Exchanges())

	rejected, release := fake.Error(401, "UNAUTHENTICATED"), make(chan struct{})
	var late sync.WaitGroup
	late.Go(func() { send(t, p, server, rejected.HeldUntil(release)) })
	require.Eventually(t, func() bool { return server.Total() == 1 }, time.Minute, time.Millisecond)
	send(t, p, server, rejected)
	assert.Equal(t, providers.Accepted, send(t, p, server).Class)
	close(release)
	late.Wait()
	send(t, p, server)
	assert.Equal(t, 2, server.Exchanges())
}

func TestTheAccessTokenIsRenewedAheadOfTime(t *testing.T) {
	server, config := startFake(t, fake.Options{})
	p := open(t, config)
	require.NoError(t, p.Ready(t.Context()))
	server.RefuseExchanges(true)
	p.tokens.current.Load().renewAt.Store(0)
	assert.Equal(t, providers.Accepted, send(t, p, server).Class, "the old token is still good")
	require.Eventually(t, func() bool { return server.Exchanges() == 2 }, time.Minute, time.Millisecond)
	assert.Equal(t, providers.Accepted, send(t, p, server).Class)
	assert.Equal(t, 2, server.Exchanges(), "a failed renewal is not repeated at once")

	p.tokens.current.Load().usableUntil = time.Now()
	err := p.Ready(t.Context())
	require.ErrorContains(t, err, "answered 400")
	assert.NotContains(t, err.Error(), "eyJ", "the server's answer quotes the assertion")
	assert.Equal(t, providers.Unsent(providers.ReasonNoCredential), send(t, p, server))
	assert.Equal(t, 2, server.Total())

	server.RefuseExchanges(false)
	assert.Equal(t, providers.Accepted, send(t, p, server).Class)
}

func TestDefaultCredentials(t *testing.T) {
	server, config := startFake(t, fake.Options{})
	path := filepath.Join(t.TempDir(), "account.json")
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", path) // with this set, the search goes no further
	config.Credentials = nil
	_, err := New(config)
	require.ErrorContains(t, err, "exactly one credential", "never used unasked")

	config.DefaultCredentials, config.ProjectID = true, server.ProjectID
	p := open(t, config)
	require.ErrorContains(t, p.Ready(t.Context()), "GOOGLE_APPLICATION_CREDENTIALS")
	require.NoError(t, os.WriteFile(path, server.ServiceAccountJSON, 0o600))
	assert.Equal(t, providers.Accepted, send(t, p, server).Class)
}

func TestConfig(t *testing.T) {
	_, valid := startFake(t, fake.Options{})
	replace := func(from, to string) func(*Config) {
		return func(c *Config) { c.Credentials = bytes.ReplaceAll(c.Credentials, []byte(from), []byte(to)) }
	}
	for field, spoil := range map[string]func(*Config){
		"exactly one":     func(c *Config) { c.DefaultCredentials = true },
		"project id":      func(c *Config) { c.Credentials, c.DefaultCredentials = nil, true },
		"endpoint":        func(c *Config) { c.Endpoint += "/v1" },
		"not a JSON":      replace("{", ""),
		"service_account": replace("service_account", "authorized_user"),
		"client_email":    replace("client_email", "other"),
		"private_key":     replace("BEGIN", "START"),
		"token_uri":       replace("https:", "http:"),
	} {
		config := valid
		spoil(&config)
		_, err := New(config)
		assert.ErrorContains(t, err, field)
	}
}
