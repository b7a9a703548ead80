package main

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/internal/config"
)

type explainCmd struct {
	Tenant    string `arg:"" help:"The recipient's tenant."`
	Recipient string `arg:"" help:"The recipient whose devices to explain."`
	jsonFlag
}

func (c explainCmd) Run(ctx context.Context, env *environment) error {
	return env.withDatabase(ctx, func(_ *config.File, pool *pgxpool.Pool) error {
		explanation, err := synchint.Explain(ctx, pool, c.Tenant, c.Recipient)
		if err != nil {
			return err
		}
		if c.JSON {
			return printJSON(env.stdout, explanation)
		}
		return printExplanation(env.stdout, explanation)
	})
}

func printExplanation(w io.Writer, e synchint.Explanation) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if e.Answer != "" {
		fmt.Fprintln(table, e.Answer)
	}
	if len(e.Devices) > 0 {
		printRow(table, "DEVICE", "SLOT", "STATE", "LAST SYNC", "ANSWER")
	}
	for _, d := range e.Devices {
		printRow(table, d.Device, d.Slot, d.State, timeText(d.LastSyncedAt), d.Answer)
	}
	for _, d := range e.Devices {
		if b := d.Batch; b != nil {
			fmt.Fprintf(table, "\nOpen batch of %s, due %s (%s): %s\n", printable(d.Device), timeText(b.DueAt), b.DueReason, topicsText(b.Topics))
		}
		if len(d.Attempts) > 0 {
			fmt.Fprintf(table, "\nRecent attempts of %s:\n", printable(d.Device))
			printRow(table, "  ID", "CLOSED", "STATE", "REASON", "TRIES", "TOPICS")
		}
		for _, a := range d.Attempts {
			printRow(table, "  "+a.ID.String(), timeText(a.ClosedAt), a.State, a.Reason, strconv.Itoa(a.Tries), topicsText(a.Topics))
		}
	}
	return table.Flush()
}

func topicsText(topics []string) string {
	const shown = 3
	text := printable(strings.Join(topics[:min(shown, len(topics))], ", "))
	if len(topics) > shown {
		text += " and more"
	}
	return text
}

func timeText(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Format(time.RFC3339)
}
