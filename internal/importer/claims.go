package importer

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"slices"

	"github.com/synchint/synchint/devices"
)

// fate is what becomes of a good row. Where several apply, the highest does.
type fate uint8

const (
	enrolls    fate = iota
	lostToken       // another device registered the token later
	unchanged       // the database knows something as new of the device
	superseded      // the file has a newer row for the device
)

// claim is one row's claim to a device or a token. The key is a hash, long enough that a collision
// within MaxRows has a chance below one in 10^14.
type claim struct {
	at  int64
	key [12]byte
	row uint32
}

// contest is split by the key's first byte, so that growing it never copies much at once.
type contest [256][]claim

func (c *contest) add(hash []byte, at int64, row int) {
	c[hash[0]] = append(c[hash[0]], claim{at, [12]byte(hash[1:]), uint32(row)})
}

// losers visits every claim but the newest to each key. Of two that are as new, the later row wins.
func (c *contest) losers(visit func(row uint32, tied bool)) {
	for _, part := range c {
		slices.SortFunc(part, func(a, b claim) int {
			return cmp.Or(bytes.Compare(a.key[:], b.key[:]), cmp.Compare(b.at, a.at), cmp.Compare(b.row, a.row))
		})
		var winner claim
		for i, claim := range part {
			if i == 0 || claim.key != winner.key {
				winner = claim
			} else {
				visit(claim.row, claim.at == winner.at)
			}
		}
	}
}

// claims finds the rows that would be left standing had each been enrolled at its own time.
type claims struct {
	devices, tokens contest
	fates           []fate
}

func (c *claims) add(row *devices.Sealed, stored devices.Standing) {
	name := sha256.Sum256([]byte(row.Tenant + "\x00" + row.Recipient + "\x00" + row.Device))
	c.devices.add(name[:], row.RegisteredAt.UnixMicro(), len(c.fates))
	c.tokens.add(row.Fingerprints[0][:], row.RegisteredAt.UnixMicro(), len(c.fates))
	switch {
	case stored.Device:
		c.fates = append(c.fates, unchanged)
	case stored.Token:
		c.fates = append(c.fates, lostToken)
	default:
		c.fates = append(c.fates, enrolls)
	}
}

// settle returns each row's fate, and how many rows lost only by coming earlier in the file.
func (c *claims) settle() (fates []fate, ties int) {
	lose := func(to fate) func(uint32, bool) {
		return func(row uint32, tied bool) {
			if tied && c.fates[row] < to {
				ties++
			}
			c.fates[row] = max(c.fates[row], to)
		}
	}
	c.devices.losers(lose(superseded))
	c.tokens.losers(lose(lostToken))
	return c.fates, ties
}
