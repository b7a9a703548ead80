package main

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"time"

	"github.com/synchint/synchint/bench/proc"
	"github.com/synchint/synchint/internal/store"
)

func history(b *bench) {
	const calls, attempts = 20, "/v1/tenants/" + mainTenant + "/attempts"
	b.Note("100,000 devices share the attempts, of which one in a thousand is quarantined. One caller makes each call %d times; a command's time includes starting it.", calls)
	const fiveDays = 5 * 24 * time.Hour // within the retention
	enrolled := b.count(100_000)
	db, asked := b.enrolled(enrolled, apns), scattered(min(calls, enrolled), enrolled)
	b.storeAttempts(db, b.count(10_000_000), min(b.duration(fiveDays), fiveDays))
	s := b.serve(db, settings{slots: []string{apns}})

	var subjects []string
	measure := func(subject string, call func(ctx context.Context, recipient string) error) {
		subjects = append(subjects, subject)
		b.repeat(func() {
			b.timeCalls(subject, 1, calls, func(ctx context.Context, i int) error { return call(ctx, recipient(asked[i%len(asked)])) })
		})
	}

	measure("synchint explain", func(_ context.Context, recipient string) error {
		return proc.Command(b.path("synchint"), "explain", "--config", s.configFile, mainTenant, recipient).Run()
	})
	measure("synchint status", func(context.Context, string) error {
		return proc.Command(b.path("synchint"), "status", "--config", s.configFile).Run()
	})

	measure("GET devices", func(ctx context.Context, recipient string) error {
		_, err := s.call(ctx, http.MethodGet, recipientPath(mainTenant, recipient)+"/devices", nil)
		return err
	})
	measure("GET attempts of a recipient", func(ctx context.Context, recipient string) error {
		_, err := s.call(ctx, http.MethodGet, attempts+"?recipient="+recipient, nil)
		return err
	})
	for _, filter := range []string{"limit=500", "state=quarantined", "state=failed"} {
		var cursor string
		measure("GET attempts?"+filter+", page by page", func(ctx context.Context, _ string) error {
			reply, err := s.call(ctx, http.MethodGet, attempts+"?"+filter+"&cursor="+url.QueryEscape(cursor), nil)
			if err != nil {
				return err
			}
			var page struct {
				Next string `json:"next_cursor"`
			}
			err = json.Unmarshal(reply, &page)
			cursor = page.Next
			return err
		})
	}

	browser, console := &http.Client{Jar: must(cookiejar.New(nil)), Timeout: client.Timeout}, "http://"+s.http+"/console"
	must(success(browser.PostForm(console+"/login", url.Values{"key": {secret}}))) //nolint:bodyclose // success closes it
	// From here on a redirect is an error, or the login page could be timed in place of another.
	browser.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	for _, page := range []string{"", "/recipient", "/quarantine"} {
		measure("/console"+page, func(_ context.Context, recipient string) error {
			_, err := success(browser.Get(console + page + "?tenant=" + mainTenant + "&recipient=" + recipient)) //nolint:bodyclose // success closes it
			return err
		})
	}

	for _, subject := range subjects {
		b.AtMost("Slowest "+subject+", ms", b.Median(subject, worst), 200)
	}
}

// storeAttempts gives every device an equal share of finished attempts, closed over a span of
// time that ended a day ago. They closed ten at a time, and one closing in a thousand is quarantined.
func (b *bench) storeAttempts(db *database, count int, span time.Duration) {
	b.progress("storing %d attempts", count)
	db.exec(`
		WITH closing AS (
			SELECT c, at, synchint.id_prefix(at) || '70008' || lpad(to_hex(c), 11, '0') AS stem, c % 1000 = 0 AS quarantined
			FROM generate_series(0, $1::bigint / 10 - 1) c,
				LATERAL (SELECT now() - interval '1 day' - $4::interval * ($1::bigint - c * 10) / $1::bigint AS at) closed
		), recorded AS (
			INSERT INTO synchint.attempt_records (id, device_id, batch_revision, closed_at, request_hash, budget_at,
				quarantined_at, tenant, topics, revisions)
			SELECT synchint.nth_id(stem, n % 10), first + n % devices, n / devices + 1, at, n, at,
				CASE WHEN quarantined THEN at END, $2, ARRAY['doc-' || n % 10000], ARRAY[1]
			FROM closing, generate_series(c * 10, c * 10 + 9) n,
				(SELECT min(id) AS first, count(*) AS devices FROM synchint.devices) enrolled
		)
		INSERT INTO synchint.attempt_spans (first_id, last_id, identity, closed_at, deadline, updated_at, state, tries, max_tries,
			submitted_at, slot)
		SELECT synchint.nth_id(stem, 0), synchint.nth_id(stem, 9), 0, at, at + interval '1 hour', at,
			CASE WHEN quarantined THEN 'quarantined' ELSE 'accepted' END::synchint.attempt_state, 1, 5, at, $3 FROM closing`,
		count, mainTenant, apns, span)
	db.exec("VACUUM (ANALYZE) synchint.attempt_records, synchint.attempt_spans")
	// A deployment would have tallied them for the console as they finished, not during the measurement.
	for tallies, behind := store.New(db.Pool), true; behind; {
		behind = must(tallies.Tally(b.ctx, time.Minute, 7*24*time.Hour, 1000)).Behind
	}
	db.exec("CHECKPOINT")
}
