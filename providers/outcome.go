package providers

import "time"

// Class says what is known about a try.
type Class uint8

// The values are stored in parcels, so they never change.
const (
	// Uncertain means that the service may have taken the push. The attempt is quarantined.
	Uncertain Class = iota
	// Accepted means that the service took the push, not that the device got it.
	Accepted
	// TokenDead is proof that the token will never work again.
	TokenDead
	// Refused is proof that the push was not taken, and that another try may succeed.
	Refused
	// RefusedFinal is proof that the push was not taken, and that another try would fare the same.
	RefusedFinal
)

// String returns the name used in logs and metrics.
func (c Class) String() string {
	switch c {
	case Accepted:
		return "accepted"
	case TokenDead:
		return "token_dead"
	case Refused:
		return "refused"
	case RefusedFinal:
		return "refused_final"
	default:
		return "uncertain"
	}
}

// ParseClass is the inverse of String. Any other name is Uncertain.
func ParseClass(name string) Class {
	for class := Accepted; class <= RefusedFinal; class++ {
		if class.String() == name {
			return class
		}
	}
	return Uncertain
}

// Outcome is the result of one try. The zero Outcome is uncertain.
type Outcome struct {
	Class Class
	// Reason is a short code such as "BadDeviceToken". It is stored and logged, so it never holds
	// a token, a URL or free text from the service.
	Reason string
	// RetryAfter is the least wait that the service asked for. It never changes the Class.
	RetryAfter time.Duration
	// SlotWide marks a refusal that any push of this slot would meet, such as bad credentials or a
	// connection that cannot be made. Like Uncertain, it counts towards the slot's breaker.
	SlotWide bool
	// PauseTarget marks a final refusal of this token that does not prove it dead.
	PauseTarget bool
	// Uncharged marks a Refused try that does not count against the attempt's budget of tries,
	// because the push never left this process or was turned back only to be regrouped.
	Uncharged bool
	// Group is remembered for the token: pushes of different groups never share a request.
	Group string
	// Ticket names an accepted push to a ReceiptPoller.
	Ticket string
}

// Withheld reports whether the push was kept from the service for a cause of its own, which shows
// neither that the service works nor that it does not.
func (o Outcome) Withheld() bool {
	switch o.Reason {
	case ReasonNotSent, ReasonInvalidToken, ReasonUnknownHost, ReasonHostNotAllowed, ReasonNotPublic, ReasonHostThrottled:
		return !o.SlotWide
	}
	return false
}
