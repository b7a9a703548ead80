package pipeline

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"
)

// Handler handles one parcel. Returning nil acknowledges it. After an error or a panic the whole
// parcel comes again, with backoff, so a handler must tolerate repeats and any order. Its context
// survives a clean stop and ends after HandlerTimeout.
type Handler[T any] func(ctx context.Context, parcel Parcel[T]) error

// HandlerTimeout bounds one call of a Handler.
const HandlerTimeout = time.Minute

// ErrSetAside, wrapped in a handler's error, records the parcel and moves on instead of retrying.
var ErrSetAside = errors.New("set aside")

// Stage is a handler with its own durable consumer. Processes that run a stage of the same name
// share its work.
type Stage struct {
	// Workers is how many parcels one process handles at once. NewStage sets 1.
	Workers int
	// Rest is how long a worker that has caught up waits before it looks again. Under steady
	// traffic it trades that much latency for fewer, larger parcels. NewStage sets none.
	Rest time.Duration
	// JoinBytes bounds the waiting parcels that a worker takes as one, to spend its fixed cost once.
	// NewStage sets 16 KiB.
	JoinBytes int
	// Gather, if set, says how long a worker that has a parcel may wait for more, as long as they
	// keep coming. It is for times when the delay costs nothing.
	Gather func() time.Duration

	name    string
	subject string
	handle  func(ctx context.Context, payload []byte) (items int, err error)
}

// NewStage returns a stage that reads a feed. A name that the broker has not seen starts at the
// oldest parcel in the stream.
func NewStage[T any](name string, in Feed[T], handler Handler[T]) Stage {
	handle := func(ctx context.Context, payload []byte) (int, error) {
		parcel, err := in.Decode(payload)
		if err != nil {
			return 0, err
		}
		return len(parcel.Items), handler(ctx, parcel)
	}
	return Stage{Workers: 1, JoinBytes: 16 << 10, name: name, subject: in.subject, handle: handle}
}

// Name is also the name of the stage's consumer.
func (s Stage) Name() string { return s.name }

// Subject is that of the stage's feed.
func (s Stage) Subject() string { return s.subject }

var namePattern = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// CheckName refuses a name that cannot be one token of a subject. The error names the field.
func CheckName(field, name string) error {
	if !namePattern.MatchString(name) {
		return fmt.Errorf("%s must be 1 to 64 letters, digits, - or _, got %.80q", field, name)
	}
	return nil
}
