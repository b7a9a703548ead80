package main

import (
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/synchint/synchint"
)

// The small tenant commits this often, each time to a new device, for at most so long.
const (
	probesPerSecond = 10
	maxProbes       = 600 * probesPerSecond
)

func million(b *bench) {
	const subject, small = "one Notify", "small"
	b.Note("%s The rate runs from BEGIN. Another tenant commits %d times a second, each time to one handle and one device.", asFanOut, probesPerSecond)
	b.Note("That load is open-loop and timed from just before COMMIT is sent.")
	fanOutRate, count := b.baseline(), b.count(1_000_000)
	b.repeat(func() {
		db, everyone, probed := b.enrolled(count, apns), scattered(count, count), users(count, maxProbes)
		b.enroll(db, small, probed, apns)
		s := b.serve(db, settings{slots: []string{apns}, pace: atOnce})
		a := b.connect(s, small, 1, maxProbes)

		var sent []time.Time
		probeForASecond := func() {
			first := len(sent)
			require(first < maxProbes, "the large Notify has not drained in %d s", maxProbes/probesPerSecond)
			times := db.steady(probesPerSecond, probesPerSecond, func(i int) synchint.Intent {
				return b.change(small, a.topic(first+i), a.recipient(0), recipient(probed[first+i]))
			}).sent
			sent = append(sent, times...)
		}
		for range 3 {
			probeForASecond()
		}
		quiet, intent := len(sent), b.change(mainTenant, "everyone", recipients(everyone)...)

		record, start := b.meter(s.Process), time.Now()
		var committed time.Time
		large, ctx := errgroup.WithContext(b.ctx)
		large.Go(func() (err error) {
			committed, err = db.notify(ctx, intent)
			return err
		})
		for ctx.Err() == nil && b.provider.count() < count+len(sent) {
			probeForASecond()
		}
		check(large.Wait())

		pushed := b.pushedOnce(slices.Concat(probed[:len(sent)], everyone), db.settle)
		b.Add(subject, pushRate, perSecond(count, slices.MaxFunc(pushed[len(sent):], time.Time.Compare).Sub(start)))
		record(subject, "push", count)
		b.Add(subject, "the call, ms", milliseconds(committed.Sub(start)))
		for i, ends := range [][]time.Time{a.await(len(sent)), pushed} {
			times := latencies(sent, ends)
			b.addLatencies(probeKinds[i]+" before", times[:quiet])
			b.addLatencies(probeKinds[i]+" meanwhile", times[quiet:])
		}
	})
	b.AtLeast("Rate over the fan-out's", b.Median(subject, pushRate)/fanOutRate, 1)
	b.Under("Peak memory, MB", b.Median(subject, peakMemory), 300)
	for _, kind := range probeKinds {
		b.AtMost("Worst "+kind+" meanwhile, less the median before, ms", b.Median(kind+" meanwhile", worst)-b.Median(kind+" before", "p50 ms"), 1000)
	}
}

var probeKinds = []string{"small tenant's invalidation", "small tenant's push"}
