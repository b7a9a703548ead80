package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/devices"
	"github.com/synchint/synchint/internal/config"
	"github.com/synchint/synchint/internal/console"
	"github.com/synchint/synchint/internal/sandbox"
	"github.com/synchint/synchint/pipeline"
	"github.com/synchint/synchint/providers/fake"
)

const (
	users    = 100
	teamSize = 5
	// Every cycle, FCM is down for the last outage of it.
	cycle  = 3 * time.Minute
	outage = 20 * time.Second
)

var (
	tenants = []string{tenant, "globex"}
	slots   = []string{"ios", "android", "expo", "web"}
)

// Serve keeps a simulated product busy until ctx ends, and says where its console is.
func Serve(ctx context.Context, listen string, out, log io.Writer) error {
	setup := options(log)
	setup.Listen, setup.Pace = listen, config.Pace{MinGap: new(5 * time.Second), Refill: new(15 * time.Second)}
	return sandbox.Run(ctx, setup, func(ctx context.Context, box *sandbox.Sandbox) error {
		err := populate(ctx, box)
		if err == nil {
			fmt.Fprintf(out, "Console: http://%s%s\nAPI key: %s\n\nLook up tenant %s, recipient %s. A few responses are lost, a few tokens die, "+
				"and FCM goes down for %s in every %s.\nPress Ctrl-C to stop.\n", box.Addr, console.Path, box.APIKey, tenant, user(7), outage, cycle)
		}
		for start := time.Now(); err == nil; {
			tide := 1.5 + math.Sin(time.Since(start).Minutes())
			pipeline.Sleep(ctx, time.Duration(rand.ExpFloat64()*tide*float64(60*time.Millisecond)))
			err = act(ctx, box)
		}
		if ctx.Err() != nil {
			return nil
		}
		return err
	})
}

func user(n int) string { return fmt.Sprint("user-", n) }

func teamNote(n int) string { return fmt.Sprint("note-", n/teamSize) }

// deviceOf gives each user two devices, on different providers.
func deviceOf(tenant string, n, which int) (name devices.Name, slot string) {
	return devices.Name{Tenant: tenant, Recipient: user(n), Device: []string{"phone", "tablet"}[which]}, slots[(n+which)%len(slots)]
}

func populate(ctx context.Context, box *sandbox.Sandbox) error {
	start := time.Now()
	for slot, provider := range box.Fakes {
		provider.SetDefault(func(fake.Submission) fake.Reply {
			switch luck := rand.Float64(); {
			case slot == "android" && time.Since(start)%cycle > cycle-outage:
				return fake.Unavailable
			case luck < 0.004:
				return fake.LostResponse
			case luck < 0.007:
				return fake.DeadToken
			case luck < 0.02:
				return fake.Throttled
			default:
				return fake.Accept.After(rand.N(80 * time.Millisecond))
			}
		})
	}
	for _, tenant := range tenants {
		for n := range users {
			if err := errors.Join(join(ctx, box, tenant, n, 0), join(ctx, box, tenant, n, 1)); err != nil {
				return err
			}
		}
	}
	return nil
}

func join(ctx context.Context, box *sandbox.Sandbox, tenant string, n, which int) error {
	name, slot := deviceOf(tenant, n, which)
	_, enrollErr := box.Enroll(ctx, name, slot)
	_, err := box.Pool.Exec(ctx, addMember, tenant, teamNote(n), user(n))
	return errors.Join(enrollErr, err)
}

// act does what one user does next: mostly edit, sometimes leave right after, or come back.
func act(ctx context.Context, box *sandbox.Sandbox) error {
	tenant, n, which, luck := tenants[rand.N(len(tenants))], rand.N(users), rand.N(2), rand.Float64()
	if luck > 0.85 {
		return join(ctx, box, tenant, n, which)
	}
	name, _ := deviceOf(tenant, n, which)
	return pgx.BeginFunc(ctx, box.Pool, func(tx pgx.Tx) error {
		err := edit(ctx, tx, tenant, teamNote(n), synchint.Origin{Recipient: name.Recipient, Device: name.Device})
		if err == nil && luck < 0.02 {
			_, err = tx.Exec(ctx, removeMember, tenant, teamNote(n), user(n))
		}
		return err
	})
}
