package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synchint/synchint"
)

// countUncoalesced counts recipients, over all changes that have yet to reach their batches.
const countUncoalesced = `
SELECT (SELECT coalesce(sum(size), 0) FROM synchint.outbox) + (SELECT coalesce(sum(size), 0) FROM synchint.parcels WHERE feed = 'intents')`

func hotTopic(b *bench) {
	const rate, subject, behind = 10, "hot topic", "most changes waiting, second half"
	b.Note("16 s with default settings, so each iOS device gets one push and then waits for its budget. Writes are rows inserted, updated or deleted, that push included.")
	count, seconds := b.count(5000), min(max(b.during(16*time.Second, 1), 4), 50)
	b.repeat(func() {
		db, everyone := b.enrolled(count, apns), users(0, count)
		s, names := b.serve(db, settings{slots: []string{apns}}), recipients(everyone)
		record := b.meter(s.Process)
		var waiting []float64
		for range seconds {
			db.steady(rate, rate, func(int) synchint.Intent { return b.change(mainTenant, "hot", names...) })
			waiting = append(waiting, query[float64](db, countUncoalesced)/float64(count))
		}
		b.pushedOnce(everyone, db.settle)
		db.drain("changes to be coalesced", countUncoalesced)
		b.Add(subject, "most changes waiting, first half", slices.Max(waiting[:seconds/2]))
		b.Add(subject, behind, slices.Max(waiting[seconds/2:]))
		record(subject, "change", rate*seconds)

		// A backend reports its counts when it exits.
		s.Stop()
		db.Reset()
		db.drain("backends to exit", `SELECT count(*) - 1 FROM pg_stat_activity WHERE datname = current_database()`)
		b.Add(subject, "writes/change", query[float64](db,
			`SELECT sum(n_tup_ins + n_tup_upd + n_tup_del) FROM pg_stat_user_tables WHERE schemaname = 'synchint'`)/float64(rate*seconds))
	})
	b.AtMost("Changes waiting in the second half, against half a second's worth", b.Median(subject, behind), rate/2)
}

func backlog(b *bench) {
	const subject = "draining"
	b.Note("Each change has one of 100,000 recipients and one of 10 topics. serve starts on the full outbox with default settings, and runs for 50 s.")
	enrolled, count := b.count(100_000), b.count(10_000_000)
	b.repeat(func() {
		db := b.enrolled(enrolled, apns)
		b.progress("storing %d changes", count)
		db.exec(`INSERT INTO synchint.outbox (notified_at, size, tenant, topic, revision, recipients)
			SELECT now(), 1, $1, 'doc-' || n / $3 % 10, n + 1, ARRAY['u' || n % $3]
			FROM generate_series(0, $2::int - 1) n`, mainTenant, count, enrolled)
		db.exec("VACUUM (ANALYZE) synchint.outbox")
		db.exec("CHECKPOINT")
		s, length := b.serve(db, settings{slots: []string{apns}}), min(b.duration(50*time.Second), 50*time.Second)
		b.sleep(length)
		b.Add(subject, "changes/s", perSecond(count-query[int](db, countUncoalesced), length))
		b.pushedOnce(users(0, enrolled), db.settle) // iOS's minute between pushes allows no second one yet
		b.Add(subject, peakMemory, must(s.PeakMB()))
	})
	b.Under("Peak memory, MB", b.Median(subject, peakMemory), 300)
}

func soak(b *bench) {
	const (
		rate, enrolled, parts = 200, 20_000, 6
		pace                  = atOnce + ", min_gap: 0s, refill: 0s"
		tables, stream        = "tables MB", "stream MB"
	)
	b.Note("%d commits a second each wake 10 of 20,000 devices for 6 minutes, with `retention: 20s` and `%s`. A row holds the peaks of a sixth of the run.", rate, pace)
	b.Note("Intent keys are counted apart: they are kept for 24 hours whatever the retention, so they level off only then.")
	seconds := b.during(time.Minute, 1)
	name := func(part int) string { return fmt.Sprintf("to %d s", (part+1)*seconds) }
	b.repeat(func() {
		db := b.enrolled(enrolled, apns)
		s := b.serve(db, settings{slots: []string{apns}, pace: pace, retention: "20s"})
		conn := must(nats.Connect(s.natsURL, nats.UserInfo("bench", secret)))
		b.onExit(conn.Close)
		js := must(jetstream.New(conn))
		size := func(condition string) float64 {
			return query[float64](db, `SELECT sum(pg_total_relation_size(relid)) / 1e6 FROM pg_stat_user_tables WHERE schemaname = 'synchint' AND `+condition)
		}
		var woken []int
		for part := range parts {
			var tablesPeak, streamPeak float64
			for range seconds {
				next := users(len(woken)%enrolled, 10*rate)
				db.steady(rate, rate, func(i int) synchint.Intent { return b.change(mainTenant, topic(i), recipients(next[10*i:][:10])...) })
				woken = append(woken, next...)
				tablesPeak = max(tablesPeak, size("relname <> 'intent_keys'"))
				streamPeak = max(streamPeak, float64(must(js.AccountInfo(b.ctx)).Store)/1e6)
			}
			b.Add(name(part), tables, tablesPeak)
			b.Add(name(part), stream, streamPeak)
			b.Add(name(part), "intent keys MB", size("relname = 'intent_keys'"))
			b.Add(name(part), "pushes waiting", float64(len(woken)-b.provider.count()))
			b.Add(name(part), peakMemory, must(s.PeakMB()))
		}
		b.pushedOnce(woken, db.settle)
	})
	for _, metric := range []string{tables, stream} {
		b.AtMost(metric+" in the last sixth over the fourth", b.Median(name(5), metric)/b.Median(name(3), metric), 1.1)
	}
}
