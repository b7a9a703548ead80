package main

import "time"

// inUse repeats the fan-out in states that a deployment reaches only after it has run for a while.
func inUse(b *bench) {
	b.Note("%s The waiting batches are of 1,000 other tenants, and are held for their budget.", asFanOut)
	b.Note("The second change follows the first fan-out, once the sweeper has vacuumed the queues. Its figures count the pushes that it holds back, until every batch is held.")
	f := b.standardFanOut()
	beside := func(subject string, plain float64, fill string, args ...any) {
		b.scope(func() {
			db := b.enrolled(f.enrolled, apns)
			db.exec(fill, args...)
			db.exec("VACUUM (ANALYZE)")
			db.exec("CHECKPOINT")
			b.Add(subject, overFanOut, b.raceOurs(subject, f, db, "")/plain)
		})
	}
	b.repeat(func() {
		var plain float64
		b.scope(func() {
			const subject = "a second change, held for its budget"
			db := b.enrolled(f.enrolled, apns)
			s := b.serve(db, settings{slots: []string{apns}, pace: atOnce})
			plain = b.race(comparison, f, s.Process, func() { b.notifyAll(db, f) }, db.settle)
			b.sleep(4 * time.Second)
			record := b.meter(s.Process)
			rate := perSecond(len(f.woken), timed(func() {
				b.notifyAll(db, f)
				db.drain("changes to be coalesced", countUncoalesced)
				db.drain("batches to be held", `SELECT count(*) FROM synchint.batch_topics WHERE held_for IS NULL`)
			}))
			b.Add(subject, pushRate, rate)
			record(subject, "push", len(f.woken))
		})
		beside("each device has confirmed 3 other topics", plain, `INSERT INTO synchint.watermarks (device_id, synced_at, topic, revision)
			SELECT id, now() - interval '1 hour', 'read-' || n, 1 FROM synchint.devices, generate_series(1, 3) n ORDER BY random()`)
		beside("2,000,000 batches wait", plain, `INSERT INTO synchint.batch_topics (device_id, due_at, topic, tenant, slot, revision, held_for)
			SELECT -n, now() + interval '10 minutes' * (1 + random()), 'doc', 'other-' || n % 1000, $1, 1, 'budget'
			FROM generate_series(1, $2::int) n`, apns, b.count(2_000_000))
	})
}
