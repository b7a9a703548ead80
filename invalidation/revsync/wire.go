package revsync

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/synchint/synchint/invalidation"
)

// Event is a checked invalidation.
type Event = invalidation.Event

// Snapshot is a topic's data at a revision. It decodes from {"revision": "7", "data": ...}.
type Snapshot[T any] struct {
	Revision RawRevision `json:"revision"`
	Data     T           `json:"data"`
}

// RawRevision is a revision as it was received. The handle checks it, so that a malformed one is
// reported as a protocol error and not as a failed fetch.
type RawRevision string

// FormatRevision returns the canonical form of a revision.
func FormatRevision(revision uint64) RawRevision {
	return RawRevision(strconv.FormatUint(revision, 10))
}

// Parse accepts only the canonical form: a decimal uint64 with no sign, space or leading zero.
func (r RawRevision) Parse() (uint64, error) {
	revision, err := strconv.ParseUint(string(r), 10, 64)
	if err != nil || FormatRevision(revision) != r {
		return 0, fmt.Errorf(`non-canonical revision %.40q: send a uint64 as a decimal string, such as "7"`, string(r))
	}
	return revision, nil
}

// UnmarshalJSON keeps any value but a string in a form that Parse refuses.
func (r *RawRevision) UnmarshalJSON(value []byte) error {
	var text string
	if json.Unmarshal(value, &text) != nil {
		text = "JSON value " + string(value)
	}
	*r = RawRevision(text)
	return nil
}

// parseEvent returns the fields it could read even with an error, for the report.
func parseEvent(payload []byte) (Event, error) {
	// A map, because decoding into a struct would match keys in any letter case.
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(payload, &fields); err != nil {
		return Event{}, fmt.Errorf("event is not a JSON object: %w", err)
	}
	event := Event{
		Topic:       fieldOrZero[string](fields["topic"]),
		SourceID:    fieldOrZero[string](fields["sourceId"]),
		TimestampMs: fieldOrZero[int64](fields["timestampMs"]),
	}
	if strings.TrimSpace(event.Topic) == "" {
		return event, errors.New("event has an empty topic")
	}
	var err error
	event.Revision, err = fieldOrZero[RawRevision](fields["revision"]).Parse()
	return event, err
}

func fieldOrZero[T any](field json.RawMessage) (value T) {
	_ = json.Unmarshal(field, &value) // a missing or wrongly typed field stays zero
	return value
}
