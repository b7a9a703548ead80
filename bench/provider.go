package main

import (
	"time"

	"github.com/synchint/synchint/bench/load"
)

// Each provider's slot.
const (
	apns    = "ios"
	fcm     = "android"
	expo    = "expo"
	webPush = "web"
)

// provider is the parent's end of Fakes. Its maps are by slot.
type provider struct {
	child
	access map[string]Access
	issued map[string][]string
}

func (b *bench) startProvider() {
	b.provider = provider{child: b.startChild(), issued: map[string][]string{}}
	check(b.provider.Call("Fakes.Start", b.dir, &b.provider.access))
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
