package main

import (
	"slices"
	"time"

	"github.com/synchint/synchint"
)

func outage(b *bench) {
	const (
		rate                = 100
		before, during      = "APNs before", "APNs during FCM's outage"
		down                = "FCM"
		quarantined, excuse = "quarantined", "in flight, plus probes"
	)
	b.Note("%d commits a second each wake one APNs device and one FCM device, with `%s`. Both fakes answer in 20 ms. After 10 s FCM answers only 503, for 60 s.", rate, atOnce)
	b.Note("%s It ends when the push reaches the fake. In flight means submitted before the breaker opened.", latencyNote)
	healthy, sick := warmUp(rate)+b.during(10*time.Second, rate), b.during(time.Minute, rate)
	b.repeat(func() {
		slots, woken := []string{apns, fcm}, users(0, 2*(healthy+sick))
		db := b.enrolled(len(woken), slots...)
		b.serve(db, settings{slots: slots, pace: atOnce})
		answer := func(slot string, down bool) {
			b.behave(Behaviour{Slot: slot, Delay: 20 * time.Millisecond, Down: down})
		}
		offer := func(first, count int) []time.Time {
			sent := db.steady(rate, count, func(i int) synchint.Intent {
				return b.change(mainTenant, topic(first+i), recipients(woken[2*(first+i):][:2])...)
			}).sent
			return sent
		}

		answer(apns, false)
		answer(fcm, false)
		sent := offer(0, healthy)
		answer(fcm, true)
		sent = append(sent, offer(healthy, sick)...)
		// Each failed probe trips the breaker once more.
		excused := query[float64](db, `SELECT coalesce(sum(trips - 1 + (
				SELECT count(*) FROM synchint.attempts WHERE state = 'quarantined' AND submitted_at <= opened_at)), 0)
			FROM synchint.breakers WHERE name = $1`, fcm)
		answer(fcm, false)
		recovered := time.Now()

		// A push that got a 503 has arrived too, and must not come again.
		pushed := b.pushedOnce(woken, db.settle)
		times := latencies(sent, mapped(users(0, len(sent)), func(i int) time.Time { return pushed[2*i] }))
		b.addLatencies(before, times[warmUp(rate):healthy])
		b.addLatencies(during, times[healthy:])
		b.Add(down, "due in the outage", float64(sick))
		b.Add(down, quarantined, query[float64](db, "SELECT count(*) FROM synchint.attempts WHERE state = 'quarantined'"))
		b.Add(down, excuse, excused)
		b.Add(down, "drained after, s", slices.MaxFunc(pushed, time.Time.Compare).Sub(recovered).Seconds())
	})
	b.Under("The other slot's p99 over what it was before", b.Median(during, p99)/b.Median(before, p99), 1.2)
	b.AtMost("Quarantined, against those in flight plus probes", b.Median(down, quarantined), b.Median(down, excuse))
}
