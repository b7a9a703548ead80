package main

import (
	"fmt"
	"time"
)

func idleness(b *bench) {
	const statementRate, afterwards = "statements/s", "first commit to edge subscriber, ms"
	b.Note("Two deployments with one slot and default settings stand idle side by side. Statements are counted by pg_stat_statements, BEGIN, SET and COMMIT included.")
	b.Note("Then each gets one commit, timed from just before COMMIT is sent.")
	sizes := []int{1, 3}
	name := func(replicas int) string { return fmt.Sprint("replicas: ", replicas) }
	statements := func(db *database) int {
		return query[int](b.postgres.admin, `SELECT coalesce(sum(calls), 0) FROM pg_stat_statements
			WHERE dbid = (SELECT oid FROM pg_database WHERE datname = $1)`, db.name)
	}
	b.repeat(func() {
		dbs := mapped(sizes, func(int) *database { return b.enrolled(b.count(1000), apns) })
		var audiences []*audience
		for i, db := range dbs {
			first := b.serve(db, settings{slots: []string{apns}})
			for range sizes[i] - 1 {
				b.serve(db, settings{slots: []string{apns}, join: first})
			}
			audiences = append(audiences, b.connect(first, mainTenant, 1, 1))
		}
		b.postgres.admin.exec("SELECT pg_stat_statements_reset()") // so that no entry is evicted meanwhile
		b.sleep(5 * time.Second)                                   // polling takes a moment to slow down
		before, counted := mapped(dbs, statements), b.duration(55*time.Second)
		b.sleep(counted)
		after := mapped(dbs, statements)
		for i, db := range dbs {
			b.Add(name(sizes[i]), statementRate, perSecond(after[i]-before[i], counted))
			sent := must(db.notify(b.ctx, audiences[i].change(0)))
			b.Add(name(sizes[i]), afterwards, milliseconds(audiences[i].await(1)[0].Sub(sent)))
		}
	})
	for _, subject := range mapped(sizes, name) {
		b.Under("Statements a second, "+subject, b.Median(subject, statementRate), 25)
		b.AtMost("Commit to edge subscriber, ms, "+subject, b.Median(subject, afterwards), 100)
	}
}
