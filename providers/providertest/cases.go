package providertest

import (
	"context"
	"net/http"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/providers"
	"github.com/synchint/synchint/providers/fake"
)

var notSent = providers.Outcome{Class: providers.Refused, Reason: providers.ReasonNotSent, Uncharged: true}

var cases = []struct {
	name    string
	options fake.Options
	test    func(session)
}{
	{name: "describes itself and checks tokens", test: session.describes},
	{name: "classes the named replies", test: session.namedReplies},
	{name: "reads Retry-After as a date", test: session.retryAfterDate},
	{name: "keeps no free text", test: session.freeText},
	{name: "answers a full batch in order", test: session.fullBatch},
	{name: "silence is uncertain", test: session.silence},
	{name: "an ended context sends nothing", test: session.endedContext},
	{name: "a refused connection is free", test: session.refusedConnection},
	{name: "sends nothing after SendBy", test: session.stale},
	{name: "sends nothing after SendBy, having waited for a stream", options: fake.Options{MaxStreams: 1}, test: session.staleAfterWaiting},
	{name: "sends one request alone on a cold connection", options: fake.Options{ColdStart: true}, test: session.coldStart},
	{name: "opens more connections at the stream limit", options: fake.Options{MaxStreams: 4}, test: session.streamLimit},
}

func (s session) describes() {
	info := s.Provider.Info()
	assert.NotEmpty(s, info.Name)
	assert.NotEmpty(s, info.Identity)
	assert.NotEmpty(s, info.Platforms)
	assert.NotContains(s, info.Identity, s.Server.URL, "the identity must not depend on the endpoint")

	token := s.Server.NewToken()
	s.keepsSecrets(info.Identity, token)
	assert.NoError(s, s.Provider.CheckToken(token))
	assert.Error(s, s.Provider.CheckToken(""))
	if err := s.Provider.CheckToken(token + " \x00/../"); assert.Error(s, err) {
		s.keepsSecrets(err.Error(), token)
	}
	if addresser, is := s.Provider.(providers.Addresser); is {
		assert.NotEqual(s, addresser.Address(token), addresser.Address(s.Server.NewToken()))
	}
}

func (s session) namedReplies() {
	for _, c := range []struct {
		reply    fake.Reply
		class    providers.Class
		slotWide bool
	}{
		{fake.DeadToken, providers.TokenDead, false},
		{fake.Rejected, providers.RefusedFinal, false},
		{fake.BadCredentials, providers.RefusedFinal, true},
		{fake.Throttled, providers.Refused, false},
	} {
		push := s.push(c.reply)
		got := s.send(s.context(), push)
		assert.Equal(s, providers.Outcome{Class: c.class, SlotWide: c.slotWide, Reason: got.Reason, RetryAfter: got.RetryAfter}, got, c.reply.Name)
		assert.NotEmpty(s, got.Reason, c.reply.Name)
		submissions := s.Server.Submissions(push.Token.Reveal())
		require.Len(s, submissions, 1, c.reply.Name)
		assert.True(s, submissions[0].Refused, c.reply.Name)
	}
}

func (s session) retryAfterDate() {
	got := s.send(s.context(), s.push(fake.Throttled.WithRetryAfter(time.Now().Add(10*time.Minute).UTC().Format(http.TimeFormat))))
	assert.Equal(s, providers.Refused, got.Class)
	assert.InDelta(s, 10*time.Minute, got.RetryAfter, float64(patience))
}

// freeText puts the token where the service's code belongs; send looks for it in the outcome.
func (s session) freeText() {
	for _, status := range []int{http.StatusOK, http.StatusBadRequest, http.StatusNotFound, http.StatusInternalServerError, http.StatusTooManyRequests} {
		push := s.push()
		s.Server.Script(push.Token.Reveal(), fake.Error(status, push.Token.Reveal()))
		s.send(s.context(), push)
		assert.Equal(s, 1, s.count(push))
	}
}

func (s session) fullBatch() {
	pushes, want := make([]providers.Push, max(s.Provider.Info().MaxBatch, 1)), []providers.Class{providers.Accepted, providers.Accepted, providers.TokenDead}
	for i := range pushes {
		pushes[i] = s.push([]fake.Reply{fake.Accept, fake.Accept, fake.DeadToken}[i%3])
	}
	outcomes := s.Provider.Send(s.context(), pushes)
	require.Len(s, outcomes, len(pushes))
	for i, push := range pushes {
		assert.Equal(s, want[i%3], outcomes[i].Class)
		assert.Equal(s, 1, s.count(push))
	}
	assert.Equal(s, 1, s.Server.Requests())
	if ttl := s.Server.All()[0].TTL; ttl != 0 {
		assert.InDelta(s, pushes[0].TTL, ttl, float64(patience))
	}
}

func (s session) silence() {
	ctx, cancel := context.WithCancel(s.context())
	defer cancel()
	done := s.start(ctx, s.push(fake.Silence))
	s.awaitTotal(1)
	cancel()
	assert.Equal(s, lost, <-done)
	assert.Equal(s, 1, s.Server.Total())
}

func (s session) endedContext() {
	ctx, cancel := context.WithCancel(s.context())
	cancel()
	s.staysHome(ctx, s.push(), providers.Unsent(providers.ReasonNoConnection))
}

func (s session) stale() {
	push := s.push()
	push.SendBy = time.Now().Add(-time.Millisecond)
	s.staysHome(s.context(), push, notSent)
}

// staysHome sends another push afterwards, so that a late write would have arrived.
func (s session) staysHome(ctx context.Context, push providers.Push, want providers.Outcome) {
	assert.Equal(s, want, s.send(ctx, push))
	fresh := s.push()
	fresh.SendBy = time.Now().Add(patience)
	assert.Equal(s, providers.Accepted, s.send(s.context(), fresh).Class)
	assert.Zero(s, s.count(push))
}

func (s session) refusedConnection() {
	push := s.push()
	s.Server.Close()
	got := s.send(s.context(), push)
	assert.Equal(s, providers.Unsent(providers.ReasonNoConnection), got)
}

func (s session) staleAfterWaiting() {
	release := make(chan struct{})
	first := s.start(s.context(), s.push(fake.Accept.HeldUntil(release)))
	s.awaitTotal(1)
	late := s.push()
	late.SendBy = time.Now().Add(100 * time.Millisecond)
	second := s.start(s.context(), late)
	time.Sleep(time.Until(late.SendBy) + time.Millisecond)
	close(release)
	assert.Equal(s, providers.Accepted, (<-first).Class)
	assert.Equal(s, notSent, <-second)
	assert.Zero(s, s.count(late))
}

// burst starts sends together. wait checks that each was accepted, at its only submission.
func (s session) burst(count int, reply fake.Reply) (wait func()) {
	var running []<-chan providers.Outcome
	for range count {
		running = append(running, s.start(s.context(), s.push(reply)))
	}
	return func() {
		for _, done := range running {
			got := <-done
			assert.Equal(s, providers.Accepted, got.Class, got.Reason)
		}
		assert.Equal(s, count, s.Server.Total())
	}
}

func (s session) coldStart() {
	before := s.Server.Connections()
	s.burst(40, fake.Accept.After(20*time.Millisecond))()
	assert.Equal(s, 1, s.Server.Connections()-before)
}

func (s session) streamLimit() {
	before, release := s.Server.Connections(), make(chan struct{})
	wait := s.burst(20, fake.Accept.HeldUntil(release))
	s.awaitTotal(20)
	close(release)
	wait()
	assert.Equal(s, 5, s.Server.Connections()-before)
}
