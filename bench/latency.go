package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/synchint/synchint"
)

const latencyNote = "The load is open-loop, after a second's warm-up. Each time runs from just before COMMIT is sent."

// warmUp is how many commits precede the timed ones. They open connections and wake the relay,
// whose delay after idleness has a workload of its own.
func warmUp(perSecond float64) int { return int(perSecond) }

// keptUp is the share of a rate that the writers must achieve for its latency to count.
const keptUp = 0.97

// latencyTarget also checks the rate, since writers that fall behind lighten the load.
func (b *bench) latencyTarget(subject string, rate, limit float64) {
	b.AtMost("p99 at "+subject+", ms", b.Median(subject, p99), limit)
	b.AtLeast("Rate achieved at "+subject, b.Median(subject, commitRate), keptUp*rate)
}

func edgeLatency(b *bench) {
	const limit, highest = 10, "highest rate with p99 within 10 ms"
	b.Note("%s It ends when a Go handle applies the change. 100 recipients, with no push device, each have a WebSocket. All settings are default.", latencyNote)
	b.Note("Each rate is timed for 3 s. Rates past 5,000 are tried until one misses.")
	name := func(rate float64) string { return fmt.Sprintf("%.0f commits/s", rate) }
	b.repeat(func() {
		db := b.enrolled(0, apns)
		db.warm(productConnections)
		a := b.newAudience(b.serve(db, settings{slots: []string{apns}}), mainTenant, 100)
		var best float64
		for _, rate := range []float64{1000, 2000, 3500, 5000, 7500, 10_000, 15_000} {
			if rate > max(5000, 1.5*best) {
				break
			}
			b.scope(func() {
				count := b.during(3*time.Second, rate)
				a.start(warmUp(rate) + count)
				if took, achieved := a.watch(name(rate), db, rate, count); took <= limit && achieved >= keptUp*rate {
					best = rate
				}
			})
		}
		b.Add(highest, commitRate, best)
	})
	b.latencyTarget(name(1000), 1000, limit)
	b.latencyTarget(name(5000), 5000, limit)
}

func pushLatency(b *bench) {
	const subject, rate = "1000 commits/s", 1000
	b.Note("%s It ends when the push reaches the fake APNs. Each commit wakes one device, with `%s`, for 8 s.", latencyNote, atOnce)
	count := warmUp(rate) + b.during(8*time.Second, rate)
	b.repeat(func() {
		db, woken := b.enrolled(count, apns), scattered(count, count)
		db.warm(productConnections)
		b.serve(db, settings{slots: []string{apns}, pace: atOnce})
		writes := db.steady(rate, count, func(i int) synchint.Intent { return b.change(mainTenant, topic(i), recipient(woken[i])) })
		b.Add(subject, commitRate, writes.achieved)
		b.addLatencies(subject, latencies(writes.sent, b.pushedOnce(woken, db.settle))[warmUp(rate):])
	})
	b.latencyTarget(subject, rate, 50)
}

func connectedClients(b *bench) {
	const rate = 500
	b.Note("%s It ends when a Go handle applies the change, with a snapshot from memory. Each client has a WebSocket of its own, and all are in one process.", latencyNote)
	count := b.during(3*time.Second, rate)
	for _, clients := range []int{1, b.count(5000)} {
		b.repeat(func() {
			db := b.enrolled(0, apns)
			s := b.serve(db, settings{slots: []string{apns}})
			a, subject := b.connect(s, mainTenant, clients, max(clients, warmUp(rate)+count)), fmt.Sprint(clients, " connected")
			a.watch(subject+", a commit reaches one", db, rate, count)
			b.Add(subject+", a commit reaches one", "serve's "+peakMemory, must(s.PeakMB()))
			if clients > 1 {
				sent := must(db.notify(b.ctx, b.change(mainTenant, a.topic(0), mapped(users(0, clients), a.recipient)...)))
				b.addLatencies(subject+", one commit reaches all", latencies(slices.Repeat([]time.Time{sent}, clients), a.await(clients)))
			}
		})
	}
}
