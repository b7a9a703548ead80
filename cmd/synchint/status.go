package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/internal/config"
	"github.com/synchint/synchint/internal/store"
)

type statusCmd struct {
	Tenant []string `sep:"none" help:"Count only this tenant's work. May be repeated."`
	jsonFlag
}

func (c statusCmd) Run(ctx context.Context, env *environment) error {
	return env.withDatabase(ctx, func(file *config.File, pool *pgxpool.Pool) error {
		status, err := synchint.Status(ctx, pool, c.Tenant...)
		if err != nil {
			return err
		}
		for name := range file.Slots { // the database knows only of those that have tripped
			if !slices.ContainsFunc(status.Slots, func(h synchint.Health) bool { return h.Name == name }) {
				status.Slots = append(status.Slots, store.Healthy(name))
			}
		}
		slices.SortFunc(status.Slots, func(a, b synchint.Health) int { return strings.Compare(a.Name, b.Name) })
		if c.JSON {
			return printJSON(env.stdout, status)
		}
		return printStatus(env.stdout, status)
	})
}

func printStatus(w io.Writer, s synchint.PipelineStatus) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	printRow(table, "STEP", "WAITING", "OLDEST")
	for _, b := range s.Backlog {
		printRow(table, b.Step, countText(b.Count)+" "+b.Unit, ageText(b.OldestSeconds))
	}
	fmt.Fprintln(table)
	printRow(table, "BREAKER", "HEALTH", "REASON", "SINCE", "NEXT PROBE")
	printHealth := func(label string, h synchint.Health) {
		printRow(table, label, h.State, h.Reason, timeText(h.Since), timeText(h.ProbeAt))
	}
	for _, slot := range s.Slots {
		printHealth("slot "+slot.Name, slot)
	}
	printHealth(s.Authority.Name, s.Authority)
	fmt.Fprintln(table)
	printRow(table, "Oldest pending work", ageText(s.OldestPendingSeconds))
	printRow(table, "Quarantined attempts", countText(s.Quarantined))
	printRow(table, "Messages set aside", countText(s.SetAside))
	printRow(table, "Oldest snapshot", fmt.Sprintf("%d transactions old", s.OldestXminAge))
	return table.Flush()
}

func countText(c synchint.Count) string {
	if c.AtLeast {
		return "at least " + strconv.FormatInt(c.Count, 10)
	}
	return strconv.FormatInt(c.Count, 10)
}

func ageText(seconds float64) string {
	if seconds == 0 {
		return ""
	}
	return time.Duration(seconds * float64(time.Second)).Round(time.Millisecond).String()
}
