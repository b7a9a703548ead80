package store_test

import (
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/internal/store"
	"github.com/synchint/synchint/pipeline"
)

func (f *fixture) place(row uuid.UUID, subject string, sequence uint64) {
	f.t.Helper()
	require.NoError(f.t, f.Place(f.ctx, []store.Placement{{Row: row, Subject: subject, Position: pipeline.Position{Stream: "s1", Sequence: sequence}}}))
}

func TestOnlyALostParcelIsRedriven(t *testing.T) {
	f := newFixture(t)
	f.notify(intent("doc", 1, "ann"))
	row := f.relay()[0].ID
	stream := func(name string, first, last uint64, floors map[string]uint64) store.StreamState {
		return store.StreamState{Stream: name, FirstSequence: first, LastSequence: last, Floors: floors}
	}
	for name, c := range map[string]struct {
		state   store.StreamState
		drives  int
		minutes int
		lost    int
	}{
		"queued":                      {state: stream("s1", 1, 20, map[string]uint64{"intents": 9, "closed": 20})},
		"stream replaced":             {state: stream("s2", 1, 20, nil), lost: 1},
		"dropped from the stream":     {state: stream("s1", 11, 20, nil), lost: 1},
		"stream rolled back":          {state: stream("s1", 1, 9, nil), lost: 1},
		"passed by its stage":         {state: stream("s1", 1, 20, map[string]uint64{"intents": 10}), lost: 1},
		"placed after the broker saw": {state: store.StreamState{Stream: "s2", Age: patience}},
		"backstop":                    {state: stream("s1", 1, 20, nil), minutes: 2, lost: 1},
		"backstop doubles":            {state: stream("s1", 1, 20, nil), minutes: 2, drives: 2},
		"backstop is capped":          {state: stream("s1", 1, 20, nil), minutes: 17, drives: 1000, lost: 1},
	} {
		f.place(row, "intents", 10)
		f.exec(`UPDATE synchint.parcels SET drives = $1, published_at = now() - make_interval(mins => $2)`, c.drives, c.minutes)
		lost, err := f.RedriveLost(f.ctx, c.state)
		require.NoError(t, err)
		assert.Equal(t, c.lost, lost, name)
		again := f.relay()
		require.Len(t, again, c.lost, name)
		for _, parcel := range again {
			assert.Equal(t, c.drives+1, parcel.Drives, "%s: a new dedup id", name)
		}
	}
}

func TestParcelStaysWhileAnyOfItsAttemptsWaits(t *testing.T) {
	f := newFixture(t)
	f.enroll("ann", "bob")
	f.edit("ann", "bob")
	parcel := f.closeDue()
	for i, left := range []int{1, 0} {
		submission := f.prepare(parcel.Refs[i])
		submission.Rows = []uuid.UUID{parcel.ID}
		f.claim(submission)
		assert.Equal(t, left, f.count("parcels"))
	}
}

func TestParcelThatPrepareNeverPublishedGoesRoundAgain(t *testing.T) {
	f := newFixture(t)
	f.enroll("ann")
	f.edit("ann")
	parcel := f.closeDue()
	forward, err := f.Prepare(f.ctx, store.Checked{Allowed: f.waiting(false, parcel.Refs...)}, []uuid.UUID{parcel.ID})
	require.NoError(t, err)
	require.Equal(t, map[string][]uuid.UUID{"ios": {parcel.ID}}, forward)
	f.place(parcel.ID, "closed", 10) // the relay's record comes late, and must not pass for prepare's

	f.exec(`UPDATE synchint.parcels SET due_at = now()`)
	again := f.appended()
	assert.Equal(t, parcel.Refs, again.Refs)
	assert.Equal(t, 1, again.Drives)
	assert.Len(t, f.waiting(false, again.Refs...), 1, "an attempt that is already prepared is forwarded too")
}
