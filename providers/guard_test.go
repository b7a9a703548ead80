package providers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/synchint/synchint/providers/fake"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// setup returns a guard and a server that takes the path as the token.
func setup(t *testing.T, options fake.Options) (*Guard, *fake.Server) {
	refusal := fake.Raw(http.StatusBadRequest, "")
	server, err := fake.NewCustom(fake.Custom{
		NewToken: func() string { return "" },
		Read:     func(r *http.Request) (string, error) { return r.URL.Path, nil },
		Accept:   fake.Raw(http.StatusOK, "ok"), DeadToken: refusal, Throttled: refusal, Rejected: refusal, BadCredentials: refusal,
	}, options)
	require.NoError(t, err)
	guard := NewGuard(TransportConfig{RootCAs: server.RootCAs})
	t.Cleanup(func() {
		_ = guard.Close()
		server.Close()
	})
	return guard, server
}

func post(ctx context.Context, guard *Guard, url string) Outcome {
	outcome, settled := guard.Post(ctx, time.Time{}, url, http.Header{}, strings.NewReader(HintJSON)).Settled()
	if !settled {
		outcome.Class = Accepted
	}
	return outcome
}

func do(ctx context.Context, guard *Guard, url string, body io.Reader) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, body)
	if err != nil {
		return err
	}
	request.Header.Set("Idempotency-Key", "makes net/http replay")
	response, err := guard.Client().Do(request)
	if err == nil {
		err = response.Body.Close()
	}
	return err
}

func TestATryMakesOneSubmission(t *testing.T) {
	for _, options := range []fake.Options{{}, {HTTP1: true}} {
		guard, server := setup(t, options)
		for i, fault := range []fake.Reply{fake.Unavailable, fake.TCPReset, fake.CutOff, fake.Redirect(307)} {
			require.Equal(t, Accepted, post(t.Context(), guard, server.URL+"/warm").Class)
			server.Script("/a", fault)
			outcome, settled := guard.Submit(t.Context(), time.Time{}, func(ctx context.Context) {
				assert.NoError(t, do(ctx, guard, server.URL+"/a", strings.NewReader(HintJSON)))
				assert.ErrorIs(t, do(ctx, guard, server.URL+"/a", strings.NewReader(HintJSON)), errSecondTry)
			}).Settled()
			assert.True(t, settled)
			assert.Equal(t, Uncertain, outcome.Class)
			assert.Equal(t, i+1, server.Count("/a"))
		}
	}
}

func TestWhatCannotBeGuardedIsNotSent(t *testing.T) {
	guard, server := setup(t, fake.Options{})
	assert.ErrorIs(t, do(t.Context(), guard, server.URL+"/a", strings.NewReader(HintJSON)), errUnguarded)
	for _, send := range []func(context.Context){
		func(context.Context) {},
		func(ctx context.Context) { _ = do(ctx, guard, server.URL+"/a", nil) },
	} {
		outcome, _ := guard.Submit(t.Context(), time.Time{}, send).Settled()
		assert.Equal(t, Unsent(ReasonNoRequest), outcome)
	}
	assert.Zero(t, server.Connections())
}

func TestGate(t *testing.T) {
	read := func(g *gate) error {
		_, err := g.Read(make([]byte, 1))
		return err
	}
	late := &gate{body: strings.NewReader("ab"), sendBy: time.Now().Add(-time.Second)}
	assert.ErrorIs(t, read(late), errStale)
	assert.True(t, late.seal())

	sealed := &gate{body: strings.NewReader("ab")}
	assert.True(t, sealed.seal())
	assert.ErrorIs(t, read(sealed), errSealed)

	begun := &gate{body: strings.NewReader("ab")}
	assert.NoError(t, read(begun))
	begun.sendBy = late.sendBy
	assert.NoError(t, read(begun), "a write that has begun is finished")
	assert.False(t, begun.seal())
}

func TestFailuresBeforeTheWrite(t *testing.T) {
	_, server := setup(t, fake.Options{})
	guard := NewGuard(TransportConfig{})
	defer guard.Close()
	assert.Equal(t, Unsent(ReasonUntrustedServer), post(t.Context(), guard, server.URL))

	stalled, err := net.Listen("tcp", "127.0.0.1:0") // never accepts, so the handshake stalls
	require.NoError(t, err)
	defer stalled.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	assert.Equal(t, Unsent(ReasonNoConnection), post(ctx, guard, "https://"+stalled.Addr().String()))

	outcome, _ := Reply{Err: &net.OpError{Op: "dial", Err: &net.DNSError{IsNotFound: true}}}.Settled()
	assert.Equal(t, Unsent(ReasonUnknownHost), outcome)
}

func TestFailuresAfterTheWrite(t *testing.T) {
	guard, server := setup(t, fake.Options{})
	server.Script("/large", fake.Raw(200, strings.Repeat("x", maxReplyBytes+1)))
	assert.Equal(t, Outcome{Reason: ReasonMalformedReply}, post(t.Context(), guard, server.URL+"/large"))

	outcome, _ := Reply{Err: context.DeadlineExceeded, written: true}.Settled()
	assert.Equal(t, Outcome{Reason: ReasonTimeout}, outcome)
	outcome, _ = Reply{Err: errors.New(`http2: server sent GOAWAY and closed the connection; debug="; REFUSED_STREAM; received from peer"`), written: true}.Settled()
	assert.Equal(t, Uncertain, outcome.Class)
}

// Under faults and cancellations at any moment, no push is submitted twice, and none that is called
// refused was taken (P2).
func TestEvidenceIsSoundUnderLoad(t *testing.T) {
	guard, server := setup(t, fake.Options{MaxStreams: 20})
	faults := []fake.Reply{fake.TCPReset, fake.GoAwayBefore, fake.GoAwayAfter, fake.RefusedStream, fake.LostResponse, fake.CutOff}
	const workers, each = 50, 60
	var outcomes sync.Map
	var running sync.WaitGroup
	for worker := range workers {
		running.Go(func() {
			random := rand.New(rand.NewPCG(1, uint64(worker)))
			for i := range each {
				token, limit := fmt.Sprintf("/%d/%d", worker, i), time.Minute
				if roll := random.IntN(200); roll < len(faults) {
					server.Script(token, faults[roll])
				} else if roll < 60 {
					limit = time.Duration(random.IntN(2000)) * time.Microsecond
				}
				ctx, cancel := context.WithTimeout(t.Context(), limit)
				outcomes.Store(token, post(ctx, guard, server.URL+token))
				cancel()
			}
		})
	}
	running.Wait()
	server.Close()
	seen := map[Class]int{}
	for token, value := range outcomes.Range {
		outcome, submissions := value.(Outcome), server.Submissions(token.(string))
		seen[outcome.Class]++
		require.LessOrEqual(t, len(submissions), 1)
		switch {
		case outcome.Class == Accepted:
			require.True(t, submissions[0].Accepted)
		case outcome.Uncharged:
			require.Empty(t, submissions)
		case outcome.Class == Refused && len(submissions) > 0:
			require.True(t, submissions[0].Refused)
		}
	}
	assert.Len(t, seen, 3, "accepted, refused and uncertain should all occur")
}

func TestPoolsOfUnusedHostsAreForgotten(t *testing.T) {
	guard, server := setup(t, fake.Options{})
	_, untrusted := setup(t, fake.Options{})
	post(t.Context(), guard, untrusted.URL)
	post(t.Context(), guard, server.URL)
	assert.Len(t, guard.transport.pools, 1)
}

func TestParseRetryAfter(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for value, want := range map[string]time.Duration{
		"120": 2 * time.Minute, " 1 ": time.Second, "Tue, 01 Jan 2030 00:01:00 GMT": time.Minute, "99999999999999999999999": maxRetryAfter,
		"": 0, "-5": 0, "1.5": 0, "soon": 0, "Mon, 31 Dec 2029 00:00:00 GMT": 0,
	} {
		assert.Equal(t, want, ParseRetryAfter(value, now), value)
	}
}

func FuzzParseRetryAfter(f *testing.F) {
	f.Add("120")
	f.Add("Tue, 01 Jan 2030 00:01:00 GMT")
	f.Fuzz(func(t *testing.T, value string) {
		wait := ParseRetryAfter(value, time.Now())
		assert.True(t, wait >= 0 && wait <= maxRetryAfter)
	})
}
