package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/synchint/synchint/authority"
	"github.com/synchint/synchint/internal/config"
)

const asFanOut = "Settings are as in the fan-out."

func fanOutBesidePeers(b *bench) {
	b.Note("%d writers wake 100,000 devices, picked in random order, through a fake APNs that answers at once.", writers)
	b.Note("The rate runs from the first BEGIN to the last push's arrival. CPU and WAL run on until every outcome is stored, and leave out the writers' own process.")
	b.Note("PostgreSQL has %s.", postgresSettings)
	b.Note("synchint runs every stage and NATS in one process, with sealed tokens, a SQL authority and `%s`; all else is default.", atOnce)
	b.Note(riverSettings)
	b.Note("The bare loop keeps %d pushes in flight and stores nothing. The peers collect garbage as rarely as serve does. Their memory includes this program's code, much of which they do not need.", peerInFlight)
	f := b.standardFanOut()
	b.repeat(func() {
		b.racePlain(ours, f)
		b.raceBare("bare apns2 loop", f)
		b.raceRiver(riverPlain, f)
		b.raceRiver(riverChecked, f)
	})
	b.fanOutRate = b.Median(ours, pushRate)
	b.AtLeast("Rate over River's with a job per push", b.fanOutRate/b.Median(riverPlain, pushRate), 2)
	b.AtLeast("Rate over River's with checks and records", b.fanOutRate/b.Median(riverChecked, pushRate), 4)
	b.AtLeast("Rate over the bare loop's", b.fanOutRate/b.Median("bare apns2 loop", pushRate), 0.5)
	b.Under("Peak memory, MB", b.Median(ours, peakMemory), 300)
}

func singleDevice(b *bench) {
	b.Note("10,000 transactions from %d writers. %s", writers, asFanOut)
	f := b.fanOut(apns, 10_000)
	f.perTransaction = 1
	b.Note("With one push to a transaction, no sender can pass the rate at which the writers commit when they have the machine to themselves.")
	b.repeat(func() {
		b.racePlain(ours, f)
		b.raceRiver(riverPlain, f)
		db := b.enrolled(f.enrolled, apns)
		b.Add("the writers alone, nothing sent", commitRate, perSecond(len(f.woken), timed(func() { b.notifyAll(db, f) })))
	})
	b.AtLeast("Rate over River's", b.Median(ours, pushRate)/b.Median(riverPlain, pushRate), 2)
}

func slowProvider(b *bench) {
	file := must(config.Load(b.configure(b.postgres.admin, settings{slots: []string{apns}}).configFile))
	inFlight := must(file.BuildSlots())[apns].MaxSending()
	b.Note("%s The default concurrency is %d, so the rate cannot pass that many pushes per answer.", asFanOut, inFlight)
	b.Note("The fan-out is cut to what that limit allows in 10 s.")
	delays := []time.Duration{50 * time.Millisecond, 250 * time.Millisecond}
	name := func(delay time.Duration) string { return fmt.Sprint("answers in ", delay) }
	b.repeat(func() {
		b.racePlain(comparison, b.standardFanOut())
		for _, delay := range delays {
			limit := perSecond(inFlight, delay)
			b.behave(Behaviour{Slot: apns, Delay: delay})
			b.racePlain(name(delay), b.fanOut(apns, min(100_000, int(10*limit))))
			b.Add(name(delay), "limit of concurrency, pushes/s", limit)
		}
	})
	for _, delay := range delays {
		b.AtLeast(fmt.Sprintf("At %s, rate over the lesser of the instant rate and the limit", delay),
			b.Median(name(delay), pushRate)/min(b.Median(comparison, pushRate), perSecond(inFlight, delay)), 0.8)
	}
}

func unevenProvider(b *bench) {
	b.Note("%s %s Attempts that fare alike share their state, so this is the costlier case.", asFanOut, unevenNote)
	const subject = "uneven answers"
	even, f := b.baseline(), b.standardFanOut()
	f.someDead = true
	b.repeat(func() {
		b.behave(Behaviour{Slot: apns, Uneven: true})
		db := b.enrolled(f.enrolled, apns)
		b.Add(subject, overFanOut, b.raceOurs(subject, f, db, "")/even)
		b.Add(subject, "stored bytes/push", query[float64](db, `SELECT pg_total_relation_size('synchint.attempt_records')
			+ pg_total_relation_size('synchint.attempt_spans')`)/float64(len(f.woken)))
	})
}

func otherAuthorities(b *bench) {
	b.Note("%s The SETOF function has the body of the fan-out's.", asFanOut)
	b.Note("The product's endpoint answers from the same membership table, and its own CPU is not counted.")
	const subject, setOf = "HTTP authority", "SQL function, RETURNS SETOF boolean"
	f := b.standardFanOut()
	b.repeat(func() {
		plain := b.racePlain(comparison, f)
		b.scope(func() {
			db := b.enrolled(f.enrolled, apns)
			db.exec(`DROP FUNCTION app.may_sync;` + strings.Replace(maySync, "RETURNS", "RETURNS SETOF", 1))
			b.Add(setOf, overFanOut, b.raceOurs(setOf, f, db, "")/plain)
		})
		db := b.enrolled(f.enrolled, apns)
		endpoint := httptest.NewServer(answerFrom(must(authority.SQL(db.Pool, "app.may_sync"))))
		b.onExit(endpoint.Close)
		b.Add(subject, overFanOut, b.raceOurs(subject, f, db, fmt.Sprintf("url: %q, token: %s", endpoint.URL, secret))/plain)
	})
}

func answerFrom(members authority.Authority) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var request struct{ Questions []authority.Question }
		err := attempt(func() {
			check(json.NewDecoder(r.Body).Decode(&request))
			allowed := mapped(must(members.Check(r.Context(), request.Questions)), func(v authority.Verdict) bool { return v == authority.Allowed })
			check(json.NewEncoder(w).Encode(object{"allowed": allowed}))
		})
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	}
}

func eachProvider(b *bench) {
	b.Note("%s Each bare loop keeps %d pushes in flight and stores nothing.", asFanOut, peerInFlight)
	b.Note("Expo takes at most 600 pushes a second from a project, and synchint keeps to that. Its bare loop, on net/http, does not, so that ratio says nothing of cost.")
	for _, provider := range []struct {
		slot, library string
		pushes        int
	}{{apns, "apns2", 30_000}, {fcm, "firebase", 20_000}, {expo, "net/http", 2400}, {webPush, "webpush-go", 6000}} {
		f, name := b.fanOut(provider.slot, provider.pushes), b.provider.access[provider.slot].Provider
		subject := name + ": " + ours
		b.repeat(func() {
			b.Add(subject, "rate over the bare loop's", b.racePlain(subject, f)/b.raceBare(name+": bare "+provider.library, f))
		})
	}
}

func agedFanOut(b *bench) {
	b.Note("%s 1,000,000 devices are enrolled, and each has a finished attempt. The 100,000 that are woken are picked at random.", asFanOut)
	const subject = "10x stored"
	f := b.standardFanOut()
	f.enrolled = b.count(1_000_000)
	f.woken = scattered(len(f.woken), f.enrolled)
	b.repeat(func() {
		b.racePlain(comparison, b.standardFanOut())
		db := b.enrolled(f.enrolled, apns)
		b.storeAttempts(db, f.enrolled, time.Hour)
		b.raceOurs(subject, f, db, "")
	})
	b.AtLeast("Rate over the fan-out's", b.Median(subject, pushRate)/b.Median(comparison, pushRate), 0.8)
}
