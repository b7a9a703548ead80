package pipeline

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"
)

// codec walks an item's fields in either direction, so that each layout is written once.
// Numbers are unsigned varints; text and lists start with their length.
type codec struct {
	reading bool
	// data is what has been written so far, or what is left to read.
	data []byte
	err  error
	// The last id of each kind.
	row, attempt, claim uuid.UUID
}

var errTruncated = errors.New("it ends inside a field")

func (c *codec) fail(err error) {
	if c.err == nil {
		c.err = err
	}
	c.data = nil
}

func (c *codec) take(size uint64) []byte {
	if size > uint64(len(c.data)) {
		c.fail(errTruncated)
		return nil
	}
	taken := c.data[:size]
	c.data = c.data[size:]
	return taken
}

func number[N ~int | ~int64 | ~uint8 | ~uint64](c *codec, n *N) {
	if !c.reading {
		c.data = binary.AppendUvarint(c.data, uint64(*n))
		return
	}
	value, size := binary.Uvarint(c.data)
	if size <= 0 {
		c.fail(errTruncated)
		return
	}
	*n, c.data = N(value), c.data[size:]
}

func list[T any](c *codec, items *[]T, fields func(*T, *codec)) {
	count := uint64(len(*items))
	number(c, &count)
	if !c.reading {
		for i := range *items {
			fields(&(*items)[i], c)
		}
		return
	}
	// Beyond a parcel's worth, items are appended as they are read, so a false count allocates little.
	*items = slices.Grow(*items, int(min(count, MaxItems)))
	for ; count > 0 && c.err == nil; count-- {
		var item T
		*items = append(*items, item)
		fields(&(*items)[len(*items)-1], c)
	}
}

func (c *codec) text(s *string) {
	size := uint64(len(*s))
	number(c, &size)
	if !c.reading {
		c.data = append(c.data, *s...)
		return
	}
	// Postgres would refuse such text, and with it every other item of the statement.
	if *s = string(c.take(size)); !utf8.ValidString(*s) || strings.IndexByte(*s, 0) >= 0 {
		c.fail(errors.New("a field is not UTF-8 text"))
	}
}

// id is how many bytes it shares with the last of its kind, then the rest. A parcel's attempts are
// mostly consecutive and under one claim, so this more than halves what the stream holds and caches.
func (c *codec) id(id, last *uuid.UUID) {
	const size = uint64(len(id))
	var shared uint64
	if !c.reading {
		for shared < size && id[shared] == last[shared] {
			shared++
		}
		number(c, &shared)
		c.data, *last = append(c.data, id[shared:]...), *id
		return
	}
	if number(c, &shared); shared > size {
		c.fail(errors.New("an id is too long"))
		return
	}
	copy(last[shared:], c.take(size-shared))
	*id = *last
}

func (c *codec) flag(b *bool) {
	var bit uint8
	if *b {
		bit = 1
	}
	if number(c, &bit); c.reading {
		*b = bit != 0
	}
}

func (c *codec) time(t *time.Time) {
	micros := t.UnixMicro()
	if number(c, &micros); c.reading {
		*t = time.UnixMicro(micros).UTC()
	}
}
