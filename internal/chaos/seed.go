//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/synchint/synchint/pipeline"
)

// result is what became of one seed.
type result struct {
	plan plan
	took time.Duration
	tally
	// recovery is set if one fault ran alone.
	recovery   *recovery
	violations []violation
}

// runSeed returns an error only if the seed could not be carried out.
func (l *lane) runSeed(ctx context.Context, p plan) (r result, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	w := newWorkload(l, p)
	var background sync.WaitGroup
	w.background = func(call func(context.Context) error) <-chan struct{} {
		done := make(chan struct{})
		background.Go(func() {
			defer close(done)
			if callErr := call(ctx); callErr != nil {
				w.update(func() { w.backgroundErr = callErr })
			}
		})
		return done
	}
	l.current.Store(w)
	if err := l.awaitHealth(ctx); err != nil {
		return r, err
	}
	l.broker.clearTap()
	if err := w.enrollAll(ctx); err != nil {
		return r, err
	}
	injections, err := w.playWithFaults(ctx)
	if err != nil {
		return r, err
	}

	r.plan = p
	stuck := l.database.awaitConvergence(ctx, w.history)
	background.Wait()
	if err := errors.Join(l.database.readRecords(ctx, w.history), l.broker.copyStream(ctx)); err != nil {
		return r, errors.Join(err, stuck)
	}
	w.update(func() {
		w.messages, err = l.broker.messages(), errors.Join(w.backgroundErr, l.readLogs(w.history))
		w.strays = append(w.strays, l.providers.violations()...)
		if r.tally = w.tally(); stuck != nil {
			r.violations = []violation{{noConvergence, fmt.Sprintf("%s after the faults ended: %v", patience, stuck)}}
			return
		}
		if r.violations = check(w.history, l.secrets); len(injections) == 1 {
			r.recovery = new(w.recoveryFrom(injections[0].from))
		}
	})
	for _, p := range l.processes {
		if p.died.Load() {
			r.violations = append(r.violations, violation{processDied, p.name + " exited by itself"})
		}
	}
	r.took = time.Since(w.began)
	return r, err
}

func (w *workload) playWithFaults(ctx context.Context) (injections []*injection, err error) {
	group, ctx := errgroup.WithContext(ctx)
	calm := make(chan struct{})
	var faults sync.WaitGroup
	for _, f := range w.plan.faults {
		i := &injection{workload: w, fault: f, random: rand.New(rand.NewPCG(f.draw, 0))}
		injections = append(injections, i)
		faults.Add(1)
		group.Go(func() error {
			defer faults.Done()
			pipeline.Sleep(ctx, f.at)
			if err := f.inject(ctx, i); err != nil {
				return fmt.Errorf("inject %s: %w", f.name, err)
			}
			return nil
		})
	}
	group.Go(func() error { return w.play(ctx, calm) })
	faults.Wait()
	close(calm)
	return injections, group.Wait()
}
