//go:build linux

package main

import (
	"sync"
	"time"
)

// history is one seed as the product, its authority and the providers saw it, on one clock. Only
// attempts and recordedDead come from synchint's tables.
type history struct {
	// mu guards everything below while the seed runs.
	mu           sync.Mutex
	began        time.Time
	tenants      []string
	devices      map[deviceName]*device
	transactions []*transaction
	// strays are pushes to a token that no device has, and requests that a provider found malformed.
	strays   []string
	messages []message
	// texts are the logs and API replies, by name.
	texts map[string][]byte
	// uncertain says that some fault of the seed may leave a send's outcome unknown.
	uncertain bool
}

type deviceName struct{ tenant, recipient, device string }

func (n deviceName) String() string { return n.tenant + "/" + n.recipient + "/" + n.device }

// transaction is one of the product's.
type transaction struct {
	began     time.Time
	committed bool
}

// change is one Notify. No two have the same topic and revision.
type change struct {
	*transaction
	topic    string
	revision int64
	origin   deviceName
}

type device struct {
	deviceName
	slot string
	// changes named its recipient, in the order that they began.
	changes     []change
	enrollments []*enrollment
	// allowed is when the authority answered yes.
	allowed []time.Time
	// revoked and removed are for good.
	revoked, removed bool
	// synced holds, by topic, the highest revision that it tried to confirm.
	synced map[string]int64
	// pushes are in order of arrival.
	pushes []push

	attempts     []attempt
	recordedDead bool
}

type enrollment struct {
	token string
	// from and until are when synchint acknowledged it and its end. Zero is never.
	from, until time.Time
	// deadInReceipts says that the provider accepts its pushes, and later reports the token dead.
	deadInReceipts bool
}

// push is one request that reached a provider.
type push struct {
	at time.Time
	to *enrollment
	// id is the attempt's, for a provider that is told it.
	id     string
	answer answer
}

func (p push) provesDeath() bool {
	return p.answer == dead || p.answer == accepted && p.to.deadInReceipts
}

// answer is what a provider told synchint, by the provider's own documentation.
type answer int

const (
	accepted answer = iota
	// refused is the only answer that allows another try.
	refused
	// declined is a final refusal, which does not prove the token dead.
	declined
	// paused is the same, and puts the token under suspicion until it is enrolled again.
	paused
	dead
	// unclear is a 5xx, a garbled answer or none.
	unclear
)

// attempt is a row of synchint.attempts.
type attempt struct {
	state, reason string
	tries         int
	topics        []string
	revisions     []int64
}

// message is a parcel or an invalidation.
type message struct {
	subject string
	header  map[string][]string
	data    []byte
}

func (h *history) update(write func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	write()
}

func count[T any](items []T, counts func(T) bool) (n int) {
	for _, item := range items {
		if counts(item) {
			n++
		}
	}
	return n
}
