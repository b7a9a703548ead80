package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/synchint/synchint/bench/load"
	"github.com/synchint/synchint/bench/proc"
)

func importFile(b *bench) {
	const subject, seconds = "synchint devices import", "s"
	b.Note("A CSV of new APNs devices in random order, with a time on each row.")
	count := b.count(1_000_000)
	file := bytes.NewBufferString("user_id,device_id,push_token,updated_at\n")
	for _, user := range scattered(count, count) {
		fmt.Fprintf(file, "%s,device-%d,%064d,2024-03-25 09:30:00+00\n", recipient(user), user, user)
	}
	check(os.WriteFile(b.path("devices.csv"), file.Bytes(), 0o600))
	b.repeat(func() {
		db := b.enrolled(0, apns)
		s := b.configure(db, settings{slots: []string{apns}})
		cmd := proc.Command(b.path("synchint"), "devices", "import", b.path("devices.csv"), "--tenant", mainTenant, "--slot", apns, "--config", s.configFile)
		cmd.Stderr = nil // its progress bar
		var peak float64
		b.Add(subject, seconds, timed(func() {
			running, ended := context.WithCancel(b.ctx)
			defer ended()
			process := must(proc.Start(cmd, func(error) { ended() }))
			defer process.Stop()
			for load.Sleep(running, 50*time.Millisecond) == nil {
				soFar, _ := process.PeakMB() // fails once the process has ended
				peak = max(peak, soFar)
			}
		}).Seconds())
		b.Add(subject, peakMemory, peak)
		require(query[int](db, "SELECT count(*) FROM synchint.devices") == count, "not every row was enrolled")
	})
	b.Under("Time, s", b.Median(subject, seconds), 60)
	b.Under("Peak memory, MB", b.Median(subject, peakMemory), 200)
}
