package store_test

import (
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/internal/store"
	"github.com/synchint/synchint/pipeline"
	"github.com/synchint/synchint/providers"
)

func (f *fixture) quarantined(recipient string) pipeline.Outcome {
	f.t.Helper()
	try := f.firstTry(recipient)
	f.settle(try, uncertain)
	return try
}

func evidence(ref pipeline.Ref, class providers.Class) store.Evidence {
	return store.Evidence{Tenant: tenant, Attempt: ref.Attempt, Try: ref.Try, Outcome: class, Text: "delivery log", GivenBy: "ops"}
}

func (f *fixture) reconcile(ref pipeline.Ref, class providers.Class) string {
	f.t.Helper()
	state, err := f.Reconcile(f.ctx, evidence(ref, class))
	require.NoError(f.t, err)
	return state
}

func TestEvidenceOfAcceptanceSettlesAndIsRecorded(t *testing.T) {
	f := newFixture(t)
	assert.Equal(t, "accepted", f.reconcile(f.quarantined("ann").Ref, providers.Accepted))
	assert.Equal(t, []string{"1 accepted delivery log ops"}, f.texts("try, outcome, evidence, given_by", "reconciliations"))
	assert.Empty(t, f.endBackoffs())
}

func TestEvidenceOfRefusalKeepsTheOriginalBudgetAndDeadline(t *testing.T) {
	f := newFixture(t)
	ref := f.quarantined("ann").Ref
	for range maxTries - 1 {
		require.Equal(t, "refused", f.reconcile(ref, providers.Refused))
		ref = f.endBackoffs()[0]
		f.settle(f.submit(ref), uncertain)
	}
	assert.Equal(t, "failed", f.reconcile(ref, providers.Refused))

	late := f.quarantined("bob").Ref
	f.exec(`UPDATE synchint.attempt_spans SET deadline = now()`)
	assert.Equal(t, "expired", f.reconcile(late, providers.Refused))
	assert.Empty(t, f.endBackoffs())
}

func TestBadEvidenceGrantsNothing(t *testing.T) {
	f := newFixture(t)
	first := f.quarantined("ann").Ref
	f.reconcile(first, providers.Refused)
	second := f.endBackoffs()[0]
	f.settle(f.submit(second), uncertain)
	for name, c := range map[string]struct {
		spoil func(*store.Evidence)
		want  error
	}{
		"stale try":       {func(e *store.Evidence) { e.Try = 1 }, store.ErrConflict},
		"future try":      {func(e *store.Evidence) { e.Try = 3 }, store.ErrConflict},
		"no try":          {func(e *store.Evidence) { e.Try = 0 }, store.ErrInvalid},
		"blank text":      {func(e *store.Evidence) { e.Text = " \n" }, store.ErrInvalid},
		"long text":       {func(e *store.Evidence) { e.Text = strings.Repeat("x", store.MaxEvidenceBytes+1) }, store.ErrInvalid},
		"NUL in text":     {func(e *store.Evidence) { e.Text = "a\x00b" }, store.ErrInvalid},
		"nobody vouches":  {func(e *store.Evidence) { e.GivenBy = "" }, store.ErrInvalid},
		"other outcome":   {func(e *store.Evidence) { e.Outcome = providers.TokenDead }, store.ErrInvalid},
		"other tenant":    {func(e *store.Evidence) { e.Tenant = "other" }, store.ErrNotFound},
		"unknown attempt": {func(e *store.Evidence) { e.Attempt = uuid.New() }, store.ErrNotFound},
	} {
		given := evidence(second, providers.Refused)
		c.spoil(&given)
		_, err := f.Reconcile(f.ctx, given)
		assert.ErrorIs(t, err, c.want, name)
	}
	assert.Equal(t, "quarantined 2 lost", f.state(second))
	assert.Equal(t, 1, f.count("reconciliations"))
}

func TestTwoReconcilersGrantOneTry(t *testing.T) {
	f := newFixture(t)
	ref := f.quarantined("ann").Ref
	reconcile := func() error { _, err := f.Reconcile(f.ctx, evidence(ref, providers.Refused)); return err }
	gate := f.begin(`SELECT FROM synchint.attempt_spans FOR UPDATE`)
	first := inBackground(reconcile)
	f.awaitBlocked(1)
	second := inBackground(reconcile)
	f.awaitBlocked(2)
	require.NoError(t, gate.Commit(f.ctx))

	require.NoError(t, <-first)
	require.ErrorIs(t, <-second, store.ErrConflict)
	assert.Len(t, f.endBackoffs(), 1)
}

func TestReconcilerAndLateOutcomeGrantAtMostOneTry(t *testing.T) {
	f := newFixture(t)
	settledFirst := f.quarantined("ann")
	f.settle(settledFirst, accepted)
	_, err := f.Reconcile(f.ctx, evidence(settledFirst.Ref, providers.Refused))
	require.ErrorIs(t, err, store.ErrConflict)

	contradicted := f.quarantined("bob")
	f.reconcile(contradicted.Ref, providers.Refused)
	f.settle(contradicted, accepted)
	require.Equal(t, "accepted 1", f.state(contradicted.Ref), "the provider's word beats the reconciler's")

	confirmed := f.quarantined("cat")
	f.reconcile(confirmed.Ref, providers.Refused)
	retries := f.endBackoffs()
	require.Len(t, retries, 1)
	f.submit(retries[0])
	f.settle(confirmed, refused)
	assert.Equal(t, "submitted 2", f.state(confirmed.Ref))
	assert.Empty(t, f.endBackoffs())
}

func TestRecoverQuarantinesAllThatTheLostHistoryMayHaveSent(t *testing.T) {
	f := newFixture(t)
	f.enroll("registered", "prepared")
	f.register("registered")
	checked := f.prepare(f.register("prepared"))
	f.settle(f.firstTry("refused"), refused)
	f.settle(f.firstTry("accepted"), accepted)
	submitted, quarantined := f.firstTry("submitted"), f.quarantined("quarantined")

	for _, want := range []int{4, 0} {
		recovered, err := f.Recover(f.ctx)
		require.NoError(t, err)
		assert.Equal(t, want, recovered)
	}
	// A refusal still in the broker says nothing of the tries that followed it in the lost history.
	f.settle(submitted, refused)
	f.settle(quarantined, refused)
	assert.Empty(t, f.claim(checked))
	assert.Empty(t, f.endBackoffs())
	assert.Equal(t, []string{"accepted accepted 1", "prepared quarantined 1 recovered", "quarantined quarantined 1 lost",
		"refused quarantined 2 recovered", "registered quarantined 1 recovered", "submitted quarantined 1 recovered"},
		f.texts("recipient, state, tries, reason", "attempts"))
	assert.Equal(t, "refused", f.reconcile(checked.Allowed[0].Ref, providers.Refused))
}
