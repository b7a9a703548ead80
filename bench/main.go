// Command bench measures the real synchint binary beside its peers, on loopback. Run it in this folder:
//
//	go run . [-runs N] [-scale F] [-profile DIR] [-out FILE] [workload...]
//	go run . -list
//	go run . [-out FILE] [-chart FILE] report
//
// It needs Linux and PostgreSQL's server programs. A workload fails if a push is lost or repeated.
// A missed target is reported, and is not a failure.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/synchint/synchint/bench/results"
)

type workload struct {
	name, title string
	// runs is the default of -runs.
	runs    int
	measure func(*bench)
	// onDemand keeps a long workload out of the default set.
	onDemand bool
}

var workloads = []workload{
	{name: "fanout", title: "Fan-out: 10,000 transactions, 10 devices each", runs: 5, measure: fanOutBesidePeers},
	{name: "single", title: "One device per transaction", runs: 3, measure: singleDevice},
	{name: "slow", title: "A provider that answers in 50 ms, and in 250 ms", runs: 3, measure: slowProvider},
	{name: "uneven", title: "A provider whose answers differ", runs: 3, measure: unevenProvider},
	{name: "authority", title: "The fan-out with other authorities", runs: 3, measure: otherAuthorities},
	{name: "providers", title: "Each provider beside a bare loop on its library", runs: 1, measure: eachProvider},
	{name: "cost", title: "Cost of Notify to the product's transaction", runs: 3, measure: notifyCost},
	{name: "edge", title: "Commit to edge subscriber", runs: 3, measure: edgeLatency},
	{name: "push", title: "Commit to provider", runs: 3, measure: pushLatency},
	{name: "clients", title: "Commit to apply, with 1 and 5,000 connected clients", runs: 1, measure: connectedClients},
	{name: "footprint", title: "Size of the edge clients", runs: 1, measure: footprint},
	{name: "hot", title: "Hot topic: 5,000 recipients, 10 changes a second", runs: 1, measure: hotTopic},
	{name: "http", title: "HTTP routes", runs: 1, measure: httpRoutes},
	{name: "enroll", title: "Enrollment", runs: 1, measure: enrollmentRates},
	{name: "idle", title: "A minute's idleness", runs: 1, measure: idleness},
	{name: "outage", title: "A 60-second outage of one provider", runs: 1, measure: outage},
	{name: "million", title: "One Notify to 1,000,000 recipients, beside a small tenant", runs: 1, measure: million},
	{name: "aged", title: "The fan-out with 10x the devices and finished attempts stored", runs: 3, measure: agedFanOut},
	{name: "inuse", title: "The fan-out in a deployment that is in use", runs: 1, measure: inUse},
	{name: "startup", title: "Start-up", runs: 3, measure: startUp},
	{name: "import", title: "Importing 1,000,000 devices", runs: 1, measure: importFile, onDemand: true},
	{name: "limits", title: "The largest changes, under a cap on memory and time", runs: 1, measure: limits, onDemand: true},
	{name: "backlog", title: "10 million changes waiting in the outbox", runs: 1, measure: backlog, onDemand: true},
	{name: "soak", title: "Steady load with a short retention", runs: 1, measure: soak, onDemand: true},
	{name: "history", title: "Reading with 10 million attempts stored", runs: 1, measure: history, onDemand: true},
}

type options struct {
	runs                int
	scale               float64
	profile, out, chart string
	list                bool
}

func main() {
	var o options
	flag.IntVar(&o.runs, "runs", 0, "how often to repeat each measurement (default: the workload's own, see -list)")
	flag.Float64Var(&o.scale, "scale", 1, "multiply counts and durations by this, up to 10")
	flag.StringVar(&o.profile, "profile", "", "save CPU profiles of serve and PostgreSQL's top statements in this `folder`")
	flag.StringVar(&o.out, "out", "results.json", "the `file` that results are merged into, and that report reads")
	flag.StringVar(&o.chart, "chart", "", "with report, draw the fan-out in this SVG `file`")
	flag.BoolVar(&o.list, "list", false, "list the workloads")
	flag.Parse()

	err := attempt(func() {
		switch {
		case o.list:
			list()
		case flag.Arg(0) == "report":
			report(o)
		case flag.Arg(0) == childCommand:
			serveParent()
		default:
			measure(o, flag.Args())
		}
	})
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func list() {
	for _, w := range workloads {
		fmt.Printf("%-10s runs: %d  %s", w.name, w.runs, w.title)
		if w.onDemand {
			fmt.Print(" (only when named)")
		}
		fmt.Println()
	}
}

func choose(names []string) (chosen []workload) {
	if len(names) == 0 {
		return slices.DeleteFunc(slices.Clone(workloads), func(w workload) bool { return w.onDemand })
	}
	for _, name := range names {
		i := slices.IndexFunc(workloads, func(w workload) bool { return w.name == name })
		require(i >= 0, "there is no workload %q; -list shows them, and flags go before names", name)
		chosen = append(chosen, workloads[i])
	}
	return chosen
}

// measure goes on past a failed workload, so that one fault does not cost the other figures.
func measure(o options, names []string) {
	require(o.scale > 0 && o.scale <= 10, "-scale must be above 0 and at most 10, got %g", o.scale)
	require(o.runs >= 0 && o.runs <= 100, "-runs must be from 1 to 100, got %d", o.runs)
	chosen := choose(names)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	var (
		b        = &bench{options: o, ctx: ctx}
		done     []results.Result
		failures []error
	)
	b.scope(func() {
		b.setUp()
		for _, w := range chosen {
			check(context.Cause(b.ctx))
			if err := attempt(func() { b.run(w) }); err != nil {
				failures = append(failures, fmt.Errorf("%s FAILED: %w", w.name, err))
				fmt.Printf("%s\n\n", failures[len(failures)-1])
				continue
			}
			fmt.Println(b.Markdown())
			check(results.Merge(o.out, b.Result))
			done = append(done, b.Result)
		}
	})
	fmt.Print(results.Summary(done))
	check(errors.Join(failures...))
}

func report(o options) {
	all := must(results.Load(o.out))
	fmt.Print(results.Summary(all))
	for _, w := range workloads {
		if i := slices.IndexFunc(all, func(r results.Result) bool { return r.Name == w.name }); i >= 0 {
			figures := all[i]
			figures.Targets = nil // the summary has them
			fmt.Print("\n", figures.Markdown())
		}
	}
	if o.chart != "" {
		i := slices.IndexFunc(all, func(r results.Result) bool { return r.Name == "fanout" })
		require(i >= 0, "%s has no fan-out to draw; run `go run . fanout` first", o.out)
		check(os.WriteFile(o.chart, []byte(all[i].Chart(pushRate, ours)), 0o644))
	}
}
