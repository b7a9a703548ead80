package main

import (
	"fmt"
	"os"
	"time"

	"github.com/synchint/synchint/bench/load"
	"github.com/synchint/synchint/providers"
)

// Each is a provider, and the name of its slot.
const (
	apns    = "apns"
	fcm     = "fcm"
	expo    = "expo"
	webPush = "webpush"
)

var platforms = map[string]providers.Platform{apns: providers.IOS, fcm: providers.Android, expo: providers.Android, webPush: providers.Web}

// provider is the parent's end of Fakes.
type provider struct {
	child
	access Access
	// slotKeys is the YAML that points each slot at its fake.
	slotKeys map[string]string
	issued   map[string][]string
}

func (b *bench) startProvider() {
	p := provider{child: b.startChild(), issued: map[string][]string{}}
	check(p.Call("Fakes.Start", None{}, &p.access))
	file := func(content []byte) string {
		name := b.newName("credential")
		check(os.WriteFile(b.path(name), content, 0o600))
		return name
	}
	a := p.access
	p.slotKeys = map[string]string{
		apns: fmt.Sprintf("endpoint: %q, topic: %s, environment: production, key_file: %s, key_id: %s, team_id: %s",
			a.URL[apns], a.Topic, file(a.APNsKey), a.KeyID, a.TeamID),
		fcm:     fmt.Sprintf("endpoint: %q, credentials_file: %s", a.URL[fcm], file(a.ServiceAccount)),
		expo:    fmt.Sprintf("endpoint: %q, access_token: %s", a.URL[expo], a.ExpoToken),
		webPush: fmt.Sprintf("allowed_hosts: [127.0.0.1], subject: %q, vapid_key_file: %s", a.Subject, file(a.VAPIDKey)),
	}
	for slot := range p.slotKeys {
		p.slotKeys[slot] += ", ca_file: " + file(a.CA[slot])
	}
	b.provider = p
}

// tokens returns the tokens of the first so many users.
func (p provider) tokens(slot string, count int) []string {
	if have := len(p.issued[slot]); have < count {
		var more []string
		check(p.Call("Fakes.Issue", TokenRequest{slot, users(have, count-have)}, &more))
		p.issued[slot] = append(p.issued[slot], more...)
	}
	return p.issued[slot][:count]
}

func (p provider) count() (count int) {
	check(p.Call("Fakes.Count", None{}, &count))
	return count
}

// take returns the pushes that have arrived since the last take.
func (p provider) take() (taken arrivals) {
	check(p.Call("Fakes.Take", None{}, &taken))
	return taken
}

// behave sets how a fake answers, until the scope ends.
func (b *bench) behave(behaviour Behaviour) {
	check(b.provider.Call("Fakes.Behave", behaviour, &None{}))
	b.onExit(func() { check(b.provider.Call("Fakes.Behave", Behaviour{Slot: behaviour.Slot}, &None{})) })
}

// pushedOnce waits for each user's push, and then for settle, so that a repeat has time to show.
// It returns when each arrived, and fails unless exactly those did.
func (b *bench) pushedOnce(users []int, settle func()) []time.Time {
	check(load.Drain(b.ctx, "pushes", 50*time.Millisecond, func() (int, error) { return len(users) - b.provider.count(), nil }))
	settle()
	return must(b.provider.take().once(users))
}
