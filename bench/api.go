package main

import (
	"context"
	"fmt"
	"net/http"
	"strconv"

	"github.com/synchint/synchint/bench/load"
)

const callers = 8

// timeCalls records the rate and latency of calls, each made when its caller's last one ends.
func (b *bench) timeCalls(subject string, callers, count int, call func(ctx context.Context, i int) error) {
	times := make([]float64, count)
	b.Add(subject, "calls/s", perSecond(count, timed(func() {
		check(load.Closed(b.ctx, callers, count, func(ctx context.Context, i int) (err error) {
			times[i] = milliseconds(timed(func() { err = call(ctx, i) }))
			return err
		}))
	})))
	b.addLatencies(subject, times)
}

// timeRoute is timeCalls for requests to the API.
func (b *bench) timeRoute(subject string, s *server, count int, method string, request func(i int) (path string, body object)) {
	b.timeCalls(subject, callers, count, func(ctx context.Context, i int) error {
		path, body := request(i)
		_, err := s.call(ctx, method, path, body)
		return err
	})
}

func httpRoutes(b *bench) {
	b.Note("%d callers, each waiting for its last answer, while every stage runs. The recipients of changes have no device.", callers)
	count := b.count(2000)
	b.repeat(func() {
		s := b.serve(b.enrolled(count, apns), settings{slots: []string{apns}})
		b.timeRoute("POST synced", s, count, http.MethodPost, func(i int) (string, object) {
			return devicePath(i) + "/synced", object{"topic": topic(i), "revision": "1"}
		})
		b.timeRoute("GET devices", s, count, http.MethodGet, func(i int) (string, object) {
			return recipientPath(mainTenant, recipient(i)) + "/devices", nil
		})
		b.timeRoute("POST edge-token", s, count, http.MethodPost, func(i int) (string, object) {
			return recipientPath(mainTenant, recipient(i)) + "/edge-token", nil
		})
		for _, size := range []struct{ recipients, calls int }{{1, count}, {10_000, b.count(40)}} {
			names := recipients(users(count, size.recipients))
			b.timeRoute(fmt.Sprint("POST changes, recipients: ", size.recipients), s, size.calls, http.MethodPost, func(i int) (string, object) {
				return "/v1/tenants/" + mainTenant + "/changes", object{"topic": topic(i), "revision": strconv.Itoa(size.recipients), "recipients": names}
			})
		}
	})
}

func enrollmentRates(b *bench) {
	b.Note("%d callers, each waiting for its last answer, enroll new devices, one to a call. Import takes 500 to a call, from 3 callers.", callers)
	count, imported := b.count(3000), b.count(20_000)
	tokens := b.provider.tokens(apns, 2*count+imported)
	b.repeat(func() {
		db := b.enrolled(0, apns)
		registry, s := b.registry(db, apns), b.serve(db, settings{slots: []string{apns}})
		b.timeCalls("Enroll in Go", callers, count, func(ctx context.Context, i int) error {
			return registry.Enroll(ctx, b.enrollment(mainTenant, i, apns, tokens[i]))
		})
		b.timeRoute("PUT device", s, count, http.MethodPut, func(i int) (string, object) {
			return devicePath(count + i), object{"slot": apns, "token": tokens[count+i], "platform": b.provider.access[apns].Platform}
		})
		b.Add("Import in Go", "devices/s", perSecond(imported, timed(func() { b.enroll(db, mainTenant, users(2*count, imported), apns) })))
		stored := query[int](db, "SELECT count(*) FROM synchint.devices")
		require(stored == 2*count+imported, "%d devices are stored, not %d", stored, 2*count+imported)
	})
}
