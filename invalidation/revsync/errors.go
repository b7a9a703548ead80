package revsync

import (
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"
)

var (
	// ErrStopped fails a Start that follows Stop or is overtaken by it.
	ErrStopped = errors.New("revsync: Start called after Stop; create a new handle")
	// ErrNotModified is a provider's answer that the source is still at Request.LocalRevision.
	ErrNotModified = errors.New("revsync: not modified")
	// ErrLagging is reported when the handle gives up on a revision that an event announced.
	ErrLagging = errors.New("revsync: snapshots never reached the announced revision")
)

// Phase says where an error arose.
type Phase string

// The phases, named as in the TypeScript client.
const (
	PhaseSubscribe   Phase = "subscribe"   // could not subscribe, or subscribe again
	PhaseGetSnapshot Phase = "getSnapshot" // the provider returned no snapshot
	PhaseProtocol    Phase = "protocol"    // a malformed event or snapshot
	PhaseApply       Phase = "apply"       // the applier failed
	PhaseConfirm     Phase = "confirm"     // Options.Confirm failed
	PhaseRefresh     Phase = "refresh"     // anything else
)

// SyncError is a failure with what was known at the time. Unknown fields are zero.
type SyncError struct {
	Phase Phase
	Topic string
	Err   error

	LocalRevision    uint64
	EventRevision    uint64 // of the event that caused the refresh
	SnapshotRevision RawRevision
	SourceID         string
	SourceEvent      []byte // the payload of a malformed event

	Attempt   int // how many tries in a row have failed
	WillRetry bool
	NextDelay time.Duration
}

func (e *SyncError) Error() string {
	return fmt.Sprintf("revsync: topic %q: %s: %v", e.Topic, e.Phase, e.Err)
}

func (e *SyncError) Unwrap() error { return e.Err }

// Permanent marks a provider's or applier's error as not worth retrying. The next event, poll or
// Refresh still fetches.
func Permanent(err error) error { return &advice{error: err, permanent: true} }

// RetryAfter marks an error with a server's Retry-After. The handle starts no fetch of its own
// accord for that long, up to an hour.
func RetryAfter(err error, wait time.Duration) error {
	return &advice{error: err, wait: min(max(wait, 0), time.Hour)}
}

type advice struct {
	error
	permanent bool
	wait      time.Duration
}

func (a *advice) Unwrap() error { return a.error }

func adviceOf(err error) advice {
	if found, ok := errors.AsType[*advice](err); ok {
		return *found
	}
	return advice{}
}

// guard turns a panic in the user's code into an error.
func guard(call func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v\n%s", value, debug.Stack())
		}
	}()
	return call()
}

// reporter calls the user's observers, none of which can break the caller.
type reporter struct {
	logger  *slog.Logger
	onError func(*SyncError)
}

func (r reporter) warn(message string, attrs ...any) {
	r.log((*slog.Logger).Warn, message, attrs...)
}

func (r reporter) log(level func(*slog.Logger, string, ...any), message string, attrs ...any) {
	if r.logger != nil {
		_ = guard(func() error { level(r.logger, message, attrs...); return nil }) // nowhere left to tell
	}
}

func (r reporter) contain(name string, call func()) {
	if err := guard(func() error { call(); return nil }); err != nil {
		r.log((*slog.Logger).Error, name+" panicked", "error", err)
	}
}

func (r reporter) report(failure *SyncError) {
	level := (*slog.Logger).Error
	if failure.WillRetry {
		level = (*slog.Logger).Warn
	}
	r.log(level, "sync failed", "topic", failure.Topic, "phase", failure.Phase, "error", failure.Err)
	if r.onError != nil {
		r.contain("OnError", func() { r.onError(failure) })
	}
}
