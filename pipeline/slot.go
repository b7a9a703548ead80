package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/synchint/synchint/providers"
)

// Slot is one provider with one app identity and environment.
type Slot struct {
	Provider providers.Provider
	// Concurrency is the most pushes that one process has in flight. Zero means the provider's own
	// default, or else 1500.
	Concurrency int
	// TTL is how long the provider holds a hint for an offline device. Zero means 24 hours.
	TTL  time.Duration
	Pace Pace
	// SharedTokens lets several recipients enroll one token, for apps with several accounts signed
	// in. Otherwise enrolling a token retires its other enrollments in the tenant.
	SharedTokens bool
}

// Pace limits how often a device is woken. It delays and never drops. A nil field takes its
// default, which for all but Window depends on the device's platform.
type Pace struct {
	// Window is how long a batch absorbs changes after its first. Default 2 s; zero closes at once.
	Window *time.Duration
	// MinGap is the least time between two pushes. Default 1 min on iOS, else 10 s; zero is no limit.
	MinGap *time.Duration
	// Burst is how many pushes a rested device may get before Refill applies. Default 3 on iOS, else 20.
	Burst *int
	// Refill is the time to earn one more push. Default 20 min on iOS, else 3 min; zero is no limit.
	Refill *time.Duration
}

// Budget is a Pace as it applies to one platform.
type Budget struct {
	Platform providers.Platform
	MinGap   time.Duration
	Burst    int
	Refill   time.Duration
}

const (
	maxConcurrency = 100_000
	maxTTL         = 28 * 24 * time.Hour // the most that FCM takes
	maxPace        = 24 * time.Hour
	maxBurst       = 10_000
)

func valueOr[T any](value *T, fallback T) T {
	if value == nil {
		return fallback
	}
	return *value
}

// Window is Pace.Window or its default.
func (s Slot) Window() time.Duration { return valueOr(s.Pace.Window, 2*time.Second) }

// Budgets returns the pace for each platform. The defaults follow Apple's advice for background
// pushes and FCM's limit on collapsible messages.
func (s Slot) Budgets() []Budget {
	budgets := []Budget{
		{providers.IOS, time.Minute, 3, 20 * time.Minute},
		{providers.Android, 10 * time.Second, 20, 3 * time.Minute},
		{providers.Web, 10 * time.Second, 20, 3 * time.Minute},
	}
	for i, b := range budgets {
		budgets[i] = Budget{b.Platform, valueOr(s.Pace.MinGap, b.MinGap), valueOr(s.Pace.Burst, b.Burst), valueOr(s.Pace.Refill, b.Refill)}
	}
	return budgets
}

// MaxSending is Concurrency or its default.
func (s Slot) MaxSending() int { return cmp.Or(s.Concurrency, s.Provider.Info().Concurrency, 1500) }

// HoldFor is TTL or its default.
func (s Slot) HoldFor() time.Duration { return cmp.Or(s.TTL, 24*time.Hour) }

// MaxQueued caps the attempts that are closed and not yet submitted: enough to keep dispatch busy,
// and few enough that a newcomer waits little. Past it, batches stay open and keep absorbing.
func (s Slot) MaxQueued() int {
	queued := min(max(2*s.MaxSending(), 32), 4*MaxRefs)
	if rate := s.Provider.Info().Rate; rate > 0 {
		return min(queued, max(rate/2, 1))
	}
	return queued
}

// Check refuses a slot that cannot work. The error names the field.
func (s Slot) Check() error {
	if s.Provider == nil {
		return errors.New("provider is required")
	}
	return errors.Join(
		within("concurrency", s.MaxSending(), 1, maxConcurrency),
		within("ttl", s.HoldFor(), time.Second, maxTTL),
		within("pace.window", s.Window(), 0, maxPace),
		within("pace.min_gap", valueOr(s.Pace.MinGap, 0), 0, maxPace),
		within("pace.burst", valueOr(s.Pace.Burst, 1), 1, maxBurst),
		within("pace.refill", valueOr(s.Pace.Refill, 0), 0, maxPace),
	)
}

func within[T int | time.Duration](field string, value, least, most T) error {
	if value < least || value > most {
		return fmt.Errorf("%s must be from %v to %v, got %v", field, least, most, value)
	}
	return nil
}
