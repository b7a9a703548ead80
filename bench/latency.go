package main

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/bench/proc"
)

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
	b.Note("Each rate runs for 4 s. Rates past 5,000 are tried until one misses.")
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
				count := b.during(4*time.Second, rate)
				a.start(count)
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
	count := b.during(8*time.Second, rate)
	b.repeat(func() {
		db, woken := b.enrolled(count, apns), scattered(count, count)
		db.warm(productConnections)
		b.serve(db, settings{slots: []string{apns}, pace: atOnce})
		sent, achieved := db.steady(rate, count, func(i int) synchint.Intent { return b.change(mainTenant, topic(i), recipient(woken[i])) })
		b.Add(subject, commitRate, achieved)
		b.addLatencies(subject, latencies(sent, b.pushedOnce(woken, db.settle)))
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
			a, subject := b.connect(s, mainTenant, clients, max(clients, count)), fmt.Sprint(clients, " connected")
			a.watch(subject+", a commit reaches one", db, rate, count)
			b.Add(subject+", a commit reaches one", "serve's "+peakMemory, must(s.PeakMB()))
			if clients > 1 {
				sent := must(db.notify(b.ctx, b.change(mainTenant, a.topic(0), mapped(users(0, clients), a.recipient)...)))
				b.addLatencies(subject+", one commit reaches all", latencies(slices.Repeat([]time.Time{sent}, clients), a.await(clients)))
			}
		})
	}
}

func footprint(b *bench) {
	const handles, handle, core = 10_000, "idle Go handle", "JS core, minified and gzipped"
	b.Note("A handle's size is the growth of heap and stacks over 10,000 started handles on one connection.")
	inUse := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc + stats.StackInuse)
	}
	b.repeat(func() {
		a := b.connect(b.serve(b.enrolled(0, apns), settings{}), mainTenant, 1, 1)
		before := inUse()
		a.start(handles)
		b.Add(handle, "bytes", (inUse()-before)/handles)
	})
	b.Under("Idle Go handle, bytes", b.Median(handle, "bytes"), 4000)

	// The script fails when the size is over its budget, and still prints it.
	output, err := proc.Command("npm", "--prefix", "../clients/js", "run", "--silent", "size").Output()
	_, figure, found := strings.Cut(string(output), "core: ")
	require(found, "the JS client's size script gave no size (%v); run `npm ci` in clients/js", err)
	var size float64
	must(fmt.Sscan(figure, &size))
	b.Add(core, "bytes", size)
	b.Under("JS core, bytes", size, 4000)
}

func idleness(b *bench) {
	const statementRate, afterwards = "statements/s", "first commit to edge subscriber, ms"
	b.Note("Two deployments with one slot and default settings stand idle side by side. Statements are counted by pg_stat_statements, BEGIN, SET and COMMIT included.")
	b.Note("Then each gets one commit, timed from just before COMMIT is sent.")
	sizes := []int{1, 3}
	name := func(replicas int) string { return fmt.Sprint("replicas: ", replicas) }
	statements := func(db *database) int {
		return query[int](b.postgres.admin, `SELECT coalesce(sum(calls), 0) FROM pg_stat_statements
			WHERE dbid = (SELECT oid FROM pg_database WHERE datname = $1)`, db.name)
	}
	b.repeat(func() {
		dbs := mapped(sizes, func(int) *database { return b.enrolled(b.count(1000), apns) })
		var audiences []*audience
		for i, db := range dbs {
			first := b.serve(db, settings{slots: []string{apns}})
			for range sizes[i] - 1 {
				b.serve(db, settings{slots: []string{apns}, join: first})
			}
			audiences = append(audiences, b.connect(first, mainTenant, 1, 1))
		}
		b.postgres.admin.exec("SELECT pg_stat_statements_reset()") // so that no entry is evicted meanwhile
		b.sleep(5 * time.Second)                                   // polling takes a moment to slow down
		before, counted := mapped(dbs, statements), b.duration(55*time.Second)
		b.sleep(counted)
		after := mapped(dbs, statements)
		for i, db := range dbs {
			b.Add(name(sizes[i]), statementRate, perSecond(after[i]-before[i], counted))
			sent := must(db.notify(b.ctx, audiences[i].change(0)))
			b.Add(name(sizes[i]), afterwards, milliseconds(audiences[i].await(1)[0].Sub(sent)))
		}
	})
	for _, subject := range mapped(sizes, name) {
		b.Under("Statements a second, "+subject, b.Median(subject, statementRate), 25)
		b.AtMost("Commit to edge subscriber, ms, "+subject, b.Median(subject, afterwards), 100)
	}
}
