package store

import (
	"encoding/binary"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/synchint/synchint/pipeline"
)

// The attempts of one closing have consecutive ids and mostly fare alike. So statements and parcel
// rows name them as spans of ids, and a span costs one descent of the index, not one per attempt.
const (
	// spanColumns and spanNames start a statement's unnest, and take the arguments of spans.args.
	spanColumns = `$1::uuid[], $2::uuid[], $3::integer[], $4::integer[]`
	spanNames   = `first, last, try, base`
	// inSpan is true of an attempt a in the span ref, and spanIndex is then its place among the items.
	inSpan    = `a.id BETWEEN ref.first AND ref.last`
	spanIndex = `ref.base + get_byte(uuid_send(a.id), 15)`
	// spanAttempts reads the attempts a of the span ref.
	spanAttempts = `LATERAL (SELECT * FROM synchint.attempt_records a WHERE ` + inSpan + ` OFFSET 0) a`
)

// spans divides items into runs of consecutive attempts, each with one try.
type spans[T any] struct {
	// heads holds the first item of each.
	heads         []T
	firsts, lasts []pgtype.UUID
	tries, bases  []int32
}

// spansOf keeps the items' order. It also ends a span where alike, if given, is false.
func spansOf[T any](items []T, ref func(*T) *pipeline.Ref, alike func(a, b *T) bool) (s spans[T]) {
	for i := range items {
		item := &items[i]
		id := ref(item).Attempt
		if i > 0 && follows(ref(&items[i-1]), ref(item)) && (alike == nil || alike(&items[i-1], item)) {
			s.lasts[len(s.lasts)-1] = pgID(id)
			continue
		}
		s.heads, s.firsts, s.lasts = append(s.heads, *item), append(s.firsts, pgID(id)), append(s.lasts, pgID(id))
		s.tries, s.bases = append(s.tries, int32(ref(item).Try)), append(s.bases, int32(i)-int32(id[15]))
	}
	return s
}

// follows is false across a carry, so that within a span only an id's last byte varies.
func follows(a, b *pipeline.Ref) bool {
	return [15]byte(a.Attempt[:]) == [15]byte(b.Attempt[:]) && int(a.Attempt[15])+1 == int(b.Attempt[15]) &&
		a.Try == b.Try && a.Slot == b.Slot
}

func (s spans[T]) args(more ...any) []any {
	return append([]any{s.firsts, s.lasts, s.tries, s.bases}, more...)
}

// appendSpan adds a reference for each id of a parcel row's span, in which the last two bytes count.
func appendSpan(refs []pipeline.Ref, first pipeline.Ref, last uuid.UUID) []pipeline.Ref {
	for n := int(binary.BigEndian.Uint16(first.Attempt[14:])); n <= int(binary.BigEndian.Uint16(last[14:])); n++ {
		binary.BigEndian.PutUint16(first.Attempt[14:], uint16(n))
		refs = append(refs, first)
	}
	return refs
}
