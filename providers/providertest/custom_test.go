package providertest_test

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/providers"
	"github.com/synchint/synchint/providers/fake"
	"github.com/synchint/synchint/providers/providertest"
)

// gateway is a whole provider for an imaginary service, as a product would write one.
type gateway struct {
	*providers.Guard
	url string
}

func (gateway) Info() providers.Info {
	return providers.Info{Name: "gateway", Identity: "notes", Platforms: []providers.Platform{providers.Android}}
}

var gatewayToken = regexp.MustCompile(`^\w+$`)

func (gateway) CheckToken(token string) error {
	if !gatewayToken.MatchString(token) {
		return errors.New("a gateway token is letters and digits")
	}
	return nil
}

func (gateway) Ready(context.Context) error { return nil }

func (g gateway) Send(ctx context.Context, pushes []providers.Push) []providers.Outcome {
	return providers.SendEach(ctx, pushes, g.send)
}

func (g gateway) send(ctx context.Context, push providers.Push) providers.Outcome {
	reply := g.Post(ctx, push.SendBy, g.url+"/"+push.Token.Reveal(), http.Header{}, strings.NewReader(providers.HintJSON))
	if outcome, settled := reply.Settled(); settled {
		return outcome
	}
	switch reason := reply.StatusReason(); reply.Status {
	case http.StatusAccepted:
		return providers.Outcome{Class: providers.Accepted}
	case http.StatusGone:
		return providers.Outcome{Class: providers.TokenDead, Reason: reason}
	case http.StatusTooManyRequests:
		return providers.Outcome{Class: providers.Refused, Reason: reason, RetryAfter: reply.RetryAfter()}
	case http.StatusBadRequest, http.StatusUnauthorized:
		return providers.Outcome{Class: providers.RefusedFinal, Reason: reason, SlotWide: reply.Status == http.StatusUnauthorized}
	}
	return providers.Outcome{Reason: providers.ReasonMalformedReply}
}

func TestOwnProvider(t *testing.T) {
	providertest.Run(t, providertest.Suite{Start: func(t *testing.T, options fake.Options) providertest.Fixture {
		server, err := fake.NewCustom(fake.Custom{
			NewToken:       rand.Text,
			Read:           func(r *http.Request) (string, error) { return r.URL.Path[1:], nil },
			Accept:         fake.Raw(http.StatusAccepted, ""),
			DeadToken:      fake.Raw(http.StatusGone, ""),
			Throttled:      fake.Raw(http.StatusTooManyRequests, ""),
			Rejected:       fake.Raw(http.StatusBadRequest, ""),
			BadCredentials: fake.Raw(http.StatusUnauthorized, ""),
		}, options)
		require.NoError(t, err)
		guard := providers.NewGuard(providers.TransportConfig{RootCAs: server.RootCAs})
		return providertest.Fixture{Provider: gateway{guard, server.URL}, Server: server}
	}})
}
