package expo

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/providers"
	"github.com/synchint/synchint/providers/fake"
	"github.com/synchint/synchint/providers/providertest"
)

func setup(t *testing.T, options fake.Options) (*Provider, *fake.Expo) {
	server, err := fake.NewExpo(options)
	require.NoError(t, err)
	t.Cleanup(server.Close)
	p, err := New(Config{AccessToken: server.AccessToken, Endpoint: server.URL, RootCAs: server.RootCAs})
	require.NoError(t, err)
	t.Cleanup(func() { _ = p.Close() })
	return p, server
}

func newPushes(server *fake.Expo, count int) []providers.Push {
	pushes := make([]providers.Push, count)
	for i := range pushes {
		pushes[i] = providertest.NewPush(server.NewToken())
	}
	return pushes
}

func TestConformance(t *testing.T) {
	var rows []providertest.Row
	add := func(status int, want providers.Outcome, codes ...string) {
		for _, want.Reason = range codes {
			rows = append(rows, providertest.Row{Reply: fake.Error(status, want.Reason), Want: want})
		}
	}
	final := providers.Outcome{Class: providers.RefusedFinal}
	add(200, providers.Outcome{Class: providers.TokenDead}, "DeviceNotRegistered")
	add(200, providers.Outcome{Class: providers.Refused}, "MessageRateExceeded")
	add(200, final, "MessageTooBig", "InvalidCredentials", "MismatchSenderId", "DeveloperError")
	add(200, providers.Outcome{}, "ExpoError", "ProviderError")
	add(429, providers.Outcome{Class: providers.Refused, SlotWide: true}, "TOO_MANY_REQUESTS")
	add(400, final, "PUSH_TOO_MANY_NOTIFICATIONS", "PUSH_TOO_MANY_RECEIPTS", "VALIDATION_ERROR")
	add(401, providers.Outcome{Class: providers.RefusedFinal, SlotWide: true}, "UNAUTHORIZED")
	add(400, providers.Outcome{Class: providers.Refused, Uncharged: true, Group: fake.ExpoProject}, mixedProjects)
	rows = append(rows, []providertest.Row{
		{Reply: fake.Error(400, "SOMETHING_NEW"), Want: providers.Outcome{Class: providers.RefusedFinal, Reason: "http_400"}},
		{Reply: fake.Error(200, "SomethingNew"), Want: providers.Outcome{Reason: "unknown_error"}},
		{Reply: fake.Raw(200, `{"data":[{"status":"error","message":"DeviceNotRegistered"}]}`), Want: providers.Outcome{Reason: "unknown_error"}},
		{Reply: fake.Raw(400, `{"errors":[{"code":"`+mixedProjects+`"}]}`), Want: providers.Outcome{Class: providers.Refused, Reason: mixedProjects}},
	}...)
	for _, body := range []string{`{"data":[]}`, `{"data":[{"status":"ok"}]}`, `{"data":[{"status":"ok","id":"a"},{"status":"ok","id":"b"}]}`,
		`{"data":{"status":"ok","id":"a"}}`, `{"data":[{"status":"ok","id":"a"}],"errors":[{"code":"X"}]}`, `{"errors":[{"code":"TOO_MANY_REQUESTS"}]}`} {
		rows = append(rows, providertest.Row{Reply: fake.Raw(200, body), Want: providers.Outcome{Reason: providers.ReasonMalformedReply}})
	}
	providertest.Run(t, providertest.Suite{Rows: rows, Start: func(t *testing.T, options fake.Options) providertest.Fixture {
		p, server := setup(t, options)
		return providertest.Fixture{Provider: p, Server: server.Server}
	}})
}

func TestAForeignTokenIsSplitOff(t *testing.T) {
	p, server := setup(t, fake.Options{})
	pushes := newPushes(server, 100)
	foreign := pushes[99].Token.Reveal()
	server.SetProject(foreign, "not a name: "+foreign)
	for i, outcome := range p.Send(t.Context(), pushes) {
		assert.Equal(t, providers.Outcome{Class: providers.Refused, Reason: mixedProjects, Uncharged: true, Group: outcome.Group}, outcome)
		assert.Equal(t, i < 99, outcome.Group == fake.ExpoProject)
		assert.NotContains(t, outcome.Group, foreign)
		pushes[i].Group = outcome.Group
	}
	assert.Equal(t, 1, server.Requests())

	for _, outcome := range p.Send(t.Context(), pushes) {
		assert.False(t, outcome.Uncharged, "an answer that moves nothing must be charged, or it would loop")
	}
	for _, outcome := range append(p.Send(t.Context(), pushes[:99]), p.Send(t.Context(), pushes[99:])...) {
		assert.Equal(t, providers.Accepted, outcome.Class)
	}
}

func TestABatchGoesByItsEarliestSendBy(t *testing.T) {
	p, server := setup(t, fake.Options{})
	pushes := newPushes(server, 3)
	pushes[0].SendBy, pushes[1].SendBy = time.Now().Add(time.Hour), time.Now().Add(-time.Second)
	for _, outcome := range p.Send(t.Context(), pushes) {
		assert.Equal(t, providers.ReasonNotSent, outcome.Reason)
	}
	assert.Zero(t, server.Total())
}

func TestReceipts(t *testing.T) {
	p, server := setup(t, fake.Options{})
	codes := []string{"", "DeviceNotRegistered", "MessageRateExceeded", "ProviderError", fake.ReceiptPending}
	pushes, tickets := newPushes(server, len(codes)), make([]string, 1200) // more than one query may hold
	for i := range tickets {
		tickets[i] = fmt.Sprint("unknown", i)
	}
	for i, outcome := range p.Send(t.Context(), pushes) {
		server.SetReceipt(pushes[i].Token.Reveal(), codes[i])
		tickets[i*290] = outcome.Ticket
	}
	got, err := p.Receipts(t.Context(), tickets)
	require.NoError(t, err)
	assert.Equal(t, map[string]providers.Outcome{
		tickets[0]:   {Class: providers.Accepted},
		tickets[290]: {Class: providers.TokenDead, Reason: "DeviceNotRegistered"},
		tickets[580]: {Class: providers.RefusedFinal, Reason: "MessageRateExceeded"},
		tickets[870]: {Reason: "ProviderError"},
	}, got)
	assert.Equal(t, len(codes), server.Total())

	p.header.Set("Authorization", "Bearer wrong")
	_, err = p.Receipts(t.Context(), tickets)
	assert.EqualError(t, err, "expo: fetch receipts: the service answered 401")
}

func TestConfigAndTokens(t *testing.T) {
	p, err := New(Config{})
	require.NoError(t, err)
	assert.Equal(t, 15*time.Minute, providers.ReceiptPoller(p).ReceiptDelay())
	for _, token := range []string{"ExponentPushToken[a-b_c]", "ExpoPushToken[abc]", "F5741A13-BCDA-434B-A316-5DC0E6FFA94F"} {
		assert.NoError(t, p.CheckToken(token))
	}
	for _, token := range []string{"abc", "ExpoPushToken[]", "ExpoPushToken[abc", "ExpoPushToken[abc]\n"} {
		assert.Error(t, p.CheckToken(token))
	}
	for field, config := range map[string]Config{"endpoint": {Endpoint: "exp.host"}, "receipt delay": {ReceiptDelay: -1}, "access token": {AccessToken: "a\n"}} {
		_, err := New(config)
		assert.ErrorContains(t, err, field)
	}
}
