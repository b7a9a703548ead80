package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/providers/fake"
)

func (s *site) attemptOf(recipient string) (id string) {
	require.NoError(s.t, s.pool.QueryRow(s.t.Context(), `SELECT id::text FROM synchint.attempts WHERE recipient = $1`, recipient).Scan(&id))
	return id
}

func TestReconcileGrantsATryOnlyOnEvidenceOfRefusal(t *testing.T) {
	s := newSite(t)
	p := s.serve(nil)
	ann, bob := p.enroll("ann", "ios", s.apns.Server), p.enroll("bob", "ios", s.apns.Server)
	s.apns.Script(ann, fake.LostResponse)
	s.apns.Script(bob, fake.LostResponse)
	p.notify("ann", "bob")
	s.awaitAttempts("quarantined", 2)
	reconcile := func(tenant, recipient, try, outcome, evidence string) (string, error) {
		return s.try(nil, "reconcile", tenant, s.attemptOf(recipient), "--try", try, "--outcome", outcome, "--evidence", evidence)
	}

	_, err := reconcile("acme", "ann", "2", "refused", "the log")
	require.ErrorIs(t, err, synchint.ErrConflict)
	_, err = reconcile("acme", "ann", "1", "refused", " ")
	require.ErrorIs(t, err, synchint.ErrInvalid)
	_, err = reconcile("other", "ann", "1", "refused", "the log")
	require.ErrorIs(t, err, synchint.ErrNotFound)

	require.Contains(t, must(reconcile("acme", "bob", "1", "accepted", "the log")), "now accepted")
	require.Contains(t, must(reconcile("acme", "ann", "1", "refused", "the log")), "will be tried again")
	s.awaitAttempts("accepted", 2)
	require.Equal(t, []int{2, 1}, []int{s.apns.Count(ann), s.apns.Count(bob)})
}

func TestRecoverKeepsUnfinishedAttemptsFromBeingSent(t *testing.T) {
	s := newSite(t)
	p := s.serve(nil, "--stages", "http,relay,coalesce,prepare")
	token := p.enroll("ann", "ios", s.apns.Server)
	p.notify("ann")
	s.awaitAttempts("prepared", 1)
	p.stop()

	require.Contains(t, s.ok("recover"), "Quarantined 1 ")
	require.JSONEq(t, `{"quarantined": 0}`, s.ok("recover", "--json"))
	s.serve(nil).requirePush("bob")
	s.awaitAttempts("quarantined", 1)
	require.Zero(t, s.apns.Count(token))
}
