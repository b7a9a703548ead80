package store

import (
	"encoding/binary"
	"slices"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/synchint/synchint/pipeline"
)

// The attempts of one closing have consecutive ids and mostly fare alike. So their state is stored
// by spans of ids, which is also how statements and parcel rows name them. A transition costs one
// row for a span, and only the attempts that fare differently are cut out of it.
const (
	// spanColumns and spanNames start a statement's unnest, and take the arguments of spans.args.
	spanColumns = `$1::uuid[], $2::uuid[], $3::integer[], $4::integer[]`
	spanNames   = `first, last, try, base`
	// within is true of a stored span s that lies in ref.
	within = `s.last_id BETWEEN ref.first AND ref.last AND s.first_id >= ref.first`
	// spansOfRef reads the stored spans s of a parcel's or a claim's ref, which they were cut to fit.
	spansOfRef = `LATERAL (SELECT * FROM synchint.attempt_spans s WHERE ` + within + ` OFFSET 0) s`
	// attemptsOfSpan reads the records a of a stored span s.
	attemptsOfSpan = `LATERAL (SELECT ctid AS row, * FROM synchint.attempt_records a WHERE a.id BETWEEN s.first_id AND s.last_id OFFSET 0) a`
)

// placeOf is the index, among a statement's items, of an id in ref.
func placeOf(id string) string { return `ref.base + synchint.id_number(` + id + `)` }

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
		s.tries, s.bases = append(s.tries, int32(ref(item).Try)), append(s.bases, int32(i-idNumber(id)))
	}
	return s
}

// stemBytes of an id name its closing. The rest number it there.
const stemBytes = 14

func idNumber(id uuid.UUID) int { return int(binary.BigEndian.Uint16(id[stemBytes:])) }

func follows(a, b *pipeline.Ref) bool {
	return [stemBytes]byte(a.Attempt[:]) == [stemBytes]byte(b.Attempt[:]) && idNumber(a.Attempt)+1 == idNumber(b.Attempt) &&
		a.Try == b.Try && a.Slot == b.Slot
}

func (s spans[T]) args(more ...any) []any {
	return append([]any{s.firsts, s.lasts, s.tries, s.bases}, more...)
}

const cutSpans = `SELECT synchint.cut_spans($1, $2)`

// queue adds a transition of these spans, after cutting the stored ones to fit them.
func (s spans[T]) queue(batch *pgx.Batch, transition string, more ...any) *pgx.QueuedQuery {
	batch.Queue(cutSpans, s.firsts, s.lasts)
	return batch.Queue(transition, s.args(more...)...)
}

// appendSpan adds a reference for each id of a parcel row's span.
func appendSpan(refs []pipeline.Ref, first pipeline.Ref, last uuid.UUID) []pipeline.Ref {
	refs = slices.Grow(refs, idNumber(last)-idNumber(first.Attempt)+1)
	for n := idNumber(first.Attempt); n <= idNumber(last); n++ {
		binary.BigEndian.PutUint16(first.Attempt[stemBytes:], uint16(n))
		refs = append(refs, first)
	}
	return refs
}
