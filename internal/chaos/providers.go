//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/synchint/synchint/providers/fake"
)

// slotNames are named for their providers.
var slotNames = []string{"apns", "fcm", "expo", "webpush"}

// providerSet is a lane's fakes, and the slots that lead to them.
type providerSet struct {
	servers map[string]*fake.Server
	expo    *fake.Expo
	slots   string
	// trouble, if set, chooses the replies for live tokens.
	trouble atomic.Pointer[func(slot string) fake.Reply]
}

// The pace is quick, and still holds batches back for each of its reasons.
const slotsConfig = `  apns: {provider: apns, environment: production, endpoint: %[2]q, ca_file: apns.ca, key_file: apns.key, topic: %[3]q, key_id: %[4]q, team_id: %[5]q, %[1]s}
  fcm: {provider: fcm, endpoint: %[6]q, ca_file: fcm.ca, credentials_file: fcm.key, %[1]s}
  expo: {provider: expo, endpoint: %[7]q, ca_file: expo.ca, access_token: %[8]q, receipt_delay: 1s, %[1]s}
  webpush: {provider: webpush, allowed_hosts: [%[9]q], ca_file: webpush.ca, vapid_key_file: webpush.key, subject: %[10]q, %[1]s}
`
const paceConfig = "pace: {window: 200ms, min_gap: 300ms, burst: 3, refill: 500ms}"

func (l *lane) startProviders(ctx context.Context) error {
	// The latency keeps sends in flight for a fault to hit.
	options := fake.Options{Latency: 40 * time.Millisecond}
	apns, apnsErr := fake.NewAPNs(options)
	fcm, fcmErr := fake.NewFCM(options)
	expo, expoErr := fake.NewExpo(options)
	web, err := fake.NewWebPush(options)
	if err := errors.Join(apnsErr, fcmErr, expoErr, err); err != nil {
		return err
	}
	p := &l.providers
	p.expo, p.servers = expo, map[string]*fake.Server{"apns": apns.Server, "fcm": fcm.Server, "expo": expo.Server, "webpush": web.Server}
	p.slots = fmt.Sprintf(slotsConfig, paceConfig, apns.URL, apns.Topic, apns.KeyID, apns.TeamID, fcm.URL, expo.URL, expo.AccessToken, web.Host, web.Subject)

	var account struct {
		PrivateKey string `json:"private_key"`
	}
	err = json.Unmarshal(fcm.ServiceAccountJSON, &account)
	l.secrets.add(string(apns.KeyPEM), account.PrivateKey, expo.AccessToken, string(web.VAPIDKeyPEM))
	files := map[string][]byte{"apns.key": apns.KeyPEM, "fcm.key": fcm.ServiceAccountJSON, "webpush.key": web.VAPIDKeyPEM}
	for slot, server := range p.servers {
		context.AfterFunc(ctx, server.Close)
		files[slot+".ca"] = server.CAPEM
		server.SetDefault(func(s fake.Submission) fake.Reply { return l.current.Load().reply(slot, s) })
		server.OnSubmission(func(s fake.Submission) { l.current.Load().receive(s) })
	}
	for name, content := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(l.dir, name), content, 0o600))
	}
	return err
}

func (p *providerSet) newToken(slot string) (string, *enrollmentBody) {
	token := p.servers[slot].NewToken()
	switch slot {
	case "webpush":
		return token, &enrollmentBody{Slot: slot, Platform: "web", Subscription: json.RawMessage(token)}
	case "apns":
		return token, &enrollmentBody{Slot: slot, Platform: "ios", Token: token}
	default:
		return token, &enrollmentBody{Slot: slot, Platform: "android", Token: token}
	}
}

func (p *providerSet) violations() (lines []string) {
	for _, server := range p.servers {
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
