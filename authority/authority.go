// Package authority is the product's answer to "may this device still be told about this topic?".
package authority

import "context"

// Question asks about one device and one topic.
type Question struct {
	Tenant    string `json:"tenant"`
	Recipient string `json:"recipient"`
	Device    string `json:"device"`
	Topic     string `json:"topic"`
}

// Verdict answers a Question. The zero Verdict is Unavailable.
type Verdict uint8

const (
	// Unavailable defers the attempt: nothing is sent or denied, and no try is spent.
	Unavailable Verdict = iota
	// Allowed lets the hint go.
	Allowed
	// Denied is a confirmed no.
	Denied
)

// MaxQuestions is the most that one call of Check is given. It is half a full parcel, so that a slow
// authority answers one call in time and is not taken to be down.
const MaxQuestions = 500

// Authority is asked twice for each try: when it is prepared, and just before it is sent.
type Authority interface {
	// Check returns one Verdict per Question, in order. It must be safe for concurrent use and
	// honour ctx. After an error it is called with no questions: succeeding then says that the
	// authority is up, and the failed set is split to find the questions at fault.
	Check(ctx context.Context, questions []Question) ([]Verdict, error)
}

// Func is an Authority that answers one question at a time. An error defers that question alone.
type Func func(ctx context.Context, question Question) (allowed bool, err error)

// Check implements Authority.
func (f Func) Check(ctx context.Context, questions []Question) ([]Verdict, error) {
	verdicts := make([]Verdict, len(questions))
	for i, question := range questions {
		if allowed, err := f(ctx, question); err == nil {
			verdicts[i] = verdictOf(&allowed)
		} else if ctx.Err() != nil {
			return nil, err
		}
	}
	return verdicts, nil
}

// AllowAll allows everything, so a recipient who has lost access may still be woken.
func AllowAll() Authority {
	return Func(func(context.Context, Question) (bool, error) { return true, nil })
}

func verdictOf(allowed *bool) Verdict {
	switch {
	case allowed == nil:
		return Unavailable
	case *allowed:
		return Allowed
	default:
		return Denied
	}
}

func verdictsOf(answers []*bool) []Verdict {
	verdicts := make([]Verdict, len(answers))
	for i, allowed := range answers {
		verdicts[i] = verdictOf(allowed)
	}
	return verdicts
}
