package pipeline

import "context"

// Feed is a sequence of parcels that any number of stages can read, each at its own pace.
type Feed[T any] struct {
	subject string
	fields  func(*T, *codec)
}

var (
	// Intents carries every committed Notify.
	Intents = Feed[Intent]{"intents", (*Intent).fields}
	// Closed carries attempts that wait for their first live check, for a first or a later try.
	Closed = Feed[Ref]{"closed", (*Ref).fields}
	// Outcomes carries what providers answered, or that they did not.
	Outcomes = Feed[Outcome]{"outcomes", (*Outcome).fields}
)

// Prepared carries one slot's attempts that passed the first live check.
func Prepared(slot string) Feed[Ref] {
	return Feed[Ref]{"prepared." + slot, (*Ref).fields}
}

// Subject is the feed's subject, less the deployment's prefix.
func (f Feed[T]) Subject() string { return f.subject }

// Position is where the broker stored a parcel.
type Position struct {
	// Stream identifies one life of the stream: a wiped and recreated stream has another.
	Stream   string
	Sequence uint64
}

// Publisher stores payloads in the stream. It is safe for concurrent use.
type Publisher interface {
	// Publish returns once the broker has the payload. Repeating an id soon stores nothing new.
	Publish(ctx context.Context, subject, id string, payload []byte) (Position, error)
}

// Publish adds a parcel to the feed.
func (f Feed[T]) Publish(ctx context.Context, to Publisher, id string, parcel Parcel[T]) (Position, error) {
	return to.Publish(ctx, f.subject, id, f.Encode(parcel))
}
