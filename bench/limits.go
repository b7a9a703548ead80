package main

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/synchint/synchint/internal/store"
)

func limits(b *bench) {
	const memoryCap, timeCap = 1 << 30, time.Minute
	b.Note("serve may map 1 GiB of writable memory, and each call may take a minute. A call at a limit must succeed, and one past it must be refused. The recipients have no device.")
	db := b.enrolled(0, apns)
	s := b.serve(db, settings{slots: []string{apns}})
	check(unix.Prlimit(s.PID, unix.RLIMIT_DATA, &unix.Rlimit{Cur: memoryCap, Max: memoryCap}, nil))

	ids := func(count, size int) []string {
		return mapped(users(0, count), func(user int) string { return fmt.Sprintf("%0*d", size, user) })
	}
	viaSQL := func(ctx context.Context, recipients []string) error {
		_, err := db.Exec(ctx, "SELECT synchint.notify($1, 'doc', $2, $3)", mainTenant, b.serial.Add(1), recipients)
		return err
	}
	viaHTTP := func(ctx context.Context, recipients []string) error {
		_, err := s.call(ctx, http.MethodPost, "/v1/tenants/"+mainTenant+"/changes",
			object{"topic": "doc", "revision": fmt.Sprint(b.serial.Add(1)), "recipients": recipients})
		return err
	}
	for _, c := range []struct {
		subject     string
		call        func(context.Context, []string) error
		count, size int
		refusal     string
	}{
		{"SQL, 5,000,000 recipients", viaSQL, store.MaxRecipients, 8, ""},
		{"SQL, one more", viaSQL, store.MaxRecipients + 1, 8, "at most 5000000"},
		{"HTTP, 5,000,000 recipients", viaHTTP, store.MaxRecipients, 8, ""},
		{"HTTP, one more", viaHTTP, store.MaxRecipients + 1, 8, "5000000"},
		{"HTTP, 64 MiB of 256-byte ids", viaHTTP, 259_000, 256, ""},
		{"HTTP, a larger body", viaHTTP, 260_000, 256, "413"},
	} {
		recipients := ids(c.count, c.size)
		ctx, cancel := context.WithTimeout(b.ctx, timeCap)
		var err error
		b.Add(c.subject, "the call, ms", milliseconds(timed(func() { err = c.call(ctx, recipients) })))
		cancel()
		require((err == nil) == (c.refusal == "") && strings.Contains(fmt.Sprint(err), c.refusal), "%s: %v", c.subject, err)
		db.drain("changes to be coalesced", countUncoalesced)
		b.Add(c.subject, "serve's peak MB so far", must(s.PeakMB()))
	}
}
