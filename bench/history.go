package main

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/cookiejar"
	"net/url"

	"github.com/synchint/synchint/bench/proc"
)

func history(b *bench) {
	const calls, attempts = 20, "/v1/tenants/" + mainTenant + "/attempts"
	b.Note("100,000 devices share the attempts, of which one in a thousand is quarantined. One caller makes each call %d times; a command's time includes starting it.", calls)
	enrolled := b.count(100_000)
	db, asked := b.enrolled(enrolled, apns), scattered(min(calls, enrolled), enrolled)
	b.storeAttempts(db, b.count(10_000_000))
	s := b.serve(db, settings{slots: []string{apns}})
	db.drain("the console's tallies", `SELECT count(*) FROM synchint.tally_cursor, generate_series(read_to, (
		SELECT closed_at FROM synchint.attempt_records ORDER BY id DESC LIMIT 1), '1 hour')`)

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
