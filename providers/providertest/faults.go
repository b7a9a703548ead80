package providertest

import (
	"net/http"
	"time"

	"github.com/stretchr/testify/assert"
	"golang.org/x/net/http2"

	"github.com/synchint/synchint/providers"
	"github.com/synchint/synchint/providers/fake"
)

var (
	lost        = providers.Outcome{Reason: providers.ReasonLostResponse}
	malformed   = providers.Outcome{Reason: providers.ReasonMalformedReply}
	unprocessed = providers.Outcome{Class: providers.Refused, Reason: providers.ReasonStreamRefused}
)

// faults have the same outcome on every service.
var faults = []Row{
	{Reply: fake.Accept, Want: providers.Outcome{Class: providers.Accepted}},
	{Reply: fake.Unavailable, Want: providers.Outcome{Reason: "http_503"}},
	{Name: "503 with Retry-After", Reply: fake.Unavailable.WithRetryAfter("90"), Want: providers.Outcome{Reason: "http_503", RetryAfter: 90 * time.Second}},
	{Reply: fake.Raw(http.StatusInternalServerError, ""), Want: providers.Outcome{Reason: "http_500"}},
	{Reply: fake.Raw(http.StatusBadGateway, "<html>Bad Gateway</html>"), Want: providers.Outcome{Reason: "http_502"}},
	{Reply: fake.Raw(http.StatusGatewayTimeout, "<html>Gateway Timeout</html>"), Want: providers.Outcome{Reason: "http_504"}},
	{Reply: fake.Redirect(http.StatusFound), Want: providers.Outcome{Reason: "http_302"}},
	{Reply: fake.Redirect(http.StatusTemporaryRedirect), Want: providers.Outcome{Reason: "http_307"}},
	{Reply: fake.ProxyPage, Want: malformed},
	{Reply: fake.CutOff, Want: malformed},
	{Reply: fake.TCPReset, Want: lost},
	{Reply: fake.LostResponse, Want: lost},
	{Reply: fake.ResetStream(http2.ErrCodeProtocol), Want: lost},
	{Reply: fake.ResetStream(http2.ErrCodeCancel), Want: lost},
	{Reply: fake.GoAwayAfter, Want: lost},
	{Reply: fake.RefusedStream, Want: unprocessed},
	{Reply: fake.GoAwayBefore, Want: unprocessed},
}

// answers runs a row on a connection that has been used, where clients are keenest to repeat a
// request. A repeat would be accepted, and so show in the outcome as well as the count (P2).
func (s session) answers(row Row) {
	assert.Equal(s, providers.Accepted, s.send(s.context(), s.push()).Class)

	push, ctx := s.push(row.Reply), s.context()
	got := s.send(ctx, push)
	assert.NoError(s, ctx.Err(), "Send must not wait for its deadline once it has an answer")
	assert.Equal(s, 1, s.count(push), "network submissions")
	assert.GreaterOrEqual(s, got.RetryAfter, row.Want.RetryAfter)
	got.RetryAfter, got.Ticket = row.Want.RetryAfter, row.Want.Ticket
	assert.Equal(s, row.Want, got)

	// A provider may hold pushes back after being throttled, and otherwise must carry on.
	if next := s.send(s.context(), s.push()); !next.Uncharged || next.RetryAfter == 0 {
		assert.Equal(s, providers.Accepted, next.Class, "the next push: %+v", next)
	}
}
