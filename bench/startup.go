package main

import (
	"fmt"
	"time"
)

func startUp(b *bench) {
	b.Note("From starting serve, with a new embedded NATS, until /readyz answers 200.")
	for _, count := range []int{10, b.count(1_000_000)} {
		db, subject := b.enrolled(count, apns), fmt.Sprint(count, " devices")
		b.repeat(func() {
			start := time.Now()
			s := b.serve(db, settings{slots: []string{apns}})
			b.Add(subject, "ms", milliseconds(time.Since(start)))
			b.Add(subject, peakMemory, must(s.PeakMB()))
		})
	}
}
