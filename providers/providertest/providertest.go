// Package providertest is the conformance suite for a providers.Provider. The four built-in
// providers pass it, and a product's own provider can run it too.
package providertest

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/providers"
	"github.com/synchint/synchint/providers/fake"
)

// patience bounds what should be quick, generously enough for a loaded machine.
const patience = 30 * time.Second

// Fixture is a new provider, configured to send to a new fake.
type Fixture struct {
	Provider providers.Provider
	// Server is one of the built-in fakes' servers, or one from fake.NewCustom.
	Server *fake.Server
	// Secrets must appear in no outcome or error. Tokens and Authorization headers are added to them.
	Secrets []string
}

// Row is one answer of a service, and the outcome that it must have.
type Row struct {
	// Name defaults to the reply's.
	Name  string
	Reply fake.Reply
	// Want is compared in full, except for Ticket, and for RetryAfter, which it gives the least of.
	Want providers.Outcome
}

// Suite describes a provider to Run.
type Suite struct {
	// Start makes a Fixture, passing options on to the fake. The suite closes the server, and the
	// provider if it is an io.Closer.
	Start func(t *testing.T, options fake.Options) Fixture
	// Rows are the service's own answers. Those common to all services are built in.
	Rows []Row
}

// Run runs the suite as parallel subtests. Every case counts the submissions that reached the fake.
func Run(t *testing.T, suite Suite) {
	for _, row := range slices.Concat(faults, suite.Rows) {
		if row.Name == "" {
			row.Name = row.Reply.Name
		}
		suite.run(t, row.Name, fake.Options{}, func(s session) { s.answers(row) })
	}
	for _, c := range cases {
		suite.run(t, c.name, c.options, c.test)
	}
}

func (suite Suite) run(t *testing.T, name string, options fake.Options, test func(session)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		s := session{T: t, Fixture: suite.Start(t, options)}
		defer s.Server.Close()
		if closer, is := s.Provider.(io.Closer); is {
			defer closer.Close()
		}
		require.NoError(t, s.Provider.Ready(s.context()))
		test(s)
		assert.Empty(t, s.Server.Violations())
	})
}

// NewPush returns a push to a token enrolled an hour ago, with a TTL of 15 minutes.
func NewPush(token string) providers.Push {
	return providers.Push{ID: uuid.New(), Token: providers.NewToken(token), EnrolledAt: time.Now().Add(-time.Hour), TTL: 15 * time.Minute}
}

// Send sends one push and returns its outcome.
func Send(t testing.TB, provider providers.Provider, push providers.Push) providers.Outcome {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	outcomes := provider.Send(ctx, []providers.Push{push})
	require.Len(t, outcomes, 1)
	return outcomes[0]
}

type session struct {
	*testing.T
	Fixture
}

func (s session) context() context.Context {
	ctx, cancel := context.WithTimeout(s.Context(), patience)
	s.Cleanup(cancel)
	return ctx
}

// push returns a push to a new token, which the fake will answer with these replies.
func (s session) push(replies ...fake.Reply) providers.Push {
	push := NewPush(s.Server.NewToken())
	if platforms := s.Provider.Info().Platforms; len(platforms) > 0 {
		push.Platform = platforms[0]
	}
	s.Server.Script(push.Token.Reveal(), replies...)
	return push
}

func (s session) count(push providers.Push) int { return s.Server.Count(push.Token.Reveal()) }

// send may be called from any goroutine.
func (s session) send(ctx context.Context, push providers.Push) providers.Outcome {
	outcomes := s.Provider.Send(ctx, []providers.Push{push})
	if !assert.Len(s, outcomes, 1, "Send must return one outcome for each push") {
		return providers.Outcome{}
	}
	s.keepsSecrets(fmt.Sprintf("%+v", outcomes[0]), push.Token.Reveal())
	return outcomes[0]
}

func (s session) start(ctx context.Context, push providers.Push) <-chan providers.Outcome {
	done := make(chan providers.Outcome, 1)
	go func() { done <- s.send(ctx, push) }()
	return done
}

func (s session) awaitTotal(total int) {
	require.Eventually(s, func() bool { return s.Server.Total() >= total }, patience, time.Millisecond)
}

// keepsSecrets looks for parts too, since a Web Push endpoint is only part of its token (P8).
func (s session) keepsSecrets(text, token string) {
	const part = 16
	secrets := append(slices.Clone(s.Secrets), token)
	for _, submission := range s.Server.Submissions(token) {
		secrets = append(secrets, submission.Credential)
	}
	other := s.Server.NewToken() // what all tokens share is no secret
	for _, secret := range secrets {
		for at := range max(len(secret)-part, 0) + 1 {
			piece := secret[at:min(at+part, len(secret))]
			if !strings.Contains(other, piece) && !assert.NotContains(s, text, piece, "a secret has leaked") {
				return
			}
		}
	}
}
