package revsync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"
)

// Subscriber delivers a topic's invalidations.
type Subscriber interface {
	// Subscribe returns once no later event can be missed unnoticed. ctx bounds only that wait.
	// The handle calls unsubscribe once, possibly from within the listener, so it must not wait
	// for the listener to return.
	Subscribe(ctx context.Context, topic string, listener Listener) (unsubscribe func(), err error)
}

// Listener is the handle's end of a subscription. It may be called from any goroutine, even before
// Subscribe returns.
type Listener interface {
	// Event takes an invalidation's JSON payload, unchecked. It never waits for a refresh.
	Event(payload []byte)
	// Resync says that events may have been missed. A refresh follows within ResyncJitter.
	Resync()
	// Refresh is Handle.Refresh.
	Refresh(ctx context.Context) error
	// Fail reports trouble with the subscription, which the subscriber goes on repairing.
	Fail(err error)
}

// Request tells a provider what the handle has and wants. A provider may ignore it.
type Request struct {
	Topic string
	// HasCopy says that LocalRevision is held, so the answer may be a delta or ErrNotModified.
	HasCopy       bool
	LocalRevision uint64
	// MinRevision is the highest revision announced, or 0. A replica below it is lagging.
	MinRevision uint64
}

// Provider fetches a snapshot. It must return when ctx ends: fetches never overlap.
type Provider[T any] func(ctx context.Context, request Request) (Snapshot[T], error)

// Applier makes data the local copy. Stop cancels ctx.
type Applier[T any] func(ctx context.Context, revision uint64, data T) error

// Options configures a Handle. The first four fields are required.
type Options[T any] struct {
	Topic      string
	Subscriber Subscriber
	Provider   Provider[T]
	Applier    Applier[T]

	// InitialRevision resumes a persisted copy. 0 means that there is none.
	InitialRevision uint64
	// ShouldRefresh may drop an event, such as one with this device's own SourceID.
	ShouldRefresh func(Event) bool
	// Confirm tells the product's backend of an applied revision, for synchint's synced. It runs
	// beside the sync, one call at a time, skipping to the newest revision. A failure is only reported.
	Confirm func(ctx context.Context, topic string, revision uint64) error
	// OnError hears of each failure once, possibly concurrently.
	OnError func(*SyncError)
	// OnStatus is called before and after each refresh.
	OnStatus func(Status)
	// Logger defaults to none.
	Logger *slog.Logger

	// Throttling limits the refreshes that events cause. By default each passes straight through.
	Throttling Throttling
	// Jitter delays an event's refresh by up to this long, for topics that a crowd shares. Default 0.
	Jitter time.Duration
	// ResyncJitter does the same after a reconnect or dropped events. Default 1 s.
	ResyncJitter time.Duration
	// PollInterval refreshes after about this long without a refresh. Default never.
	PollInterval time.Duration
	// Timeout bounds each call of Provider and Confirm. Default 30 s.
	Timeout time.Duration
	// RetryDelay doubles with each failed or lagging refresh up to MaxRetryDelay, and each wait is
	// 50 to 100% of it. Defaults 500 ms and 30 s.
	RetryDelay, MaxRetryDelay time.Duration
	// MaxLagRetries bounds the extra fetches for a revision that snapshots do not reach. Default 6.
	MaxLagRetries int
}

func (o Options[T]) withDefaults() Options[T] {
	o.ResyncJitter = cmp.Or(o.ResyncJitter, time.Second)
	o.Timeout = cmp.Or(o.Timeout, 30*time.Second)
	o.RetryDelay = cmp.Or(o.RetryDelay, 500*time.Millisecond)
	o.MaxRetryDelay = cmp.Or(o.MaxRetryDelay, max(o.RetryDelay, 30*time.Second))
	o.MaxLagRetries = cmp.Or(o.MaxLagRetries, 6)
	return o
}

func (o Options[T]) validate() error {
	return errors.Join(
		check(strings.TrimSpace(o.Topic) != "", "Topic must not be blank"),
		check(o.Subscriber != nil, "Subscriber is required"),
		check(o.Provider != nil, "Provider is required"),
		check(o.Applier != nil, "Applier is required"),
		o.Throttling.validate(),
		notNegative("Jitter", o.Jitter),
		notNegative("ResyncJitter", o.ResyncJitter),
		notNegative("PollInterval", o.PollInterval),
		notNegative("Timeout", o.Timeout),
		notNegative("RetryDelay", o.RetryDelay),
		check(o.MaxRetryDelay >= o.RetryDelay, "MaxRetryDelay must be at least RetryDelay"),
		notNegative("MaxLagRetries", o.MaxLagRetries),
	)
}

func check(ok bool, rule string) error {
	if ok {
		return nil
	}
	return fmt.Errorf("revsync: %s", rule)
}

func notNegative[N int | float64 | time.Duration](field string, value N) error {
	return check(value >= 0, field+" must not be negative; leave it zero for the default")
}
