package main

// This file stands in for a deployment, and is the only one that uses synchint's internals.

import (
	"context"
	_ "embed"
	"log/slog"
	"os"
	"time"

	"github.com/synchint/synchint/devices"
	"github.com/synchint/synchint/internal/config"
	"github.com/synchint/synchint/internal/sandbox"
)

//go:embed schema.sql
var schema string

// phones says which slot each sample user's phone is on.
var phones = []struct{ user, slot string }{{"ann", "ios"}, {"bob", "android"}, {"cat", "expo"}, {"dan", "ios"}}

// inSandbox gives use an app on a scratch PostgreSQL, the real `serve` and fake providers.
func inSandbox(ctx context.Context, use func(context.Context, *app) error) error {
	options := sandbox.Options{
		Schema: schema,
		// The budgets are off, since they would hold an iPhone's second push for a minute.
		Pace:   config.Pace{MinGap: new(time.Duration), Refill: new(time.Duration)},
		Logger: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})),
	}
	return sandbox.Run(ctx, options, func(ctx context.Context, box *sandbox.Sandbox) error {
		a := &app{pool: box.Pool, grant: synchintAPI{"http://" + box.Addr.String(), box.APIKey}.grant}
		for _, phone := range phones {
			for _, each := range []struct{ device, slot string }{{"phone", phone.slot}, {laptop, "web"}} {
				name, provider := devices.Name{Tenant: tenant, Recipient: phone.user, Device: each.device}, box.Fakes[each.slot]
				token, err := box.Enroll(ctx, name, each.slot)
				if err != nil {
					return err
				}
				a.gadgets = append(a.gadgets, gadget{name, provider.Slot.Provider, func() int { return provider.Count(token) }})
			}
		}
		return use(ctx, a)
	})
}
