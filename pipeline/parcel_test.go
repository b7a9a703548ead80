package pipeline

import (
	"bytes"
	"encoding/hex"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/providers"
)

var (
	rowID        = uuid.MustParse("00000000-0000-4000-8000-000000000001")
	sampleRef    = Ref{Attempt: uuid.MustParse("019b7fff-0000-7000-8000-000000000002"), Try: 2, Slot: "ios"}
	sampleIntent = Intent{Tenant: "acme", Topic: "doc é", Revision: math.MaxUint64, Recipients: []string{"a", "b"},
		Origin: Origin{"a", "mac"}, NotifiedAt: time.UnixMicro(1_800_000_000_000_001).UTC()}
	sampleOutcome = Outcome{Ref: sampleRef, Claim: rowID, Tenant: "acme", Recipient: "b", Device: "phone", Generation: 7, Outcome: providers.Outcome{
		Class: providers.Refused, Reason: "Busy", RetryAfter: time.Minute, SlotWide: true, Uncharged: true, Group: "g", Ticket: "t"}}
)

// Queued parcels must open in every later release, so the bytes of each version are pinned.
func TestFormatVersion1IsPinned(t *testing.T) {
	next := sampleOutcome
	next.Attempt[15]++
	pinned(t, Intents, "53480100000036fe9fee74010640008000000000000001010461636d6506646f6320c3a9ffffffffffffffffff0102016101620161036d61638180e2c4f2a29903", sampleIntent)
	pinned(t, Closed, "5348010000002a4b7cb3710106400080000000000000010200019b7fff0000700080000000000000020203696f730f030203696f73", sampleRef, next.Ref)
	pinned(t, Outcomes, "534801000000781155dbf00106400080000000000000010200019b7fff0000700080000000000000020203696f7306400080000000000000010461636d6501620570686f6e650703044275737980b09dc2df01010001016701740f030203696f73100461636d6501620570686f6e650703044275737980b09dc2df0101000101670174", sampleOutcome, next)
}

func pinned[T any](t *testing.T, feed Feed[T], want string, items ...T) {
	parcel := Parcel[T]{Rows: []uuid.UUID{rowID}, Items: items}
	require.Equal(t, want, hex.EncodeToString(feed.Encode(parcel)))
	stored, err := hex.DecodeString(want)
	require.NoError(t, err)
	decoded, err := feed.Decode(stored)
	require.NoError(t, err)
	require.Equal(t, parcel, decoded)
}

func TestJoinedPayloadsDecodeAsOneParcel(t *testing.T) {
	one := Closed.Encode(Parcel[Ref]{Rows: []uuid.UUID{rowID}, Items: []Ref{sampleRef}})
	parcel, err := Closed.Decode(bytes.Repeat(one, 3))
	require.NoError(t, err)
	require.Equal(t, Parcel[Ref]{Rows: []uuid.UUID{rowID, rowID, rowID}, Items: []Ref{sampleRef, sampleRef, sampleRef}}, parcel)
}

func TestDamageIsAlwaysNoticed(t *testing.T) {
	payload := Intents.Encode(Parcel[Intent]{Items: []Intent{sampleIntent}})
	for i := range payload {
		_, err := Intents.Decode(payload[:i])
		require.ErrorIs(t, err, errUndecodable, "cut at %d", i)
		flipped := slices.Clone(payload)
		flipped[i] ^= 0x10
		_, err = Intents.Decode(flipped)
		require.ErrorIs(t, err, errUndecodable, "flipped at %d", i)
	}
}

func TestTextThatPostgresWouldRefuseIsUndecodable(t *testing.T) {
	for _, slot := range []string{"a\x00", "\xff"} {
		_, err := Closed.Decode(Closed.Encode(Parcel[Ref]{Items: []Ref{{Slot: slot}}}))
		require.ErrorIs(t, err, errUndecodable)
	}
}

func TestTheLargestParcelsFitOneMessage(t *testing.T) {
	const maxPayload = 1<<20 - 1024 // less the headers
	id := strings.Repeat("x", 256)
	intents := slices.Repeat([]Intent{{Tenant: id, Topic: id, Revision: math.MaxUint64, Recipients: []string{id}, Origin: Origin{id, id}}}, MaxItems)
	intents[0].Recipients = slices.Repeat([]string{id}, 256)
	require.Less(t, len(Intents.Encode(Parcel[Intent]{Items: intents})), maxPayload)

	outcome := Outcome{Ref: Ref{Slot: id[:64]}, Tenant: id, Recipient: id, Device: id, Outcome: providers.Outcome{Reason: id[:64], Group: id, Ticket: id}}
	require.Less(t, len(Outcomes.Encode(Parcel[Outcome]{Items: slices.Repeat([]Outcome{outcome}, MaxItems)})), maxPayload)
}

// The fuzzer's bytes are tried as a payload and, framed with a good checksum, as a body.
func FuzzDecode(f *testing.F) {
	f.Add(Intents.Encode(Parcel[Intent]{Items: []Intent{sampleIntent}})[headerSize:])
	f.Add(Outcomes.Encode(Parcel[Outcome]{Items: []Outcome{sampleOutcome}})[headerSize:])
	f.Add(Closed.Encode(Parcel[Ref]{Rows: []uuid.UUID{rowID}, Items: []Ref{sampleRef}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, payload := range [][]byte{data, sealFrame(append(make([]byte, headerSize), data...))} {
			survivesRoundTrip(t, Intents, payload)
			survivesRoundTrip(t, Closed, payload)
			survivesRoundTrip(t, Outcomes, payload)
		}
	})
}

func survivesRoundTrip[T any](t *testing.T, feed Feed[T], payload []byte) {
	parcel, err := feed.Decode(payload)
	if err != nil {
		require.ErrorIs(t, err, errUndecodable)
		return
	}
	again, err := feed.Decode(feed.Encode(parcel))
	require.NoError(t, err)
	require.Equal(t, parcel, again)
}
