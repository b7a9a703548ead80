package pipeline

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/google/uuid"
)

const (
	// MaxItems bounds a parcel of intents or outcomes, counting an intent's recipients as items.
	// With ids of the greatest length it still fits the 1 MiB that NATS allows a message.
	MaxItems = 500
	// MaxRefs bounds a parcel of references, which hold no names.
	MaxRefs = 1000
)

// Parcel is a set of items that a stage handles together.
type Parcel[T any] struct {
	// Rows are the rows of synchint.parcels that keep these items safe. Only built-in stages use them.
	Rows  []uuid.UUID
	Items []T
}

// A frame is the magic, the format version, the body's length and CRC-32, then the body. Frames
// may be concatenated, which is how a stage that is behind takes several parcels as one.
const (
	magic         = "SH"
	formatVersion = 1
	lengthAt      = len(magic) + 1
	checksumAt    = lengthAt + 4
	headerSize    = checksumAt + 4
)

var (
	errUndecodable = errors.New("parcel cannot be decoded")
	errNewerFormat = fmt.Errorf("%w: its format is newer than version %d", errUndecodable, formatVersion)
)

func (p *Parcel[T]) fields(c *codec, item func(*T, *codec)) {
	list(c, &p.Rows, func(id *uuid.UUID, c *codec) { c.id(id, &c.row) })
	list(c, &p.Items, item)
}

// Encode returns the parcel as a message's payload.
func (f Feed[T]) Encode(parcel Parcel[T]) []byte {
	c := codec{data: make([]byte, headerSize, headerSize+80*(len(parcel.Items)+1))}
	parcel.fields(&c, f.fields)
	return sealFrame(c.data)
}

// sealFrame fills in the header that was left blank before the body.
func sealFrame(frame []byte) []byte {
	body := frame[headerSize:]
	copy(frame, magic)
	frame[len(magic)] = formatVersion
	binary.BigEndian.PutUint32(frame[lengthAt:], uint32(len(body)))
	binary.BigEndian.PutUint32(frame[checksumAt:], crc32.ChecksumIEEE(body))
	return frame
}

// Decode reads one or more concatenated payloads as one parcel.
func (f Feed[T]) Decode(payload []byte) (parcel Parcel[T], err error) {
	for {
		body, rest, err := cutFrame(payload)
		if err != nil {
			return Parcel[T]{}, err
		}
		c := codec{reading: true, data: body}
		if parcel.fields(&c, f.fields); len(c.data) > 0 {
			c.fail(errors.New("bytes follow its last item"))
		}
		if c.err != nil {
			return Parcel[T]{}, fmt.Errorf("%w: %w", errUndecodable, c.err)
		}
		if payload = rest; len(rest) == 0 {
			return parcel, nil
		}
	}
}

func cutFrame(payload []byte) (body, rest []byte, err error) {
	if len(payload) < headerSize || string(payload[:len(magic)]) != magic || payload[len(magic)] == 0 {
		return nil, nil, fmt.Errorf("%w: it has no parcel header", errUndecodable)
	}
	if payload[len(magic)] > formatVersion {
		return nil, nil, errNewerFormat
	}
	size, rest := uint64(binary.BigEndian.Uint32(payload[lengthAt:])), payload[headerSize:]
	if size > uint64(len(rest)) || crc32.ChecksumIEEE(rest[:size]) != binary.BigEndian.Uint32(payload[checksumAt:]) {
		return nil, nil, fmt.Errorf("%w: it is cut short or corrupt", errUndecodable)
	}
	return rest[:size], rest[size:], nil
}
