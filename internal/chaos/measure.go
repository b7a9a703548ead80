//go:build linux

package main

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"
)

// tally counts what a seed or a campaign did.
type tally struct {
	changes, rolledBack, pushes, attempts, quarantined, messages int
}

func (h *history) tally() tally {
	t, seen := tally{messages: len(h.messages)}, map[change]bool{}
	for _, d := range h.devices {
		t.pushes += len(d.pushes)
		t.attempts += len(d.attempts)
		t.quarantined += count(d.attempts, func(a attempt) bool { return a.state == "quarantined" })
		for _, c := range d.changes {
			seen[c] = true
		}
	}
	for c := range seen {
		if c.committed {
			t.changes++
		}
	}
	t.rolledBack = len(seen) - t.changes
	return t
}

func (t *tally) add(other tally) {
	*t = tally{t.changes + other.changes, t.rolledBack + other.rolledBack, t.pushes + other.pushes,
		t.attempts + other.attempts, t.quarantined + other.quarantined, t.messages + other.messages}
}

func (t tally) share() string {
	return fmt.Sprintf("%.2f%%", 100*float64(t.quarantined)/float64(max(t.attempts, 1)))
}

// recovery is how long a fault's effects lasted, as the providers saw it.
type recovery struct {
	// flowing is until every slot had pushed for a change that began afterwards.
	flowing time.Duration
	// caughtUp is until every earlier change had had its push, quarantined ones aside.
	caughtUp time.Duration
}

func (h *history) recoveryFrom(from time.Time) (r recovery) {
	first := map[string]time.Duration{}
	for _, d := range h.devices {
		// Only a device with no earlier change shows that a push is for a later one.
		fresh := len(d.changes) > 0 && d.changes[0].began.After(from)
		for _, c := range d.changes {
			at, woken := d.wokenAt(c)
			if !woken || !d.isOwed(c) {
				continue
			}
			if best, known := first[d.slot]; fresh && (!known || at.Sub(from) < best) {
				first[d.slot] = at.Sub(from)
			} else if c.began.Before(from) {
				r.caughtUp = max(r.caughtUp, at.Sub(from))
			}
		}
	}
	for _, took := range first {
		r.flowing = max(r.flowing, took)
	}
	return r
}

func (r result) String() string {
	line := fmt.Sprintf("seed %-4d %-9s %5.1fs  changes %-5d pushes %-5d quarantined %-4d violations %-3d %s",
		r.plan.seed, r.plan.topology, r.took.Seconds(), r.changes, r.pushes, r.quarantined, len(r.violations), r.plan.faultNames())
	if r.recovery != nil {
		line += fmt.Sprintf(" (flowing %.1fs, caught up %.1fs)", r.recovery.flowing.Seconds(), r.recovery.caughtUp.Seconds())
	}
	shown := map[rule]int{}
	for _, v := range r.violations {
		if shown[v.rule]++; shown[v.rule] <= 3 {
			line += fmt.Sprintf("\n    %s: %s", v.rule, v.detail)
		}
	}
	return line
}

// summarize prints the totals, and for each kind of fault the seeds in which it ran alone.
func summarize(out io.Writer, results []result) (violations int) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nfault\tinjected\talone\tflowing: median, worst\tcaught up: median, worst\tquarantined when alone")
	for _, k := range kinds {
		var (
			injected          int
			alone             tally
			flowing, caughtUp []time.Duration
		)
		for _, r := range results {
			if !slices.ContainsFunc(r.plan.faults, func(f fault) bool { return f.name == k.name }) {
				continue
			}
			if injected++; r.recovery != nil {
				flowing, caughtUp = append(flowing, r.recovery.flowing), append(caughtUp, r.recovery.caughtUp)
				alone.add(r.tally)
			}
		}
		if len(flowing) > 0 {
			fmt.Fprintf(table, "%s\t%d\t%d\t%s\t%s\t%s\n", k.name, injected, len(flowing), spread(flowing), spread(caughtUp), alone.share())
		} else if injected > 0 {
			fmt.Fprintf(table, "%s\t%d\t0\t-\t-\t-\n", k.name, injected)
		}
	}
	table.Flush()
	var total tally
	for _, r := range results {
		total.add(r.tally)
		violations += len(r.violations)
	}
	fmt.Fprintf(out, "\n%d seeds, %d changes committed and %d rolled back, %d pushes, %d broker messages read\n", len(results),
		total.changes, total.rolledBack, total.pushes, total.messages)
	fmt.Fprintf(out, "%d of %d attempts quarantined (%s), %d violations\n", total.quarantined, total.attempts, total.share(), violations)
	return violations
}

func spread(times []time.Duration) string {
	slices.Sort(times)
	return fmt.Sprintf("%.1fs, %.1fs", times[len(times)/2].Seconds(), times[len(times)-1].Seconds())
}
