//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/synchint/synchint/internal/sandbox"
	"github.com/synchint/synchint/providers/fake"
)

var slotNames = []string{"ios", "android", "expo", "web"}

// providerSet is a lane's fakes, and the slots that lead to them.
type providerSet struct {
	fakes sandbox.Fakes
	slots string
	// trouble, if set, chooses the replies for live tokens.
	trouble atomic.Pointer[func(slot string) fake.Reply]
}

// The pace is quick, and still holds batches back for each of its reasons.
const paceConfig = "pace: {window: 200ms, min_gap: 300ms, burst: 3, refill: 500ms}"

func (l *lane) startProviders(ctx context.Context) (err error) {
	p := &l.providers
	// The latency keeps sends in flight for a fault to hit.
	if p.fakes, err = sandbox.StartFakes(l.dir, fake.Options{Latency: 40 * time.Millisecond}); err != nil {
		return err
	}
	context.AfterFunc(ctx, p.fakes.Close)
	for slot, each := range p.fakes {
		if each.Expo != nil {
			each.Slot.ReceiptDelay = time.Second
		}
		p.slots += fmt.Sprintf("  %s: {%s, %s}\n", slot, each.Keys(), paceConfig)
		each.SetDefault(func(s fake.Submission) fake.Reply { return l.current.Load().reply(slot, s) })
		each.OnSubmission(func(s fake.Submission) { l.current.Load().receive(s) })
	}
	return l.hideCredentials()
}

func (l *lane) hideCredentials() error {
	fakes := l.providers.fakes
	apnsKey, apnsErr := os.ReadFile(string(fakes["ios"].Slot.KeyFile))
	vapidKey, vapidErr := os.ReadFile(string(fakes["web"].Slot.VAPIDKeyFile))
	serviceAccount, err := os.ReadFile(string(fakes["android"].Slot.CredentialsFile))
	var account struct {
		PrivateKey string `json:"private_key"`
	}
	err = errors.Join(apnsErr, vapidErr, err, json.Unmarshal(serviceAccount, &account))
	l.secrets.add(string(apnsKey), string(vapidKey), account.PrivateKey, fakes["expo"].Slot.AccessToken)
	return err
}

func (p *providerSet) newToken(slot string) (string, *enrollmentBody) {
	token, body := p.fakes[slot].NewToken(), &enrollmentBody{Slot: slot, Platform: string(p.fakes[slot].Platform)}
	if slot == "web" {
		body.Subscription = json.RawMessage(token)
	} else {
		body.Token = token
	}
	return token, body
}

func (p *providerSet) violations() (lines []string) {
	for _, server := range p.fakes {
		lines = append(lines, server.Violations()...)
	}
	return lines
}

func (w *workload) reply(slot string, s fake.Submission) fake.Reply {
	var isDead bool
	w.update(func() {
		d := w.byToken[s.Token]
		isDead = d != nil && d.enrollments[0].token == s.Token && (w.fates[d] == hasDeadToken || w.fates[d] == replacesDeadTokenInFlight)
	})
	switch trouble := w.providers.trouble.Load(); {
	case isDead:
		return fake.DeadToken
	case trouble != nil:
		return (*trouble)(slot)
	default:
		return fake.Accept
	}
}

// receive records a push before the provider answers it.
func (w *workload) receive(s fake.Submission) {
	var replaced []<-chan struct{}
	w.secrets.add(s.Credential)
	w.update(func() {
		d := w.byToken[s.Token]
		if d == nil {
			w.strays = append(w.strays, "a push for a token that no device of this seed has")
			return
		}
		to := d.enrollments[slices.IndexFunc(d.enrollments, func(e *enrollment) bool { return e.token == s.Token })]
		d.pushes = append(d.pushes, push{at: time.Now(), to: to, id: s.ID, answer: answerOf(s)})
		if w.fates[d] == replacesDeadTokenInFlight && len(d.pushes) == 1 {
			replaced = append(replaced, w.background(func(ctx context.Context) error { return w.enroll(ctx, d) }))
		}
	})
	await(250*time.Millisecond, replaced...)
}

// badDeviceToken is what APNs also says of a good token in the wrong environment.
var badDeviceToken = fake.Error(400, "BadDeviceToken")

func answerOf(s fake.Submission) answer {
	switch name := s.Reply.Name; {
	case s.Accepted:
		return accepted
	case !s.Refused:
		return unclear
	case name == fake.DeadToken.Name:
		return dead
	case name == badDeviceToken.Name:
		return paused
	case name == fake.Rejected.Name || name == fake.BadCredentials.Name:
		return declined
	default:
		return refused
	}
}
