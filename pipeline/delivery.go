package pipeline

import (
	"cmp"
	"errors"
	"time"
)

// Delivery bounds every attempt. A zero field takes its default.
type Delivery struct {
	// MaxTries is the most submissions of one attempt, each after a verified refusal. Default 5.
	MaxTries int
	// Freshness is how long after closing an attempt may still be submitted. Default 1 hour.
	Freshness time.Duration
	// SendTimeout is how long to wait for a provider's answer before quarantining. Default 10 s.
	SendTimeout time.Duration
}

// WithDefaults fills in the zero fields.
func (d Delivery) WithDefaults() Delivery {
	return Delivery{cmp.Or(d.MaxTries, 5), cmp.Or(d.Freshness, time.Hour), cmp.Or(d.SendTimeout, 10*time.Second)}
}

// Check refuses values that cannot work. The error names the field.
func (d Delivery) Check() error {
	d = d.WithDefaults()
	return errors.Join(
		within("delivery.max_tries", d.MaxTries, 1, 100),
		within("delivery.freshness", d.Freshness, 100*time.Millisecond, 7*24*time.Hour),
		within("delivery.send_timeout", d.SendTimeout, 10*time.Millisecond, 2*time.Minute),
	)
}
