package livecheck

import (
	"context"
	"fmt"
	"slices"

	"github.com/synchint/synchint/authority"
	"github.com/synchint/synchint/internal/store"
)

// inquiry is one check's dealings with the authority.
type inquiry struct {
	authority authority.Authority
	setSize   int
	// err is the first failure. After it the authority is asked nothing, to see whether it is up.
	err    error
	outage bool
	// answered is whether any set was. If time ran out before that, tooMany is the size of that set.
	answered bool
	tooMany  int
}

// verdicts allows a candidate if any of its topics is allowed, and denies it only if all are
// denied. Topics are asked about in growing rounds, since the first usually settles it.
func (q *inquiry) verdicts(ctx context.Context, candidates []store.Candidate) []authority.Verdict {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	verdicts := slices.Repeat([]authority.Verdict{authority.Denied}, len(candidates))
	questions, askers := make([]authority.Question, 0, len(candidates)), make([]int, 0, len(candidates))
	ask := func() {
		for i, verdict := range q.ask(ctx, questions) {
			if asker := askers[i]; verdict != authority.Denied && verdicts[asker] != authority.Allowed {
				verdicts[asker] = verdict
			}
		}
		questions, askers = questions[:0], askers[:0]
	}
	for from, to, more := 0, 1, true; more; from, to = to, to*8 {
		more = false
		for i, candidate := range candidates {
			if verdicts[i] == authority.Allowed || len(candidate.Topics) <= from {
				continue
			}
			more = true
			name := candidate.Target.DeviceName
			for _, topic := range candidate.Topics[from:min(to, len(candidate.Topics))] {
				questions = append(questions, authority.Question{Tenant: name.Tenant, Recipient: name.Recipient, Device: name.Device, Topic: topic})
				if askers = append(askers, i); len(questions) == q.setSize {
					ask()
				}
			}
		}
		ask()
	}
	return verdicts
}

// ask halves a set that fails until the questions at fault stand alone.
func (q *inquiry) ask(ctx context.Context, questions []authority.Question) []authority.Verdict {
	if len(questions) == 0 || q.outage || q.err != nil && ctx.Err() != nil {
		return make([]authority.Verdict, len(questions))
	}
	verdicts, err := q.call(ctx, questions)
	switch {
	case err == nil:
		q.answered = true
		return verdicts
	case q.err != nil:
	case ctx.Err() == nil:
		_, probeErr := q.call(ctx, nil)
		q.err, q.outage = err, probeErr != nil
	case q.answered: // it is slow, not down
		q.err = err
	default:
		q.err, q.outage, q.tooMany = err, true, len(questions)
	}
	if len(questions) == 1 {
		return []authority.Verdict{authority.Unavailable}
	}
	half := len(questions) / 2
	return slices.Concat(q.ask(ctx, questions[:half]), q.ask(ctx, questions[half:]))
}

func (q *inquiry) call(ctx context.Context, questions []authority.Question) (verdicts []authority.Verdict, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the authority panicked: %v", cause)
		}
	}()
	if verdicts, err = q.authority.Check(ctx, questions); err == nil && len(verdicts) != len(questions) {
		err = fmt.Errorf("the authority gave %d answers to %d questions", len(verdicts), len(questions))
	}
	return verdicts, err
}
