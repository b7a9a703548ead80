package store_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/synchint/synchint/internal/store"
	"github.com/synchint/synchint/pipeline"
	"github.com/synchint/synchint/providers"
)

// registerCrowd closes one span of so many attempts.
func (f *fixture) registerCrowd(count int) []pipeline.Ref {
	f.t.Helper()
	var recipients []string
	for i := range count {
		recipients = append(recipients, fmt.Sprint("user", i))
	}
	f.enroll(recipients...)
	f.exec(`UPDATE synchint.devices SET generation = 1000 + id`)
	f.edit(recipients...)
	refs := f.closeDue().Refs
	require.Len(f.t, refs, count)
	return refs
}

func outcomesOf(submission store.Submission, claimed []store.Candidate, answer providers.Outcome) (outcomes []pipeline.Outcome) {
	for _, c := range claimed {
		outcomes = append(outcomes, pipeline.Outcome{Ref: c.Ref, Claim: submission.Claim, Generation: c.Target.Generation, Outcome: answer})
	}
	return outcomes
}

func (f *fixture) settleAll(submission store.Submission, answer providers.Outcome) {
	f.t.Helper()
	require.NoError(f.t, f.Settle(f.ctx, outcomesOf(submission, f.claim(submission), answer)))
}

func TestAttemptsThatFareAlikeShareOneRowOfState(t *testing.T) {
	f := newFixture(t)
	f.settleAll(f.prepare(f.registerCrowd(300)...), accepted)
	assert.Equal(t, 300, f.count("attempts WHERE state = 'accepted' AND tries = 1"))
	assert.Equal(t, 1, f.count("attempt_spans"))
}

func TestAVerdictOnManyTokensReachesEachOnesEnrollment(t *testing.T) {
	f := newFixture(t)
	submission := f.prepare(f.registerCrowd(5)...)
	f.enroll("user2")
	f.settleAll(submission, tokenDead)
	assert.Equal(t, []string{"user2"}, f.texts("recipient", "devices WHERE state = 'active'"))
}

// cutting holds a span locked, with one attempt cut out of it that other transactions cannot see yet.
func (f *fixture) cutting(ref pipeline.Ref) pgx.Tx {
	return f.begin(fmt.Sprintf(`SELECT synchint.cut_spans('{%[1]s}', '{%[1]s}')`, ref.Attempt))
}

func TestATransitionReachesPiecesThatAreCutWhileItWaits(t *testing.T) {
	f := newFixture(t)
	refs := f.registerCrowd(9)
	submission := f.prepare(refs...)
	outcomes := outcomesOf(submission, f.claim(submission), accepted)
	rival := f.cutting(refs[4])
	settled := inBackground(func() error { return f.Settle(f.ctx, outcomes[1:8]) })
	f.awaitBlocked(1)
	require.NoError(t, rival.Commit(f.ctx))
	require.NoError(t, <-settled)
	for i, ref := range refs {
		assert.Equal(t, map[bool]string{true: "submitted 1", false: "accepted 1"}[i%8 == 0], f.state(ref), i)
	}
}

func TestAStaleClaimOutlastsPiecesThatAreCutWhileItIsJudged(t *testing.T) {
	f := newFixture(t)
	refs := f.registerCrowd(9)
	f.claim(f.prepare(refs...))
	f.exec(`UPDATE synchint.claims SET stale_at = now()`)
	judge := func() error { _, _, err := f.QuarantineStale(f.ctx, 10); return err }
	rival := f.cutting(refs[4])
	judged := inBackground(judge)
	f.awaitBlocked(1)
	require.NoError(t, rival.Commit(f.ctx))
	require.NoError(t, errors.Join(<-judged, judge(), judge()))
	assert.Equal(t, 9, f.count("attempt_states WHERE state = 'quarantined' AND quarantined_at IS NOT NULL"))
	assert.Zero(t, f.count("claims"))
}

func TestRivalSubmissionsOfOverlappingStretchesClaimEachAttemptOnce(t *testing.T) {
	f, random := newFixture(t), rand.New(rand.NewPCG(2, 2))
	all := f.prepare(f.registerCrowd(200)...)
	var rivals errgroup.Group
	claims := make([][]store.Candidate, 40)
	for i := range claims {
		rival := all
		rival.Claim, rival.Allowed = uuid.New(), all.Allowed[max(i*5-random.IntN(60), 0):min(i*5+5+random.IntN(60), 200)]
		rivals.Go(func() (err error) {
			claims[i], err = f.Submit(f.ctx, rival)
			return err
		})
	}
	require.NoError(t, rivals.Wait())
	assert.ElementsMatch(t, all.Allowed, slices.Concat(claims...))
}

// 300 attempts cross a carry in their ids. Gaps and mixed fates break their spans at random.
func TestEachAttemptOfASpanMeetsItsOwnFate(t *testing.T) {
	f, random := newFixture(t), rand.New(rand.NewPCG(1, 1))
	refs := f.registerCrowd(300)

	want := map[pipeline.Ref]string{}
	submission := f.prepare(slices.DeleteFunc(slices.Clone(refs), func(ref pipeline.Ref) bool {
		want[ref] = "registered 0"
		return random.IntN(20) == 0
	})...)
	late := submission.Allowed[100].Ref
	f.deny("muted", late)
	want[late] = "denied 0 muted"

	var outcomes []pipeline.Outcome
	for _, candidate := range f.claim(submission) {
		require.Equal(t, []string{candidate.Target.Recipient}, f.texts("recipient", "attempts WHERE id = $1", candidate.Attempt))
		require.NotEqual(t, late, candidate.Ref)
		answer, state := accepted, "accepted 1"
		switch random.IntN(20) {
		case 0:
			answer, state = uncertain, "quarantined 1 lost"
		case 1:
			answer, state = providers.Outcome{Reason: "timeout"}, "quarantined 1 timeout"
		case 2:
			want[candidate.Ref] = "submitted 1"
			continue
		}
		want[candidate.Ref] = state
		outcomes = append(outcomes, pipeline.Outcome{Ref: candidate.Ref, Claim: submission.Claim, Outcome: answer})
	}
	random.Shuffle(len(outcomes), func(i, j int) { outcomes[i], outcomes[j] = outcomes[j], outcomes[i] })
	require.NoError(t, f.Settle(f.ctx, outcomes))

	for _, ref := range refs {
		assert.Equal(t, want[ref], f.state(ref))
	}
	assert.Equal(t, f.texts("id, state", "attempt_states"), f.texts("id, state", "attempts"))
	assert.Zero(t, f.count("attempt_states WHERE (state = 'quarantined') = (quarantined_at IS NULL)"))
}

func TestAnAttemptInTheSlotThatADeviceLeftDoesNotExplainItsNextBatch(t *testing.T) {
	f := newFixture(t)
	f.firstTry("ann")
	f.slot.Name, f.slot.Pace.Window = "new", new(time.Hour)
	f.enroll("ann")
	f.edit("ann")
	assert.Equal(t, []string{"waiting_for_window"}, f.texts("state", "device_status"))
}

func TestADeviceIsFoundAfterAnotherTakesItsRow(t *testing.T) {
	f := newFixture(t)
	f.enroll("ann", "bob")
	swapRows := func(first string) {
		f.exec(`UPDATE synchint.devices SET muted = false WHERE recipient <> $1`, first)
		f.exec(`VACUUM FULL synchint.devices`)
		require.Equal(t, []string{first}, f.texts("recipient", "devices WHERE ctid = '(0,1)'"))
	}
	f.edit("ann")
	swapRows("bob")
	refs := f.closeDue().Refs
	swapRows("ann")
	waiting := f.waiting(false, refs...)
	require.Len(t, waiting, 1)
	assert.Equal(t, "ann", waiting[0].Target.Recipient)
	assert.Empty(t, waiting[0].Denial)
}
