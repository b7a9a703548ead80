// Package doctor checks a configuration against everything that it names, and says how to fix
// what is wrong. It changes nothing, unless asked to send one push.
package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/synchint/synchint/devices"
	"github.com/synchint/synchint/internal/config"
	"github.com/synchint/synchint/pipeline"
)

// Status is how a check came out.
type Status string

// A check is skipped when one that it depends on has failed.
const (
	OK   Status = "ok"
	Warn Status = "warn"
	Fail Status = "FAIL"
	Skip Status = "skip"
)

// Finding is the result of one check.
type Finding struct {
	Check  string `json:"check"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

const checkTimeout = 15 * time.Second

// exam holds what earlier checks have shown to work.
type exam struct {
	file     *config.File
	pool     *pgxpool.Pool
	migrated bool
	keyset   *devices.Keyset
	slots    map[string]pipeline.Slot
}

// Examine runs every check, and then pushes to target if it is not nil.
func Examine(ctx context.Context, file *config.File, target *devices.Name) (findings []Finding) {
	e := &exam{file: file, slots: map[string]pipeline.Slot{}}
	defer config.CloseSlots(e.slots)
	run := func(name string, check func(context.Context) Finding) {
		ctx, cancel := context.WithTimeout(ctx, checkTimeout)
		defer cancel()
		finding := check(ctx)
		finding.Check = name
		findings = append(findings, finding)
	}
	run("database", e.database)
	if e.pool != nil {
		defer e.pool.Close()
	}
	run("migrations", e.migrations)
	run("nats", e.nats)
	run("keyset", e.keys)
	run("authority", e.authority)
	run("delivery", e.delivery)
	for _, name := range slices.Sorted(maps.Keys(file.Slots)) {
		run("slot "+name, func(ctx context.Context) Finding { return e.slot(ctx, name) })
	}
	run("start-up", func(ctx context.Context) Finding {
		if slices.ContainsFunc(findings, func(f Finding) bool { return f.Status == Fail }) {
			return skipped("the checks above")
		}
		return e.startUp(ctx)
	})
	run("devices", e.orphans)
	if target != nil {
		run("send", func(ctx context.Context) Finding { return e.send(ctx, *target) })
	}
	return findings
}

func ok(format string, args ...any) Finding {
	return Finding{Status: OK, Detail: fmt.Sprintf(format, args...)}
}

// failed leaves fix empty for an error that already says what to do.
func failed(err error, fix string) Finding {
	return Finding{Status: Fail, Detail: err.Error(), Fix: fix}
}

func warned(detail, fix string) Finding { return Finding{Status: Warn, Detail: detail, Fix: fix} }

func skipped(needs string) Finding { return Finding{Status: Skip, Detail: "needs " + needs} }
