package nats

import (
	"github.com/google/uuid"
	"github.com/nats-io/nats.go"
)

// Hints pass between a deployment's processes on core NATS. They only save time or queries, so a
// lost one is of no consequence.

func (b *Broker) wakeSubject() string { return b.config.Namespace + ".relay.wake" }

func (b *Broker) pollSubject() string { return b.config.Namespace + ".relay.polled" }

// WakeRelay asks one relay to poll now.
func (b *Broker) WakeRelay() { b.hint(b.wakeSubject(), nil) }

func (b *Broker) hint(subject string, data []byte) {
	if b.conn.IsConnected() {
		_ = b.conn.Publish(subject, data)
	}
}

// JoinRelays calls woken when this relay is asked to poll, and peerPolled when another has just
// found the outbox idle. The relay calls polled when it has, and leave when it stops.
func (b *Broker) JoinRelays(woken, peerPolled func()) (polled, leave func(), err error) {
	self := uuid.NewString()
	wakes, err := b.conn.QueueSubscribe(b.wakeSubject(), "relays", func(*nats.Msg) { woken() })
	if err != nil {
		return nil, nil, err
	}
	polls, err := b.conn.Subscribe(b.pollSubject(), func(msg *nats.Msg) {
		if string(msg.Data) != self {
			peerPolled()
		}
	})
	// Unsubscribing fails only on a closed connection, which has no subscriptions left.
	if err != nil {
		_ = wakes.Unsubscribe()
		return nil, nil, err
	}
	return func() { b.hint(b.pollSubject(), []byte(self)) }, func() { _, _ = wakes.Unsubscribe(), polls.Unsubscribe() }, nil
}
