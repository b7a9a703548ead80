//go:build linux

package main

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/synchint/synchint/pipeline"
)

const token = "00fc13adff785122b4ad28809a342098"

func second(n int) time.Time { return time.Unix(int64(1000+n), 0) }

// soundHistory has one device and one change: begun at second 1, checked at 2 and 3, accepted at 4.
func soundHistory() (*history, *device) {
	enrolled := &enrollment{token: token, from: second(0)}
	d := &device{
		deviceName:  deviceName{"acme", "ann", "phone"},
		slot:        "ios",
		changes:     []change{{transaction: &transaction{second(1), true}, topic: "notes", revision: 1}},
		enrollments: []*enrollment{enrolled},
		allowed:     []time.Time{second(2), second(3)},
		synced:      map[string]int64{},
		pushes:      []push{{at: second(4), to: enrolled, id: "first"}},
		attempts:    []attempt{{state: "accepted", tries: 1, topics: []string{"notes"}, revisions: []int64{1}}},
	}
	return &history{devices: map[deviceName]*device{d.deviceName: d}, texts: map[string][]byte{"log": []byte("ready")}}, d
}

func (d *device) changeAgain(at int, committed bool) {
	d.changes = append(d.changes, change{transaction: &transaction{second(at), committed}, topic: "notes", revision: 2})
}

// pushAgain adds a second try, checked at seconds 6 and 7 and accepted at 8.
func (d *device) pushAgain(first answer, id string) {
	d.pushes[0].answer, d.allowed = first, append(d.allowed, second(6), second(7))
	d.pushes = append(d.pushes, push{at: second(8), to: d.enrollments[0], id: id})
	d.attempts[0].tries++
}

func (d *device) enrollAgain(at int) {
	d.enrollments[0].until = second(at)
	d.enrollments = append(d.enrollments, &enrollment{token: "new", from: second(at)})
}

func (d *device) end(with answer, state string) {
	d.pushes[0].answer, d.attempts[0].state = with, state
}

func TestCheck(t *testing.T) {
	hidden := newSecrets()
	hidden.add(token)
	intents := func(revision uint64) message {
		return message{subject: "synchint.work.intents", data: pipeline.Intents.Encode(
			pipeline.Parcel[pipeline.Intent]{Items: []pipeline.Intent{{Topic: "notes", Revision: revision}}})}
	}
	for name, test := range map[string]struct {
		edit   func(*history, *device)
		broken []rule
	}{
		"a sound history": {func(h *history, _ *device) { h.messages = []message{intents(1)} }, nil},

		"a change with no attempt":              {func(_ *history, d *device) { d.changeAgain(2, true) }, []rule{lostWakeUp}},
		"a change after the last push":          {func(_ *history, d *device) { d.changeAgain(5, true); d.attempts[0].revisions[0] = 2 }, []rule{lostWakeUp}},
		"a change that shares a push":           {func(_ *history, d *device) { d.changeAgain(2, true); d.attempts[0].revisions[0] = 2 }, nil},
		"a change that the device confirmed":    {func(_ *history, d *device) { d.changeAgain(5, true); d.synced["notes"] = 2 }, nil},
		"a change above what it confirmed":      {func(_ *history, d *device) { d.changeAgain(5, true); d.synced["notes"] = 1 }, []rule{lostWakeUp}},
		"a change for a revoked device":         {func(_ *history, d *device) { d.changeAgain(5, true); d.revoked = true }, nil},
		"a change for a dead token":             {func(_ *history, d *device) { d.end(dead, "rejected"); d.changeAgain(5, true) }, nil},
		"a change for a dead token's successor": {func(_ *history, d *device) { d.end(dead, "rejected"); d.enrollAgain(5); d.changeAgain(6, true) }, []rule{lostWakeUp}},
		"giving up with tries left":             {func(_ *history, d *device) { d.end(refused, "failed") }, []rule{lostWakeUp}},
		"giving up with tries spent":            {func(_ *history, d *device) { d.end(refused, "failed"); d.attempts[0].tries = maxTries }, nil},
		"a record with no push":                 {func(_ *history, d *device) { d.pushes = nil }, []rule{falseRecord, lostWakeUp}},
		"a doubt recorded as acceptance":        {func(_ *history, d *device) { d.end(unclear, "accepted") }, []rule{falseRecord}},

		"quarantine after a crash": {func(h *history, d *device) { d.end(unclear, "quarantined"); d.pushes, h.uncertain = nil, true }, nil},
		"quarantine for no reason": {func(_ *history, d *device) { d.end(accepted, "quarantined") }, []rule{needlessQuarantine}},

		"a retry after a refusal":          {func(_ *history, d *device) { d.pushAgain(refused, "first") }, nil},
		"a retry after a doubt":            {func(_ *history, d *device) { d.pushAgain(unclear, "") }, []rule{secondSubmission}},
		"a retry that was never committed": {func(_ *history, d *device) { d.pushAgain(refused, ""); d.attempts[0].tries = 1 }, []rule{secondSubmission}},
		"an id repeated behind a new change": {func(_ *history, d *device) {
			d.pushAgain(accepted, "first")
			d.changeAgain(5, true)
			d.attempts = append(d.attempts, attempt{state: "accepted", tries: 1, topics: []string{"notes"}, revisions: []int64{2}})
		}, []rule{secondSubmission}},
		"one change in two attempts": {func(_ *history, d *device) { d.attempts = append(d.attempts, d.attempts[0]) }, []rule{falseRecord, secondSubmission}},

		"a push to the origin": {func(_ *history, d *device) { d.changes[0].origin = d.deviceName }, []rule{originWoken}},

		"a push after one check":              {func(_ *history, d *device) { d.allowed, d.revoked = d.allowed[:1], true }, []rule{pushAfterRevoke}},
		"a push to a token replaced before":   {func(_ *history, d *device) { d.enrollAgain(1) }, []rule{pushAfterRevoke}},
		"a push to a token replaced too late": {func(_ *history, d *device) { d.enrollAgain(3) }, nil},

		"a dead token killed":        {func(_ *history, d *device) { d.end(dead, "rejected"); d.recordedDead = true }, nil},
		"a declined token killed":    {func(_ *history, d *device) { d.end(declined, "rejected"); d.recordedDead = true }, []rule{liveTokenKilled}},
		"a dead token's heir killed": {func(_ *history, d *device) { d.end(dead, "rejected"); d.enrollAgain(5); d.recordedDead = true }, []rule{liveTokenKilled}},

		"a rollback that stays quiet": {func(_ *history, d *device) { d.changeAgain(5, false) }, nil},
		"a push for a rollback":       {func(_ *history, d *device) { d.changes[0].committed = false }, []rule{rollbackLeaked}},
		"a rollback in a parcel":      {func(h *history, d *device) { d.changeAgain(5, false); h.messages = []message{intents(2)} }, []rule{rollbackLeaked}},
		"a rollback in an invalidation": {func(h *history, d *device) {
			d.changeAgain(5, false)
			h.messages = []message{{subject: "synchint.inv.acme.ann.notes", data: []byte(`{"topic": "notes", "revision": "2"}`)}}
		}, []rule{rollbackLeaked}},

		"a secret in a log":     {func(h *history, _ *device) { h.texts["log"] = []byte("POST /3/device/" + token) }, []rule{secretLeaked}},
		"a secret in a payload": {func(h *history, _ *device) { h.messages = []message{{data: []byte("\x0c" + token)}} }, []rule{secretLeaked}},
		"a secret in a header":  {func(h *history, _ *device) { h.messages = []message{{header: map[string][]string{"To": {token}}}} }, []rule{secretLeaked}},
		"a push to nobody":      {func(h *history, _ *device) { h.strays = []string{"unknown path"} }, []rule{strayPush}},
	} {
		t.Run(name, func(t *testing.T) {
			h, d := soundHistory()
			test.edit(h, d)
			var broken []rule
			for _, v := range check(h, hidden) {
				broken = append(broken, v.rule)
			}
			assert.Equal(t, test.broken, slices.Compact(broken))
		})
	}
}

func TestRecoveryIsTimedFromPushes(t *testing.T) {
	h, _ := soundHistory()
	_, later := soundHistory()
	later.changes[0].began, later.pushes[0].at = second(3), second(9)
	h.devices[deviceName{device: "later"}] = later
	assert.Equal(t, recovery{flowing: 7 * time.Second, caughtUp: 2 * time.Second}, h.recoveryFrom(second(2)))
}
