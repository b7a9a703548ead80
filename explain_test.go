package synchint_test

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/authority"
	"github.com/synchint/synchint/devices"
	"github.com/synchint/synchint/internal/localpg/pgtest"
	"github.com/synchint/synchint/nats"
	"github.com/synchint/synchint/nats/embedded"
	"github.com/synchint/synchint/providers"
)

// obedientProvider does what the start of each token says.
type obedientProvider struct {
	identity string
	release  chan struct{}
}

func (p obedientProvider) Info() providers.Info {
	return providers.Info{Name: "obedient", Identity: p.identity, Platforms: []providers.Platform{providers.IOS}}
}
func (obedientProvider) CheckToken(string) error     { return nil }
func (obedientProvider) Ready(context.Context) error { return nil }

func (p obedientProvider) Send(_ context.Context, pushes []providers.Push) []providers.Outcome {
	order, _, _ := strings.Cut(pushes[0].Token.Reveal(), "/")
	if order == "hang" {
		<-p.release
	}
	outcome, ordered := map[string]providers.Outcome{
		"die":    {Class: providers.TokenDead, Reason: "Unregistered"},
		"pause":  {Class: providers.RefusedFinal, Reason: "BadDeviceToken", PauseTarget: true},
		"fail":   {Class: providers.RefusedFinal, Reason: "BadTopic"},
		"busy":   {Class: providers.Refused, Reason: "TooManyRequests", RetryAfter: 10 * time.Minute},
		"late":   {Class: providers.Refused, Reason: "TooManyRequests", RetryAfter: 2 * time.Hour},
		"lose":   {Reason: "lost_response"},
		"outage": {Class: providers.Refused, Reason: "ExpiredProviderToken", SlotWide: true, RetryAfter: 10 * time.Minute},
	}[order]
	if !ordered || p.identity == "corrected" {
		outcome = providers.Outcome{Class: providers.Accepted}
	}
	return []providers.Outcome{outcome}
}

// explainRig is the real pipeline. Each recipient of tenant "acme" has one device, "phone".
type explainRig struct {
	*testing.T
	pool     *pgxpool.Pool
	service  *synchint.Service
	revision *atomic.Uint64
}

func newExplainRig(t *testing.T, pool *pgxpool.Pool, identity string, stages ...string) (rig explainRig, stop func()) {
	require.NoError(t, synchint.Migrate(t.Context(), pool))
	server, err := embedded.Start(embedded.Options{})
	require.NoError(t, err)
	t.Cleanup(server.Stop)
	conn, err := server.Connect(nats.Options()...)
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	keyset, err := devices.ParseKeyset([]byte(`{"version": 1, "primary": "k", "keys": [{"id": "k", "secret": "` + strings.Repeat("A", 43) + `="}]}`))
	require.NoError(t, err)

	provider, zero, hour := obedientProvider{identity, make(chan struct{})}, new(time.Duration), new(time.Hour)
	quick := synchint.Slot{Provider: provider, Pace: synchint.Pace{Window: zero, MinGap: zero, Refill: zero}}
	service, err := synchint.New(synchint.Config{Pool: pool, NATS: conn, Keyset: keyset, Stages: stages, Logger: slog.New(slog.DiscardHandler),
		Delivery: synchint.Delivery{SendTimeout: 2 * time.Minute},
		Slots: map[string]synchint.Slot{"quick": quick, "sick": quick,
			"slow":  {Provider: provider, Pace: synchint.Pace{Window: hour}},
			"paced": {Provider: provider, Pace: synchint.Pace{Window: zero, MinGap: hour}}},
		Authority: authority.Func(func(_ context.Context, q authority.Question) (bool, error) {
			if q.Recipient == "unknowable" {
				return false, errors.New("no answer")
			}
			return q.Recipient != "outsider", nil
		})})
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- service.Run(ctx) }()
	stop = sync.OnceFunc(func() { close(provider.release); cancel(); assert.NoError(t, <-done) })
	t.Cleanup(stop)
	rig = explainRig{t, pool, service, &atomic.Uint64{}}
	rig.revision.Store(uint64(time.Now().UnixNano()))
	return rig, stop
}

func acmePhone(recipient string) devices.Name {
	return devices.Name{Tenant: "acme", Recipient: recipient, Device: "phone"}
}

func (r explainRig) enroll(recipient, slot, token string, preferences devices.Preferences) {
	require.NoError(r, r.service.Devices().Enroll(r.Context(),
		devices.Enrollment{Name: acmePhone(recipient), Slot: slot, Token: providers.NewToken(token), Preferences: preferences}))
}

func (r explainRig) change(topic string, recipients ...string) uint64 {
	revision := r.revision.Add(1)
	require.NoError(r, r.service.Notify(r.Context(), synchint.Intent{Tenant: "acme", Topic: topic, Revision: revision, Recipients: recipients}))
	return revision
}

// wake enrolls a recipient whose token gives the provider this order, and makes a change for it.
func (r explainRig) wake(recipient, slot, order string) uint64 {
	r.enroll(recipient, slot, order+"/"+recipient, devices.Preferences{})
	return r.change("notes", recipient)
}

func (r explainRig) sync(recipient, topic string, revision uint64) {
	require.NoError(r, pgx.BeginFunc(r.Context(), r.pool, func(tx pgx.Tx) error {
		return synchint.Synced(r.Context(), tx, acmePhone(recipient), topic, revision)
	}))
}

func (r explainRig) await(recipient, state, answer string) (device synchint.DeviceStatus) {
	r.Helper()
	require.EventuallyWithT(r, func(c *assert.CollectT) {
		explanation, err := synchint.Explain(r.Context(), r.pool, "acme", recipient)
		require.NoError(c, err)
		require.Len(c, explanation.Devices, 1)
		device = explanation.Devices[0]
		require.Equal(c, state, device.State, device.Answer)
		require.Contains(c, device.Answer, answer)
	}, 30*time.Second, 20*time.Millisecond)
	require.NotContains(r, strings.ToLower(device.Answer), "deliver", "P11")
	return device
}

func TestExplainAnswersFromWhatThePipelineRecorded(t *testing.T) {
	t.Parallel()
	rig, _ := newExplainRig(t, pgtest.Pool(t), "app")
	run := func(name string, test func(explainRig)) {
		t.Run(name, func(t *testing.T) { own := rig; own.T = t; test(own) })
	}
	for _, c := range []struct{ recipient, order, state, answer string }{
		{"dead", "die", "token_dead", "token dead (Unregistered) at 20"},
		{"paused", "pause", "paused", "(BadDeviceToken)"},
		{"failed", "fail", "failed", "refused the push (BadTopic)"},
		{"retrying", "busy", "retrying", "(TooManyRequests), after 1 of 5 tries"},
		{"expired", "late", "expired", "by the deadline of 20"},
		{"lost", "lose", "quarantined", "(lost_response)"},
		{"hanging", "hang", "sending", "not recorded yet"},
		{"outsider", "accept", "denied", "Denied by the authority"},
		{"unknowable", "accept", "authority_unavailable", "checked again"},
	} {
		run(c.state, func(r explainRig) {
			r.wake(c.recipient, "quick", c.order)
			require.Len(r, r.await(c.recipient, c.state, c.answer).Attempts, 1)
		})
	}

	run("no devices", func(r explainRig) {
		r.enroll("namesake", "quick", "accept/namesake", devices.Preferences{})
		explanation, err := synchint.Explain(r.Context(), r.pool, "another tenant", "namesake")
		require.NoError(r, err)
		require.Empty(r, explanation.Devices)
		require.Contains(r, explanation.Answer, "Not enrolled")
		_, err = synchint.Explain(r.Context(), r.pool, "acme", "")
		require.ErrorIs(r, err, synchint.ErrInvalid)
	})
	run("idle, moved and removed", func(r explainRig) {
		r.enroll("seller", "quick", "accept/sold", devices.Preferences{})
		r.await("seller", "idle", "no push on record")
		r.enroll("buyer", "quick", "accept/sold", devices.Preferences{})
		r.await("seller", "not_enrolled", "token moved")
		require.NoError(r, r.service.Devices().Remove(r.Context(), acmePhone("buyer")))
		r.await("buyer", "not_enrolled", "removed")
	})
	run("preferences", func(r explainRig) {
		then := time.Date(2099, 1, 2, 3, 4, 5, 0, time.UTC)
		r.enroll("picky", "quick", "accept/picky", devices.Preferences{SuppressedUntil: then})
		require.Equal(r, then, r.await("picky", "suppressed", "until 2099-01-02T03:04:05Z").SuppressedUntil)
		r.enroll("picky", "quick", "accept/picky", devices.Preferences{ExpiresAt: then.AddDate(-99, 0, 0), SuppressedUntil: then.AddDate(9000, 0, 0)})
		_, err := json.Marshal(r.await("picky", "enrollment_expired", "at 2000-01-02T03:04:05Z"))
		require.NoError(r, err, "a year past 9999 must not break the reply")

		r.enroll("picky", "quick", "accept/picky", devices.Preferences{Muted: true})
		r.change("notes", "picky")
		require.Eventually(r, func() bool {
			attempts := r.await("picky", "muted", "Muted").Attempts
			return len(attempts) == 1 && attempts[0].State == "denied"
		}, 30*time.Second, 20*time.Millisecond)
		require.NoError(r, r.service.Devices().SetPreferences(r.Context(), acmePhone("picky"), devices.Preferences{}))
		r.await("picky", "skipped", "(muted)")
	})
	run("accepted, then synced", func(r explainRig) {
		revision := r.wake("happy", "quick", "accept")
		device := r.await("happy", "accepted", "Accepted by the provider at")
		require.Contains(r, device.Answer, device.Attempts[0].SubmittedAt.Format(time.RFC3339))
		r.sync("happy", "notes", revision-1)
		r.sync("happy", "another topic", revision)
		require.NotZero(r, r.await("happy", "accepted", "").LastSyncedAt)
		r.sync("happy", "notes", revision)
		r.await("happy", "synced", "Synced")
		r.change("notes", "happy")
		device = r.await("happy", "accepted", "")
		require.Equal(r, []int64{2, 1}, []int64{device.Attempts[0].BatchRevision, device.Attempts[1].BatchRevision})
	})
	run("window", func(r explainRig) {
		revision := r.wake("patient", "slow", "accept")
		batch := r.await("patient", "waiting_for_window", "window ends at").Batch
		require.Equal(r, &synchint.OpenBatch{Topics: []string{"notes"}, Size: 1, OpenedAt: batch.OpenedAt,
			DueAt: batch.OpenedAt.Add(time.Hour), DueReason: "window"}, batch)
		r.sync("patient", "notes", revision)
		r.await("patient", "synced", "")
	})
	run("budget", func(r explainRig) {
		r.wake("busy", "paced", "accept")
		allowedAt := r.await("busy", "accepted", "").Attempts[0].SubmittedAt.Add(time.Hour)
		r.change("notes", "busy")
		batch := r.await("busy", "waiting_for_budget", "until "+allowedAt.Format(time.RFC3339)).Batch
		require.Equal(r, allowedAt, batch.DueAt)
	})
	run("slot down", func(r explainRig) {
		for _, recipient := range []string{"a", "b", "c", "d", "e"} {
			r.wake(recipient, "sick", "outage")
		}
		r.await("a", "slot_down", "Slot sick is down (ExpiredProviderToken)")
		r.wake("newcomer", "sick", "accept")
		require.NotNil(r, r.await("newcomer", "slot_down", "").Batch)

		status, err := synchint.Status(r.Context(), r.pool)
		require.NoError(r, err)
		require.Len(r, status.Slots, 1)
		require.Equal(r, []string{"sick", "down", "ExpiredProviderToken"}, []string{status.Slots[0].Name, status.Slots[0].State, status.Slots[0].Reason})
		require.Equal(r, "ok", status.Authority.State)
	})
}

func TestExplainLiftsAPauseOnceTheSlotIsCorrected(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	rig, stop := newExplainRig(t, pool, "mistaken")
	rig.wake("ann", "quick", "pause")
	rig.await("ann", "paused", "")
	stop()
	rig, _ = newExplainRig(t, pool, "corrected")
	rig.change("notes", "ann")
	rig.await("ann", "accepted", "")
}

func TestStatusShowsWorkAtTheFirstStageThatIsNotRunning(t *testing.T) {
	t.Parallel()
	for step, stages := range map[string][]string{
		"relay":    {},
		"coalesce": {"relay"},
		"pacing":   {"relay", "coalesce"},
		"prepare":  {"relay", "coalesce"},
		"dispatch": {"relay", "coalesce", "prepare"},
		"retry":    nil,
	} {
		t.Run(step, func(t *testing.T) {
			t.Parallel()
			rig, _ := newExplainRig(t, pgtest.Pool(t), "app", stages...)
			slot := "quick"
			if step == "pacing" {
				slot = "slow"
			}
			rig.wake("ann", slot, "busy")
			rig.wake("bob", slot, "busy")
			waiting := func(t require.TestingT, tenants ...string) map[string]int64 {
				status, err := synchint.Status(rig.Context(), rig.pool, tenants...)
				require.NoError(t, err)
				counts := map[string]int64{}
				for _, backlog := range status.Backlog {
					require.False(t, backlog.AtLeast)
					if backlog.Count.Count > 0 {
						counts[backlog.Step] = backlog.Count.Count
						require.Positive(t, backlog.OldestSeconds)
					}
				}
				require.Equal(t, len(counts) > 0 && step != "pacing", status.OldestPendingSeconds > 0)
				return counts
			}
			require.EventuallyWithT(t, func(c *assert.CollectT) {
				require.Equal(c, map[string]int64{step: 2}, waiting(c))
			}, 30*time.Second, 20*time.Millisecond)
			require.Equal(t, map[string]int64{step: 2}, waiting(t, "acme", "other", "acme"))
			require.Empty(t, waiting(t, "other"))
			if step == "prepare" || step == "dispatch" {
				rig.await("ann", "queued", "is not running")
			}
		})
	}
}

func TestExplainSaysWhenChangesAreNotCoalesced(t *testing.T) {
	t.Parallel()
	for _, running := range []string{"sweeper", "relay"} { // which leave a change in the outbox, and in a parcel
		rig, _ := newExplainRig(t, pgtest.Pool(t), "app", running)
		rig.wake("ann", "quick", "accept")
		require.NotContains(t, rig.await("ann", "idle", "the relay or coalesce stage is behind").Answer, "No recent change")
	}
}
