package promises

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/devices"
	"github.com/synchint/synchint/providers"
)

// P6: prepare and dispatch each check that the push is still wanted.

// liveChecks says how to bring attempts up to each check, and how to run that check and no later one.
var liveChecks = map[string]struct {
	before, check []string
	// waiting and passed are an attempt's state and tries on either side of the check.
	waiting, passed string
}{
	"prepare":  {toRegistered, []string{"prepare"}, "registered 0", "prepared 0"},
	"dispatch": {toPrepared, fromPrepared, "prepared 0", "accepted 1"},
}

// A withdrawal is done to a recipient whose attempt is already on its way.
type withdrawal struct {
	ending string
	// only names the one check that looks for it, if both do not.
	only  string
	apply func(w *world, recipient string)
}

func bySQL(statement string) func(*world, string) {
	return func(w *world, recipient string) { w.exec(statement, recipient) }
}

func byPreferences(preferences devices.Preferences) func(*world, string) {
	return func(w *world, recipient string) {
		require.NoError(w.t, w.devices().SetPreferences(w.ctx, phoneOf(recipient), preferences))
	}
}

const ofRecipient = ` WHERE id = (SELECT id FROM synchint.attempts WHERE recipient = $1)`

var withdrawals = map[string]withdrawal{
	"revoked":    {ending: "denied 0 unauthorized", apply: bySQL(`INSERT INTO revoked VALUES ($1, 'doc')`)},
	"muted":      {ending: "denied 0 muted", apply: byPreferences(devices.Preferences{Muted: true})},
	"suppressed": {ending: "denied 0 suppressed", apply: byPreferences(devices.Preferences{SuppressedUntil: time.Now().Add(24 * time.Hour)})},
	"logged-out": {ending: "denied 0 enrollment_expired", apply: byPreferences(devices.Preferences{ExpiresAt: time.Now().Add(-time.Hour)})},
	"synced":     {ending: "denied 0 synced", apply: func(w *world, recipient string) { w.synced(recipient, "doc", w.revision) }},
	"stale": {ending: "expired 0 deadline_passed", apply: func(w *world, recipient string) {
		w.exec(`SELECT synchint.cut_spans(ARRAY[id], ARRAY[id]) FROM synchint.attempts WHERE recipient = $1`, recipient)
		w.exec(`UPDATE synchint.attempt_spans SET deadline = now() WHERE last_id = (SELECT id FROM synchint.attempts WHERE recipient = $1)`, recipient)
	}},
	"origin": {ending: "denied 0 origin", apply: bySQL(`UPDATE synchint.attempt_records SET origin_device = 'phone'` + ofRecipient)},
	"removed": {ending: "denied 0 not_enrolled", apply: func(w *world, recipient string) {
		require.NoError(w.t, w.devices().Remove(w.ctx, phoneOf(recipient)))
	}},
	"sold-the-phone": {ending: "denied 0 not_enrolled", apply: func(w *world, recipient string) {
		require.NoError(w.t, w.devices().Enroll(w.ctx,
			devices.Enrollment{Name: phoneOf("buyer"), Slot: "ios", Platform: providers.IOS, Token: providers.NewToken(w.tokenOf(recipient))}))
	}},
	"dead": {ending: "denied 0 token_dead", apply: bySQL(
		`UPDATE synchint.devices SET state = 'dead', sealed_token = NULL, key_id = NULL WHERE recipient = $1`)},
	"paused": {ending: "denied 0 paused", apply: bySQL(
		`UPDATE synchint.devices SET paused_identity = (SELECT max(identity) FROM synchint.attempt_spans) WHERE recipient = $1`)},
	"tampered": {ending: "denied 0 request_hash_mismatch", only: "prepare", apply: bySQL(
		`UPDATE synchint.attempt_records SET topics = '{other}'` + ofRecipient)},
	"copied-token": {ending: "denied 0 token_unreadable", only: "dispatch", apply: bySQL(
		`UPDATE synchint.devices SET sealed_token = (SELECT sealed_token FROM synchint.devices WHERE recipient = 'wanted') WHERE recipient = $1`)},
}

func TestEachLiveCheckRecordsEachDenial(t *testing.T) {
	t.Parallel()
	for name, at := range liveChecks {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			cases := maps.Clone(withdrawals)
			maps.DeleteFunc(cases, func(_ string, c withdrawal) bool { return c.only != "" && c.only != name })
			recipients := append([]string{"wanted"}, slices.Collect(maps.Keys(cases))...)
			w.enroll(recipients...)
			w.start(at.before...)
			w.edit(recipients...)
			w.await(each(recipients, at.waiting)...)

			want := []string{"wanted " + at.passed}
			byPreferences(devices.Preferences{SuppressedUntil: time.Now().Add(-time.Hour), ExpiresAt: time.Now().Add(time.Hour)})(w, "wanted")
			for recipient, c := range cases {
				c.apply(w, recipient)
				want = append(want, recipient+" "+c.ending)
			}
			w.start(at.check...)
			w.await(want...)
			assert.Equal(t, w.sentTo("wanted")[0], w.submissions())
		})
	}
}

func TestNoQueueFollowsTheFinalCheck(t *testing.T) {
	w := newWorld(t)
	recipients := crowd("user", 5)
	w.enroll(recipients...)
	w.changeSlot("ios", func(slot *synchint.Slot) { slot.Concurrency = 1 })
	inFlight := w.holdAcceptances()
	w.start()
	w.edit(recipients...)
	inFlight.await(1)

	w.exec(`INSERT INTO revoked SELECT unnest($1::text[]), 'doc'`, recipients)
	inFlight.open()
	w.awaitCount(4, "synchint.attempts WHERE reason = 'unauthorized'")
	w.awaitCount(1, "synchint.attempts WHERE state = 'accepted'") // revoked too late
	assert.Equal(t, 1, w.submissions())
}

type unready struct {
	providers.Provider
	ready *atomic.Bool
}

func (p unready) Ready(ctx context.Context) error {
	if !p.ready.Load() {
		return errors.New("no access token")
	}
	return p.Provider.Ready(ctx)
}

func TestWhatDispatchLacksDefersWithoutSpendingATry(t *testing.T) {
	w := newWorld(t)
	w.config.Delivery.MaxTries = 1
	var ready atomic.Bool
	w.changeSlot("ios", func(slot *synchint.Slot) { slot.Provider = unready{slot.Provider, &ready} })
	w.enroll("ann")
	w.start()
	w.edit("ann")
	w.await("ann prepared 0 provider_not_ready")

	w.exec(`UPDATE synchint.devices SET key_id = 'newer'`)
	ready.Store(true)
	w.await("ann prepared 0 key_missing")
	require.Zero(t, w.submissions())

	w.exec(`UPDATE synchint.devices SET key_id = $1`, w.config.Keyset.Primary())
	w.awaitRetries("ann accepted 1")
}

func TestReplicaThatLacksTheSlotDeniesNothing(t *testing.T) {
	w := newWorld(t)
	w.enroll("ann")
	w.start("relay", "coalesce", "dispatch", "receipts", "sweeper")
	slots := w.config.Slots
	w.config.Slots = nil
	stop := w.start("prepare")
	w.edit("ann")
	w.await("ann registered 0 slot_not_configured")

	stop()
	w.config.Slots = slots
	w.start("prepare")
	w.awaitRetries("ann accepted 1")
}
