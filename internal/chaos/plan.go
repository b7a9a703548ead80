//go:build linux

package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// plan is all that a seed decides. The timing of real processes is not part of it.
type plan struct {
	seed     int
	topology topology
	faults   []fault
	rooms    []room
}

// fault is one drawn occurrence of a kind.
type fault struct {
	*kind
	at, hold time.Duration
	// draw makes the kind's own choices, such as its victim.
	draw uint64
}

// room is a few recipients and the topics that they share. Rooms are short-lived, so that many
// devices have their last change during a fault, where no later change can hide its loss.
type room struct {
	tenant string
	// at is when it starts: from the start of the seed, or if late, from the end of the faults.
	at      time.Duration
	late    bool
	members []member
	topics  []string
	steps   []step
}

// member is one device of a room.
type member struct {
	deviceName
	slot int
	fate fate
}

// fate is what happens to a device. Those "between checks" are timed by the authority's first
// answer about the device, and those "in flight" by the arrival of its first push.
type fate int

const (
	stays fate = iota
	syncs
	isRevoked
	isRevokedBetweenChecks
	isRemoved
	isRemovedBetweenChecks
	reEnrolls
	hasDeadToken
	replacesDeadTokenInFlight
	fates
)

// step is one transaction, and what the room does after it.
type step struct {
	pause   time.Duration
	changes []plannedChange
	// linger keeps it open after its Notify, so that later transactions commit first.
	linger   time.Duration
	rollBack bool
	// repeat notifies its first change again in another transaction, which must grant no new send.
	repeat bool
	// turn is when the members meet their fates.
	turn bool
}

type plannedChange struct {
	topic  string
	origin deviceName
}

const (
	workloadSpan = 4 * time.Second
	tenantCount  = 4
)

// newPlan cycles through the topologies and the kinds of fault, so that any run of seeds covers
// them evenly. In every other cycle a fault runs alone, and its recovery can be timed.
func newPlan(seed, changes int) plan {
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	turn := seed / len(topologies)
	p := plan{seed: seed, topology: topologyOf(seed)}
	wanted := 1
	if turn/len(kinds)%2 == 1 {
		wanted = 2 + random.IntN(2)
	}
	p.addFault(random, &kinds[turn%len(kinds)])
	for _, i := range random.Perm(len(kinds)) {
		if len(p.faults) < wanted && !slices.ContainsFunc(p.faults, func(f fault) bool { return f.part == kinds[i].part }) {
			p.addFault(random, &kinds[i])
		}
	}
	span := workloadSpan
	for _, f := range p.faults {
		span = max(span, f.span)
	}
	for changes > 0 {
		r := newRoom(random, fmt.Sprintf("seed%d-tenant%d", seed, random.IntN(tenantCount)), fmt.Sprintf("seed%d-room%d", seed, len(p.rooms)))
		if r.at, r.late = between(random, 0, span), len(p.rooms)%8 == 7; r.late {
			r.at = between(random, 0, 500*time.Millisecond)
		}
		for _, s := range r.steps {
			if !s.rollBack {
				changes -= len(s.changes)
			}
		}
		p.rooms = append(p.rooms, r)
	}
	return p
}

func (p *plan) addFault(random *rand.Rand, k *kind) {
	hold := between(random, time.Second, 3*time.Second)
	if random.IntN(4) == 0 {
		hold = max(hold, k.longHold)
	}
	p.faults = append(p.faults, fault{k, between(random, 500*time.Millisecond, 2500*time.Millisecond), hold, random.Uint64()})
}

func newRoom(random *rand.Rand, tenant, name string) room {
	r := room{tenant: tenant, topics: []string{name + "-a", name + "-b"}}
	for recipient := range 1 + random.IntN(2) {
		for device := range 1 + random.IntN(2) {
			m := member{deviceName{tenant, fmt.Sprintf("%s-user%d", name, recipient), fmt.Sprintf("device%d", device)}, random.IntN(len(slotNames)), stays}
			if random.IntN(3) == 0 {
				m.fate = 1 + fate(random.IntN(int(fates)-1))
			}
			r.members = append(r.members, m)
		}
	}
	// With one change, a second push has no excuse. With many, batches absorb and close under contention.
	steps, most := 1, 1
	if random.IntN(2) == 0 {
		steps, most = 2+random.IntN(7), 12
	}
	author, soleAuthor := r.members[0].deviceName, random.IntN(4) == 0
	for range steps {
		s := step{pause: between(random, 0, 250*time.Millisecond), rollBack: random.IntN(10) == 0, repeat: random.IntN(10) == 0}
		if random.IntN(60) == 0 {
			s.linger = between(random, 100*time.Millisecond, time.Second)
		}
		for range 1 + random.IntN(most) {
			c := plannedChange{topic: r.topics[random.IntN(len(r.topics))]}
			if soleAuthor {
				c.origin = author
			} else if random.IntN(2) == 0 {
				c.origin = r.members[random.IntN(len(r.members))].deviceName
			}
			s.changes = append(s.changes, c)
		}
		r.steps = append(r.steps, s)
	}
	r.steps[random.IntN(steps)].turn = true
	return r
}

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)))
}

func (p plan) faultNames() string {
	var names []string
	for _, f := range p.faults {
		names = append(names, f.name)
	}
	return strings.Join(names, "+")
}

// seedOf returns the seed whose first fault is of the named kind. In an even cycle it is the only one.
func seedOf(t topology, fault string, cycle int) int {
	turn := cycle*len(kinds) + slices.IndexFunc(kinds, func(k kind) bool { return k.name == fault })
	return turn*len(topologies) + slices.Index(topologies, t)
}

func topologyOf(seed int) topology { return topologies[seed%len(topologies)] }
