// Package synchinttest runs the real pipeline inside a product's tests, so that they can assert
// "this request woke these devices" with no provider account and no NATS to set up.
package synchinttest

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/authority"
	"github.com/synchint/synchint/devices"
	"github.com/synchint/synchint/internal/store"
	"github.com/synchint/synchint/nats"
	"github.com/synchint/synchint/nats/embedded"
	"github.com/synchint/synchint/pipeline"
	"github.com/synchint/synchint/providers"
)

// DefaultSlot is the slot that Enroll uses.
const DefaultSlot = "test"

const settleTimeout = 30 * time.Second

// Options configure a Harness.
type Options struct {
	// Pool is the test's database, which no other running test may share. Required. Start migrates it.
	Pool *pgxpool.Pool
	// Authority should be the product's own, so that tests cover it. Required.
	Authority authority.Authority
	// Slots names more slots, for a product whose own code enrolls devices. They take any token.
	Slots []string
	// Keyset is needed only if the product's code seals tokens with a Registry of its own.
	Keyset *devices.Keyset
	// CustomStages run beside the built-in ones.
	CustomStages []pipeline.Stage
}

// Harness is a running pipeline with no pacing, whose provider accepts and records every push.
type Harness struct {
	// Service is for the product's code that needs one.
	Service *synchint.Service

	t        testing.TB
	store    *store.Store
	recorder *recorder
}

// Start runs a pipeline until the test ends.
func Start(t testing.TB, options Options) *Harness {
	t.Helper()
	h := &Harness{t: t, store: store.New(options.Pool), recorder: &recorder{}}
	logger := slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	server, err := embedded.Start(embedded.Options{Logger: logger})
	h.must(err)
	t.Cleanup(server.Stop)
	conn, err := server.Connect(nats.Options()...)
	h.must(err)
	t.Cleanup(conn.Close)

	keyset, err := devices.GenerateKeyset()
	h.must(err)
	slots, none := map[string]synchint.Slot{}, new(time.Duration)
	for _, name := range append([]string{DefaultSlot}, options.Slots...) {
		slots[name] = synchint.Slot{Provider: h.recorder, Pace: synchint.Pace{Window: none, MinGap: none, Refill: none}}
	}
	h.Service, err = synchint.New(synchint.Config{Pool: options.Pool, NATS: conn, Keyset: cmp.Or(options.Keyset, keyset),
		Authority: options.Authority, Slots: slots, CustomStages: options.CustomStages, Logger: logger})
	h.must(err)
	h.must(synchint.Migrate(t.Context(), options.Pool))

	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		if err := h.Service.Run(t.Context()); err != nil {
			t.Errorf("synchinttest: %v", err)
		}
	}()
	t.Cleanup(func() { <-stopped })
	h.await("the pipeline did not start", func(ctx context.Context) bool { return h.Service.Ready(ctx) == nil })
	return h
}

// Enroll gives a recipient devices, and returns their names in order.
func (h *Harness) Enroll(tenant, recipient string, deviceIDs ...string) (names []devices.Name) {
	h.t.Helper()
	for _, id := range deviceIDs {
		name := devices.Name{Tenant: tenant, Recipient: recipient, Device: id}
		h.must(h.Service.Devices().Enroll(h.t.Context(), devices.Enrollment{Name: name, Slot: DefaultSlot,
			Token: providers.NewToken(rand.Text()), Platform: providers.IOS}))
		names = append(names, name)
	}
	return names
}

// Woken waits until every committed change has reached its end, and returns the devices pushed to
// since the last call, sorted and once each.
func (h *Harness) Woken() []devices.Name {
	h.t.Helper()
	h.await("work is still pending; does the authority answer every question with true or false?", func(ctx context.Context) bool {
		settled, err := h.store.Settled(ctx)
		h.must(err)
		return settled
	})
	woken, err := h.store.DevicesOf(h.t.Context(), h.recorder.drain())
	h.must(err)
	return sorted(woken)
}

// RequireWoken stops the test unless Woken is exactly these devices, in any order.
func (h *Harness) RequireWoken(want ...devices.Name) {
	h.t.Helper()
	if got := h.Woken(); !slices.Equal(got, sorted(want)) {
		h.t.Fatalf("synchinttest: woke %q, want %q", got, sorted(want))
	}
}

func sorted(names []devices.Name) []devices.Name {
	return slices.Compact(slices.SortedFunc(slices.Values(names), func(a, b devices.Name) int {
		return cmp.Or(cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.Recipient, b.Recipient), cmp.Compare(a.Device, b.Device))
	}))
}

func (h *Harness) await(problem string, holds func(context.Context) bool) {
	h.t.Helper()
	for deadline := time.Now().Add(settleTimeout); !holds(h.t.Context()); time.Sleep(5 * time.Millisecond) {
		if h.t.Failed() && h.Service.Ready(h.t.Context()) != nil || time.Now().After(deadline) {
			h.t.Fatalf("synchinttest: %s", problem)
		}
	}
}

func (h *Harness) must(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatalf("synchinttest: %v", err)
	}
}
