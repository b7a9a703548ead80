package doctor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/authority"
	"github.com/synchint/synchint/devices"
	"github.com/synchint/synchint/internal/server"
	"github.com/synchint/synchint/internal/store"
	"github.com/synchint/synchint/pipeline"
)

func (e *exam) database(ctx context.Context) Finding {
	pool, err := e.file.OpenPool(ctx)
	if err != nil {
		return failed(err, "")
	}
	postgres, err := store.New(pool).Server(ctx)
	if err != nil {
		pool.Close()
		return failed(err, "check database_url, and that PostgreSQL is running and admits this host and user")
	}
	e.pool = pool
	switch {
	case postgres.Major < 15:
		return failed(fmt.Errorf("this is PostgreSQL %d", postgres.Major), "use PostgreSQL 15 or later")
	case postgres.ReadOnly:
		return failed(errors.New("the database is read-only"), "point database_url at the primary")
	case !postgres.Fsync:
		return warned("fsync is off, so a power loss can undo a submission and a push may go twice", "set fsync = on")
	}
	return ok("PostgreSQL %d", postgres.Major)
}

func (e *exam) migrations(ctx context.Context) Finding {
	if e.pool == nil {
		return skipped("the database")
	}
	if err := synchint.CheckSchema(ctx, e.pool); err != nil {
		return failed(err, "run `synchint migrate` as the role that `serve` uses")
	}
	e.migrated = true
	return ok("the schema is up to date")
}

func (e *exam) nats(ctx context.Context) Finding {
	if err := e.file.CheckNATS(); err != nil {
		return failed(err, "")
	}
	if folder := string(e.file.NATS.DataDir); folder != "" {
		if err := canCreateIn(folder); err != nil {
			return failed(err, "set nats.data_dir to a folder that this user can write")
		}
		return ok("embedded, and its folder %s is writable", folder)
	}
	conn, err := e.file.ConnectNATS()
	if err != nil {
		return failed(err, "check nats.url and its credentials, and that the server is running")
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err == nil {
		_, err = js.AccountInfo(ctx)
	}
	if err != nil {
		return failed(err, "enable JetStream on the server (-js) and for this user's account")
	}
	if conn.MaxPayload() < 1<<20 {
		return failed(fmt.Errorf("the server's max_payload is %d bytes", conn.MaxPayload()), "set max_payload to 1MB or more")
	}
	return ok("NATS %s with JetStream", conn.ConnectedServerVersion())
}

// canCreateIn tries the folder, or the nearest one above it that exists.
func canCreateIn(folder string) error {
	probe, err := os.MkdirTemp(folder, "doctor")
	if parent := filepath.Dir(folder); errors.Is(err, os.ErrNotExist) && parent != folder {
		return canCreateIn(parent)
	}
	if err != nil {
		return err
	}
	return os.Remove(probe)
}

func (e *exam) keys(ctx context.Context) Finding {
	keyset, err := e.file.ReadKeyset()
	if err != nil {
		return failed(err, "for a new deployment run `synchint keygen`; otherwise restore the file, since stored tokens need it")
	}
	e.keyset = keyset
	if e.migrated {
		if err := devices.NewRegistry(e.pool, keyset, nil).CheckKeyset(ctx, keyset); err != nil {
			return failed(err, "restore the keyset that holds that key; the tokens are intact")
		}
	}
	if info, err := os.Stat(string(e.file.KeysetFile)); err == nil && info.Mode().Perm()&0o004 != 0 {
		return warned("every user of this host can read the keyset", "chmod 600 "+string(e.file.KeysetFile))
	}
	return ok("primary key %s, of %d", keyset.Primary(), len(keyset.IDs()))
}

func (e *exam) authority(ctx context.Context) Finding {
	if e.file.Authority.SQL != "" && e.pool == nil {
		return skipped("the database")
	}
	auth, err := e.file.BuildAuthority(e.pool)
	if err != nil {
		return failed(err, "")
	}
	if e.file.Authority.AllowAll {
		return warned("allow_all may wake someone who has lost access", "write an authority function or endpoint")
	}
	if _, err := auth.Check(ctx, nil); err != nil {
		return failed(err, "the function takes (tenant text, recipient text, device text, topic text) and returns boolean; "+
			`an endpoint must accept our token and answer an empty list with {"allowed": []}`)
	}
	const stranger = "synchint-doctor"
	verdicts, err := auth.Check(ctx, []authority.Question{{Tenant: stranger, Recipient: stranger, Device: stranger, Topic: stranger}})
	switch {
	case err != nil:
		return warned("it fails on an id that it does not know: "+err.Error(), "compare ids as text, so that such attempts are denied and not deferred")
	case len(verdicts) != 1:
		return failed(fmt.Errorf("it gave %d answers to one question", len(verdicts)), "answer every question, in order")
	case verdicts[0] == authority.Unavailable:
		return warned("it answers null for a stranger, which defers and does not deny", "answer false; in SQL, write SELECT EXISTS (...)")
	case verdicts[0] == authority.Allowed:
		return warned("it allows a stranger", "check that it looks at the tenant, the recipient and the topic")
	}
	return ok("it answers, and denies a stranger")
}

func (e *exam) delivery(context.Context) Finding {
	delivery := pipeline.Delivery(e.file.Delivery).WithDefaults()
	if err := delivery.Check(); err != nil {
		return failed(err, "")
	}
	return ok("%d tries within %s", delivery.MaxTries, delivery.Freshness)
}

func (e *exam) slot(ctx context.Context, name string) Finding {
	slot, err := e.file.BuildSlot(name)
	if err != nil {
		return failed(err, "correct the slot's keys; docs/providers.md says where each credential comes from")
	}
	e.slots[name] = slot
	if err := slot.Provider.Ready(ctx); err != nil {
		return failed(err, "check that the credentials are current, the clock is right and the provider can be reached")
	}
	return ok("%s credentials load; only --send shows that the provider takes them", slot.Provider.Info().Name)
}

func (e *exam) startUp(ctx context.Context) Finding {
	if err := server.Rehearse(ctx, *e.file); err != nil {
		return failed(err, "")
	}
	return ok("serve accepts the whole file")
}

func (e *exam) orphans(ctx context.Context) Finding {
	if !e.migrated {
		return skipped("the migrations")
	}
	counts, err := store.New(e.pool).CountDevices(ctx)
	if err != nil {
		return failed(err, "")
	}
	total := 0
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		if _, configured := e.file.Slots[name]; !configured {
			return warned(fmt.Sprintf("%d devices are enrolled in slot %q, which is not configured, so their batches wait", counts[name], name),
				"configure that slot again, or enroll the devices in another")
		}
		total += counts[name]
	}
	return ok("%d enrolled", total)
}
