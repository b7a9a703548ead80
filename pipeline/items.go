// Package pipeline is the contract that every stage, built-in or a user's own, is written against:
// the feeds, the parcels that they carry, and the runner that drives handlers on Watermill's Router.
package pipeline

import (
	"time"

	"github.com/google/uuid"

	"github.com/synchint/synchint/providers"
)

// Intent is one change that a product reports.
type Intent struct {
	Tenant string
	// Topic is what changed.
	Topic string
	// Revision is the topic's version, which the product owns. It rises in commit order.
	Revision uint64
	// Recipients are told of the change. On the Intents feed a long list arrives in several parts.
	Recipients []string
	// Origin made the change and is not woken by it. The zero Origin means no device did.
	Origin Origin
	// NotifiedAt is set on the Intents feed, from the database's clock. Notify ignores it.
	NotifiedAt time.Time
}

// Origin is the device that made a change.
type Origin struct {
	Recipient string
	Device    string
}

// Ref names one try of one attempt. The view synchint.attempts has the rest.
type Ref struct {
	Attempt uuid.UUID
	// Try counts from 1. Every transition guards on it, because the states form a cycle.
	Try  int
	Slot string
}

// Outcome is what became of one try at the provider.
type Outcome struct {
	Ref
	// Claim names the submission that made the try, so that no other sender can speak for it.
	Claim     uuid.UUID
	Tenant    string
	Recipient string
	Device    string
	// Generation is the enrollment that the try went to. No later one is touched by its outcome.
	Generation int64
	providers.Outcome
}

func (i *Intent) fields(c *codec) {
	c.text(&i.Tenant)
	c.text(&i.Topic)
	number(c, &i.Revision)
	list(c, &i.Recipients, func(id *string, c *codec) { c.text(id) })
	c.text(&i.Origin.Recipient)
	c.text(&i.Origin.Device)
	c.time(&i.NotifiedAt)
}

func (r *Ref) fields(c *codec) {
	c.id(&r.Attempt, &c.attempt)
	number(c, &r.Try)
	c.text(&r.Slot)
}

func (o *Outcome) fields(c *codec) {
	o.Ref.fields(c)
	c.id(&o.Claim, &c.claim)
	c.text(&o.Tenant)
	c.text(&o.Recipient)
	c.text(&o.Device)
	number(c, &o.Generation)
	number(c, &o.Class)
	c.text(&o.Reason)
	number(c, &o.RetryAfter)
	c.flag(&o.SlotWide)
	c.flag(&o.PauseTarget)
	c.flag(&o.Uncharged)
	c.text(&o.Group)
	c.text(&o.Ticket)
}
