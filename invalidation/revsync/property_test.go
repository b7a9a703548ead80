package revsync

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// chaos is a slow, failing, lagging source and transport that checks each callback as it happens.
// A seed replays the plan, though not the scheduler's choices.
type chaos struct {
	t *testing.T

	mu            sync.Mutex
	random        *rand.Rand
	calm          bool
	source        uint64
	listeners     map[Listener]bool
	inRefresh     bool
	copy          uint64
	appliesLeft   int // -1 until Stop has returned
	callbacksOver bool
}

func (c *chaos) locked(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
}

func (c *chaos) roll(n int) (value int) {
	c.locked(func() { value = c.random.IntN(n) })
	return value
}

func (c *chaos) faulty() (faulty bool) {
	c.locked(func() { faulty = !c.calm && c.random.IntN(4) == 0 })
	return faulty
}

func (c *chaos) dawdle() { time.Sleep(time.Duration(c.roll(3)*c.roll(40)) * time.Millisecond) }

// misbehave is the body of every callback.
func (c *chaos) misbehave() error {
	c.dawdle()
	c.locked(func() { assert.False(c.t, c.callbacksOver, "a callback ran after Done") })
	if !c.faulty() {
		return nil
	}
	switch c.roll(3) {
	case 0:
		panic(errInjected)
	case 1:
		return RetryAfter(errInjected, 300*time.Millisecond)
	}
	return errInjected
}

func (c *chaos) alone() (leave func()) {
	c.locked(func() {
		assert.False(c.t, c.inRefresh, "fetches or applies overlap")
		c.inRefresh = true
	})
	return func() { c.locked(func() { c.inRefresh = false }) }
}

func (c *chaos) Subscribe(_ context.Context, _ string, listener Listener) (func(), error) {
	if err := c.misbehave(); err != nil {
		return nil, err
	}
	c.locked(func() { c.listeners[listener] = true })
	return func() {
		c.locked(func() {
			assert.True(c.t, c.listeners[listener], "unsubscribed twice")
			delete(c.listeners, listener)
		})
	}, nil
}

func (c *chaos) fetch(_ context.Context, request Request) (Snapshot[uint64], error) {
	defer c.alone()()
	defer c.locked(func() {
		if c.appliesLeft > 0 {
			c.appliesLeft = 0 // this snapshot arrives after Stop
		}
	})
	var revision uint64
	c.locked(func() { revision = c.source })
	// Only lag behind an announcement can be noticed, so only that is injected.
	if c.faulty() && request.MinRevision > 0 {
		revision = uint64(c.roll(int(request.MinRevision)))
	}
	if c.faulty() {
		return Snapshot[uint64]{Revision: "01"}, nil
	}
	return Snapshot[uint64]{FormatRevision(revision), revision}, c.misbehave()
}

func (c *chaos) apply(_ context.Context, revision, data uint64) error {
	defer c.alone()()
	c.locked(func() {
		assert.NotZero(c.t, c.appliesLeft, "an apply was admitted after Stop")
		c.appliesLeft--
		assert.True(c.t, revision > c.copy || revision == 0 && c.copy == 0, "went from %d to %d", c.copy, revision)
	})
	err := c.misbehave()
	if err == nil {
		c.locked(func() { c.copy = data })
	}
	return err
}

func (c *chaos) broadcast(tell func(Listener)) {
	var listeners []Listener
	c.locked(func() {
		for listener := range c.listeners {
			listeners = append(listeners, listener)
		}
	})
	for _, listener := range listeners {
		tell(listener)
	}
}

func (c *chaos) announce(revision uint64) {
	c.broadcast(func(l Listener) { l.Event(fmt.Appendf(nil, `{"topic":"notes","revision":"%d"}`, revision)) })
}

func (c *chaos) change() (revision uint64) {
	c.locked(func() { c.source++; revision = c.source })
	return revision
}

func TestRandomInterleavings(t *testing.T) {
	throttlings := []Throttling{
		{}, {}, {Debounce: 50 * time.Millisecond}, {Throttle: 80 * time.Millisecond},
		{Throttle: 80 * time.Millisecond, NoTrailing: true},
		{Debounce: 30 * time.Millisecond, Throttle: 80 * time.Millisecond, NoLeading: true},
	}
	for seed := range uint64(500) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := &chaos{t: t, random: rand.New(rand.NewPCG(seed, 0)), source: 1, listeners: map[Listener]bool{}, appliesLeft: -1}
				h, err := New(Options[uint64]{
					Topic: "notes", Subscriber: c, Provider: c.fetch, Applier: c.apply,
					Confirm:    func(context.Context, string, uint64) error { return c.misbehave() },
					Throttling: throttlings[c.roll(len(throttlings))],
					Jitter:     time.Duration(c.roll(2)) * 100 * time.Millisecond,
					// Giving up is a scenario of its own. Here the lag must end first.
					MaxLagRetries: 1000,
				})
				require.NoError(t, err)
				c.run(h, seed%2 == 0)
			})
		})
	}
}

func (c *chaos) run(h *Handle[uint64], stopMidway bool) {
	var callers sync.WaitGroup
	stop := func() {
		h.Stop()
		c.locked(func() {
			if c.appliesLeft < 0 {
				c.appliesLeft = 1 // one admitted before Stop may yet begin
			}
		})
	}
	impatient := func(method func(context.Context) error) {
		ctx, cancel := context.WithTimeout(c.t.Context(), time.Duration(c.roll(400))*time.Millisecond)
		defer cancel()
		_ = method(ctx) // any outcome is allowed while faults last
	}
	actions := []func(){
		func() { impatient(h.Start) },
		func() { impatient(h.Start) },
		func() { impatient(h.Refresh) },
		func() { c.announce(c.change()) },
		func() { revision := c.change(); c.dawdle(); c.announce(revision); c.announce(revision - 1) },
		func() { c.change(); c.broadcast(Listener.Resync) },
		func() { c.broadcast(func(l Listener) { l.Event([]byte("{")) }) },
	}
	stopAt := c.roll(60)
	for step := range 60 {
		callers.Go(actions[c.roll(len(actions))])
		if stopMidway && step == stopAt {
			callers.Go(stop)
		}
		c.dawdle()
	}
	callers.Wait()

	if !stopMidway {
		c.locked(func() { c.calm = true })
		assert.NoError(c.t, h.Start(c.t.Context()))
		time.Sleep(time.Minute)
		c.locked(func() {
			assert.Equal(c.t, c.source, c.copy, "the copy did not converge")
			assert.Equal(c.t, c.source, h.LocalRevision())
			assert.Len(c.t, c.listeners, 1)
		})
		assert.False(c.t, h.Status().Dirty)
	}
	stop()
	final := h.LocalRevision()
	requireCleanStop(c.t, h)
	c.locked(func() { c.callbacksOver = true })
	time.Sleep(time.Hour)
	assert.Empty(c.t, c.listeners)
	assert.Equal(c.t, final, h.LocalRevision())
}
