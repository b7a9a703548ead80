package revsync

import (
	"cmp"
	"errors"
	"sync"
	"time"
)

// patience is how many debounce or throttle periods a trigger may wait by default.
const patience = 10

// Throttling limits how often triggers fire. The zero value passes each straight through.
type Throttling struct {
	// Debounce fires after this long without a trigger. With Throttle, it feeds the throttle.
	Debounce time.Duration
	// MaxWait ends a debounce that steady triggers keep restarting. Default ten times Debounce.
	MaxWait time.Duration
	// Throttle allows one firing in this long.
	Throttle time.Duration
	// NoLeading makes the first trigger wait a whole window.
	NoLeading bool
	// NoTrailing drops triggers that come during a window. A handle still catches up with them
	// after ten windows. With NoLeading too, nothing ever fires.
	NoTrailing bool
}

func (t Throttling) validate() error {
	return errors.Join(
		notNegative("Throttling.Debounce", t.Debounce),
		notNegative("Throttling.MaxWait", t.MaxWait),
		notNegative("Throttling.Throttle", t.Throttle),
	)
}

// throttle runs wholly under its owner's lock, fire included.
type throttle struct {
	Throttling
	lock sync.Locker
	fire func()

	quiet, deadline, window alarm
	trailing                bool // a firing is owed at the window's end
}

func (t *throttle) trigger() {
	if t.Debounce == 0 {
		t.pass()
		return
	}
	t.quiet.set(t.lock, t.Debounce, t.pass)
	t.deadline.setOnce(t.lock, cmp.Or(t.MaxWait, patience*t.Debounce), t.pass)
}

func (t *throttle) pass() {
	t.quiet.clear()
	t.deadline.clear()
	switch {
	case t.Throttle == 0:
		t.fire()
	case !t.window.isSet() && !t.NoLeading:
		t.fireAndOpen()
	case !t.NoTrailing:
		t.trailing = true
		t.window.setOnce(t.lock, t.Throttle, t.closeWindow)
	}
}

func (t *throttle) fireAndOpen() {
	t.trailing = false
	t.window.set(t.lock, t.Throttle, t.closeWindow)
	t.fire()
}

func (t *throttle) closeWindow() {
	if t.trailing {
		t.fireAndOpen()
	}
}

func (t *throttle) clear() {
	t.quiet.clear()
	t.deadline.clear()
	t.window.clear()
	t.trailing = false
}

// Limiter is a handle's throttling on its own. It is safe from any goroutine.
type Limiter struct {
	mu       sync.Mutex
	throttle throttle
	disposed bool
}

// NewLimiter returns a limiter that runs fire on a new goroutine each time.
func NewLimiter(fire func(), options Throttling) (*Limiter, error) {
	if err := errors.Join(check(fire != nil, "fire is required"), options.validate()); err != nil {
		return nil, err
	}
	l := &Limiter{}
	l.throttle = throttle{Throttling: options, lock: &l.mu, fire: func() { go fire() }}
	return l, nil
}

// Trigger asks for a firing.
func (l *Limiter) Trigger() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.disposed {
		l.throttle.trigger()
	}
}

// HasPending reports whether a trigger is waiting.
func (l *Limiter) HasPending() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.throttle.trailing || l.throttle.quiet.isSet()
}

// Dispose drops waiting and later triggers.
func (l *Limiter) Dispose() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.disposed = true
	l.throttle.clear()
}
