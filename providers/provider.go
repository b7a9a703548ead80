// Package providers is the contract between dispatch and a push service, and the guard that
// holds every implementation to one network submission per try.
package providers

import (
	"context"
	"time"

	"github.com/google/uuid"
)

// Provider submits hints to one push service as one app. Its methods are safe for concurrent use.
type Provider interface {
	// Info describes the provider. It is constant and does no I/O.
	Info() Info
	// CheckToken refuses a token of the wrong shape. Its error must not quote the token.
	CheckToken(token string) error
	// Ready obtains whatever Send would otherwise wait for, such as an access token. Dispatch calls
	// it before committing a submission, so its failure spends no try. It is cheap when ready.
	Ready(ctx context.Context) error
	// Send submits each push at most once and returns one Outcome per push, in order. Dispatch
	// passes at most Info.MaxBatch pushes, all of one Group. There is no error to retry on.
	Send(ctx context.Context, pushes []Push) []Outcome
}

// Info describes a Provider to the pipeline.
type Info struct {
	// Name is the kind of service, such as "apns".
	Name string
	// Identity names the app and environment, never the credentials. An attempt registered under
	// one identity is not sent under another.
	Identity string
	// Platforms lists the platforms that the provider reaches. With exactly one, enrollment may
	// leave the platform out.
	Platforms []Platform
	// MaxBatch is the most pushes in one network request. Zero means one.
	MaxBatch int
	// Concurrency is the slot's default limit of pushes in flight. Zero leaves it to the pipeline.
	Concurrency int
	// Rate is the most pushes a second that the service takes. Zero means no limit.
	Rate int
}

// Platform is a device's operating system, which sets its default pace.
type Platform string

// The platforms that a device can be enrolled with.
const (
	IOS     Platform = "ios"
	Android Platform = "android"
	Web     Platform = "web"
)

// Platforms lists them all.
func Platforms() []Platform { return []Platform{IOS, Android, Web} }

// Push is one try of one attempt. It has no payload: every push carries the same hint.
type Push struct {
	// ID is the attempt's id, for correlation only.
	ID       uuid.UUID
	Token    Token
	Platform Platform
	// Group is what an earlier Outcome said of this token, or empty.
	Group string
	// EnrolledAt is when the token was last registered, to tell stale feedback from fresh.
	EnrolledAt time.Time
	// TTL is how long the service holds the hint for an offline device.
	TTL time.Duration
	// SendBy is when the last live check goes stale, on the monotonic clock. A push whose write has
	// not begun by then is not sent. Zero means no limit.
	SendBy time.Time
}

// Addresser is a Provider whose tokens have several spellings.
type Addresser interface {
	// Address returns the same text for all valid tokens that reach one installation.
	Address(token string) string
}

// ReceiptPoller is a Provider that answers with a ticket and gives its verdict later.
type ReceiptPoller interface {
	// ReceiptDelay is how long after a send its receipt is worth asking for.
	ReceiptDelay() time.Duration
	// Receipts returns the verdicts that are ready, by ticket. It only reads, so it may be repeated.
	Receipts(ctx context.Context, tickets []string) (map[string]Outcome, error)
}
