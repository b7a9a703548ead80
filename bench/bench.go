package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"time"

	"github.com/synchint/synchint/bench/load"
	"github.com/synchint/synchint/bench/proc"
	"github.com/synchint/synchint/bench/results"
)

// bench is what workloads share. Only one runs at a time.
type bench struct {
	options
	// Result is the running workload's.
	results.Result
	workload workload

	// ctx ends with the innermost scope, or when a process that the scope started crashes.
	ctx      context.Context
	cancel   context.CancelCauseFunc
	cleanups []func()

	// dir holds the binary, credentials and configuration files.
	dir      string
	postgres postgres
	provider provider
	// serial makes names and revisions that are never repeated.
	serial atomic.Uint64
	// fanOutRate is our rate in the fan-out, once measured. Other workloads are judged against it.
	fanOutRate float64
}

func (b *bench) setUp() {
	b.dir = must(os.MkdirTemp("", "synchint-bench-"))
	b.onExit(func() { check(os.RemoveAll(b.dir)) })
	if b.profile != "" {
		check(os.MkdirAll(b.profile, 0o755))
	}
	b.progress("building synchint")
	check(proc.Command("go", "build", "-C", "..", "-o", b.path("synchint"), "./cmd/synchint").Run())
	check(os.WriteFile(b.path(keysetFile), b.synchint("keygen"), 0o600))
	b.startPostgres()
	b.startProvider()
	b.Command = strings.Join(append([]string{"go run ."}, os.Args[1:]...), " ")
	b.Machine = fmt.Sprintf("%s, PostgreSQL %s, %s, %s", must(proc.Hardware()),
		strings.Fields(query[string](b.postgres.admin, "SHOW server_version"))[0], runtime.Version(), time.Now().Format(time.DateOnly))
}

func (b *bench) run(w workload) {
	start := time.Now()
	b.workload = w
	b.Result = results.Result{Name: w.name, Title: w.title, Command: b.Command, Machine: b.Machine, Scale: b.scale}
	b.provider.take() // a workload that failed may have left some
	b.scope(func() { w.measure(b) })
	stray := b.provider.count()
	require(stray == 0, "%d pushes arrived that nobody expected", stray)
	b.progress("%s took %.0f s", w.name, time.Since(start).Seconds())
}

// scope runs work, then undoes whatever it started, in reverse order.
func (b *bench) scope(work func()) {
	ctx, cancel, cleanups := b.ctx, b.cancel, b.cleanups
	b.ctx, b.cancel = context.WithCancelCause(ctx)
	b.cleanups = nil
	defer func() {
		defer func() { b.cancel(nil); b.ctx, b.cancel, b.cleanups = ctx, cancel, cleanups }()
		for _, cleanup := range b.cleanups {
			defer cleanup()
		}
	}()
	work()
}

// start runs a process until the scope ends. If it ends sooner, so does the scope.
func (b *bench) start(cmd *exec.Cmd) *proc.Process {
	cancel := b.cancel
	process := must(proc.Start(cmd, func(err error) {
		b.progress("%v", err) // the call that fails may say only that it was cancelled
		cancel(err)
	}))
	b.onExit(process.Stop)
	return process
}

func (b *bench) onExit(cleanup func()) { b.cleanups = append(b.cleanups, cleanup) }

// repeat gives each run a scope of its own.
func (b *bench) repeat(run func()) {
	for range cmp.Or(b.runs, b.workload.runs) {
		b.scope(run)
	}
}

// count scales a count, keeping it a multiple of 10 so that it divides into transactions.
func (b *bench) count(full int) int { return max(int(float64(full)*b.scale)/10, 1) * 10 }

// duration scales a duration.
func (b *bench) duration(full time.Duration) time.Duration {
	return max(time.Duration(float64(full)*b.scale), time.Second)
}

// during is how many calls a rate makes in a scaled duration.
func (b *bench) during(full time.Duration, perSecond float64) int {
	return int(b.duration(full).Seconds() * perSecond)
}

func (b *bench) sleep(d time.Duration) { check(load.Sleep(b.ctx, d)) }

func (b *bench) path(name string) string { return filepath.Join(b.dir, name) }

func (b *bench) newName(prefix string) string { return fmt.Sprintf("%s_%d", prefix, b.serial.Add(1)) }

func (b *bench) progress(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "... "+format+"\n", args...)
}

// addLatencies records the usual percentiles of times in milliseconds, and returns the 99th.
func (b *bench) addLatencies(subject string, times []float64) float64 {
	b.Add(subject, "p50 ms", results.Percentile(times, 50))
	b.Add(subject, p99, results.Percentile(times, 99))
	b.Add(subject, worst, results.Percentile(times, 100))
	return results.Percentile(times, 99)
}

// Metrics that targets refer to.
const (
	pushRate   = "pushes/s"
	commitRate = "commits/s"
	peakMemory = "peak MB"
	p99        = "p99 ms"
	worst      = "max ms"
	overFanOut = "rate over the fan-out's"
)

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1e3 }

func microseconds(d time.Duration) float64 { return d.Seconds() * 1e6 }

func perSecond(count int, d time.Duration) float64 { return float64(count) / d.Seconds() }

func timed(work func()) time.Duration {
	start := time.Now()
	work()
	return time.Since(start)
}
