package store_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/pipeline"
	"github.com/synchint/synchint/providers"
)

// 300 attempts cross a carry in their ids. Gaps and mixed fates break their spans at random.
func TestEachAttemptOfASpanMeetsItsOwnFate(t *testing.T) {
	f, random := newFixture(t), rand.New(rand.NewPCG(1, 1))
	var recipients []string
	for i := range 300 {
		recipients = append(recipients, fmt.Sprint("user", i))
	}
	f.enroll(recipients...)
	f.exec(`UPDATE synchint.devices SET generation = 1000 + id`)
	f.edit(recipients...)
	refs := f.closeDue().Refs
	require.Len(t, refs, len(recipients))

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
	assert.Zero(t, f.count("attempt_records WHERE generation <> 1000 + device_id"))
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
