package revsync

import (
	"context"
	"math"
	"math/rand/v2"
	"sync"
	"time"
)

// alarm is a timer that is set, cleared and rung under its owner's lock, so that a cleared alarm
// never rings.
type alarm struct{ timer *time.Timer }

func (a *alarm) set(lock sync.Locker, wait time.Duration, ring func()) {
	a.clear()
	var timer *time.Timer
	timer = time.AfterFunc(wait, func() {
		lock.Lock()
		defer lock.Unlock()
		if a.timer == timer {
			a.timer = nil
			ring()
		}
	})
	a.timer = timer
}

// setOnce leaves a running alarm alone, so that repeated calls cannot put it off for ever.
func (a *alarm) setOnce(lock sync.Locker, wait time.Duration, ring func()) {
	if !a.isSet() {
		a.set(lock, wait, ring)
	}
}

func (a *alarm) isSet() bool { return a.timer != nil }

func (a *alarm) clear() {
	if a.isSet() {
		a.timer.Stop()
		a.timer = nil
	}
}

// backoff returns the wait after the nth failure in a row.
func backoff(initial, limit time.Duration, multiplier float64, n int) time.Duration {
	if wait := float64(initial) * math.Pow(multiplier, float64(n-1)); wait < float64(limit) {
		return time.Duration(wait)
	}
	return limit
}

// spread shortens a wait by a random part of it, up to the given fraction.
func spread(wait time.Duration, fraction float64) time.Duration {
	return wait - time.Duration(float64(wait)*fraction*rand.Float64())
}

func sleep(ctx context.Context, wait time.Duration) error {
	select {
	case <-time.After(wait):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// outcome is a result that several callers wait for.
type outcome struct {
	done chan struct{}
	err  error
}

func newOutcome() *outcome { return &outcome{done: make(chan struct{})} }

func (o *outcome) settle(err error) {
	o.err = err
	close(o.done)
}

func (o *outcome) wait(ctx context.Context) error {
	select {
	case <-o.done:
		return o.err
	case <-ctx.Done():
		return ctx.Err()
	}
}
