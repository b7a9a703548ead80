//go:build linux

// Chaos is the fault harness. It runs real synchint processes on a JetStream cluster and PostgreSQL,
// breaks them as a seed directs, and checks what the providers received against what the product
// did. docs/fault-testing.md describes the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Stdout)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer) error {
	var (
		seeds   = flag.Int("seeds", 45, "how many seeds to run; 45 meet each fault on each topology")
		from    = flag.Int("from", 0, "the first seed")
		changes = flag.Int("changes", 5000, "the least changes that each seed commits")
		lanes   = flag.Int("lanes", 1, "how many deployments of each topology run at once")
		short   = flag.Bool("short", false, "run a few fixed seeds, for CI")
		keep    = flag.Bool("keep", false, "keep the logs of seeds that pass too")
		plant   = flag.Bool("plant", false, "show that the checker catches each planted bug, or the one named by the argument")
	)
	if flag.Parse(); *seeds < 1 || *from < 0 || *changes < 500 || *lanes < 1 {
		return errors.New("-seeds and -lanes must be at least 1, -from at least 0 and -changes at least 500")
	}
	dir, err := os.MkdirTemp("", "synchint-chaos-bin-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	b, err := newBuild(ctx, dir)
	if err != nil {
		return err
	}
	if *plant {
		return runPlants(ctx, out, b, flag.Arg(0))
	}

	c := campaign{build: b, changes: *changes, keep: *keep, out: out}
	for seed := range *seeds {
		c.seeds = append(c.seeds, *from+seed)
	}
	if *short {
		c.changes, c.seeds = 1500, []int{
			seedOf(replicated, "rolling-restart", 0), seedOf(replicated, "replica-kill", 1),
			seedOf(split, "nats-wipe", 0), seedOf(split, "provider-faults", 0),
			seedOf(pooled, "commit-cut", 0), seedOf(pooled, "postgres-crash", 1),
		}
	}
	return c.run(ctx, *lanes)
}

// campaign shares seeds among lanes.
type campaign struct {
	build   build
	seeds   []int
	changes int
	keep    bool
	out     io.Writer

	mu      sync.Mutex
	results []result
	err     error
}

func (c *campaign) run(ctx context.Context, lanesEach int) error {
	began := time.Now()
	var lanes sync.WaitGroup
	for _, t := range topologies {
		queue := make(chan int, len(c.seeds))
		for _, seed := range c.seeds {
			if topologyOf(seed) == t {
				queue <- seed
			}
		}
		close(queue)
		for range lanesEach {
			lanes.Go(func() { c.runLane(ctx, t, queue) })
		}
	}
	lanes.Wait()
	if violations := summarize(c.out, c.results); violations > 0 {
		c.err = errors.Join(c.err, errors.New("promises were broken; replay a seed with -seeds 1 -from SEED"))
	}
	fmt.Fprintln(c.out, "took", time.Since(began).Round(time.Second))
	return errors.Join(c.err, ctx.Err())
}

// runLane starts afresh after a seed that fails, so that the next is judged on its own.
func (c *campaign) runLane(ctx context.Context, t topology, queue <-chan int) {
	var l *lane
	for seed := range queue {
		if ctx.Err() != nil {
			break
		}
		var (
			r   result
			err error
		)
		if l == nil {
			l, err = startLane(ctx, c.build, t)
		}
		if err == nil {
			r, err = l.runSeed(ctx, newPlan(seed, c.changes))
		}
		c.mu.Lock()
		if err == nil {
			c.results = append(c.results, r)
			fmt.Fprintln(c.out, r)
		} else if ctx.Err() == nil {
			c.err = errors.Join(c.err, fmt.Errorf("seed %d did not finish", seed))
			fmt.Fprintf(c.out, "seed %-4d %-9s did not finish: %v\n", seed, t, err)
		}
		failed := ctx.Err() == nil && (err != nil || len(r.violations) > 0)
		c.mu.Unlock()
		if failed {
			c.close(l, true)
			l = nil
		}
	}
	if l != nil {
		c.close(l, c.keep)
	}
}

func (c *campaign) close(l *lane, keepFiles bool) {
	err := l.close(keepFiles)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err = errors.Join(c.err, err); keepFiles {
		fmt.Fprintln(c.out, "    logs are in", l.dir)
	}
}
