package store_test

import (
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/internal/localpg"
	"github.com/synchint/synchint/internal/store"
	"github.com/synchint/synchint/pipeline"
	"github.com/synchint/synchint/providers"
)

// A plan is made while a queue is empty and kept while it is huge. On a table that looks empty the
// planner takes any index that a condition touches, so each statement must leave it only one.
func TestNoPlanDependsOnWhatThePlannerBelieves(t *testing.T) {
	t.Parallel()
	server, err := localpg.Start(t.Context(), localpg.Options{Private: true}) // a tablespace needs a superuser
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, server.Stop()) })
	fresh := func(t *testing.T) *fixture {
		url, err := server.NewDatabase(t.Context())
		require.NoError(t, err)
		return fixtureOn(t, loneConnection(t, url))
	}

	f := fresh(t)
	want := f.scansOfEachStep()
	tables := f.relations("r")
	for step, scans := range want {
		for _, table := range tables {
			if table != "tally_cursor" && table != "breakers" { // these have a handful of rows
				assert.NotContains(t, scans, table, "%s reads a whole table", step)
			}
		}
	}

	f.exec(`SET allow_in_place_tablespaces = on`)
	f.exec(`CREATE TABLESPACE costly LOCATION '' WITH (random_page_cost = 1000)`)
	const ofOurTables = ` WHERE relnamespace = 'synchint'::regnamespace`
	beliefs := map[string]string{
		"empty":   `ANALYZE`,
		"emptied": `UPDATE pg_class SET relpages = 1, reltuples = 0` + ofOurTables,
		"huge":    `UPDATE pg_class SET relpages = 1, reltuples = 1e5` + ofOurTables,
	}
	for _, index := range f.relations("i") {
		beliefs["costly "+index] = `ALTER INDEX synchint.` + index + ` SET TABLESPACE costly`
	}
	for name, belief := range beliefs {
		t.Run(name, func(t *testing.T) {
			f := fresh(t)
			f.exec(belief)
			for step, scans := range f.scansOfEachStep() {
				assert.Equal(t, want[step], scans, step)
			}
		})
	}
}

func (f *fixture) relations(kind string) []string {
	rows, _ := f.pool.Query(f.ctx, `SELECT relname FROM pg_class WHERE relnamespace = 'synchint'::regnamespace AND relkind::text = $1`, kind)
	names, err := pgx.CollectRows(rows, pgx.RowTo[string])
	require.NoError(f.t, err)
	return names
}

// scansOfEachStep takes attempts down every path, and counts the scans of each table and index.
func (f *fixture) scansOfEachStep() map[string]map[string]int {
	scans := map[string]map[string]int{}
	step := func(name string, work func()) { scans[name] = f.counted("pg_stat_get_numscans", work) }
	check := func(err error) { require.NoError(f.t, err) }
	succeed := func(_ any, err error) { check(err) }
	everyone := []string{"denied", "moved", "deferred", "accepted", "refused", "dead", "ticket", "uncertain", "lost"}
	f.slot.Pace.MinGap = new(time.Hour)

	var (
		parcel     store.Outgoing
		submission store.Submission
		refs       = map[string]pipeline.Ref{}
	)
	step("enroll", func() { f.enroll(everyone...); f.enroll("dead") })
	step("set preferences", func() { check(f.call.SetPreferences(f.ctx, phoneOf("dead"), store.Preferences{})) })
	step("synced", func() { check(f.call.Synced(f.ctx, phoneOf("accepted"), "doc", 0)) })
	f.notify(intent("doc", 1, everyone...))
	step("poll", func() { succeed(f.OutboxWaiting(f.ctx)) })
	step("relay", func() { parcel = f.relay()[0] })
	step("coalesce", func() { f.coalesce(parcel) })
	step("loads", func() { succeed(f.Loads(f.ctx, []store.Slot{f.slot})) })
	step("close", func() { parcel = f.closeDue() })
	rows := []uuid.UUID{parcel.ID}
	step("place", func() { check(f.Place(f.ctx, []store.Placement{{Row: parcel.ID, Subject: "closed"}})) })
	step("redrive", func() { succeed(f.RedriveLost(f.ctx, store.StreamState{Stream: "another"})) })
	var waiting []store.Candidate
	step("load", func() { waiting = f.waiting(false, parcel.Refs...) })
	for _, candidate := range waiting {
		refs[candidate.Target.Recipient] = candidate.Ref
	}
	f.enrollIn("android", phoneOf("moved"))
	step("prepare", func() {
		succeed(f.Prepare(f.ctx, store.Checked{Allowed: waiting[3:], Deferred: []store.Held{{Ref: refs["deferred"]}},
			Denied: []store.Held{{Ref: refs["denied"], Reason: store.ReasonForgotten}, {Ref: refs["moved"], Reason: store.ReasonSlotChanged}}}, rows))
	})
	step("load to send", func() {
		submission = store.Submission{Checked: store.Checked{Allowed: f.waiting(true, parcel.Refs...)}, Claim: uuid.New(), Rows: rows}
	})
	f.exec(`UPDATE synchint.parcels SET deadline = now()`)
	step("expire", func() { succeed(f.Expire(f.ctx, 100)) })
	step("submit", func() { require.Len(f.t, f.claim(submission), 6) })
	outcome := func(name string, answer providers.Outcome) pipeline.Outcome {
		return pipeline.Outcome{Ref: refs[name], Claim: submission.Claim, Generation: 2, Outcome: answer}
	}
	step("settle", func() {
		check(f.Settle(f.ctx, []pipeline.Outcome{outcome("accepted", accepted), outcome("refused", refused), outcome("dead", tokenDead),
			outcome("ticket", providers.Outcome{Class: providers.Accepted, Ticket: "t"}), outcome("uncertain", uncertain)}))
	})
	step("chores", func() { succeed(f.Chores(f.ctx)) })
	step("quarantine", func() { _, _, err := f.QuarantineStale(f.ctx, 100); check(err) })
	step("tickets", func() { succeed(f.ClaimTickets(f.ctx, f.slot.Name, 100, time.Minute)) })
	step("receipts", func() {
		check(f.SettleReceipts(f.ctx, []store.Receipt{{Attempt: refs["ticket"].Attempt, Outcome: tokenDead}}))
	})
	step("reconcile", func() {
		succeed(f.Reconcile(f.ctx, store.Evidence{Tenant: tenant, Attempt: refs["lost"].Attempt, Try: 1, Outcome: providers.Accepted, Text: "seen", GivenBy: "ops"}))
	})
	f.change(intent("doc", 2, "accepted", "refused"), intent("other", 1, "accepted"))
	step("hold", func() { require.Empty(f.t, f.closeDue().Refs) })
	step("close in turn", func() {
		closing := f.closing()
		closing.AfterTenant = new("")
		succeed(f.Close(f.ctx, closing))
	})
	step("explain", func() { succeed(f.Explain(f.ctx, tenant, "accepted")) })
	step("status", func() { succeed(f.Status(f.ctx, nil)) })
	step("a tenant's status", func() { succeed(f.Status(f.ctx, []string{tenant})) })
	step("list", func() { succeed(f.ListAttempts(f.ctx, store.AttemptFilter{Tenant: tenant})) })
	step("list a recipient's", func() { succeed(f.ListAttempts(f.ctx, store.AttemptFilter{Tenant: tenant, Recipient: "dead"})) })
	step("list the quarantine", func() { succeed(f.ListAttempts(f.ctx, store.AttemptFilter{Tenant: tenant, State: "quarantined"})) })
	f.exec(`UPDATE synchint.attempt_spans SET due_at = now() WHERE due_at IS NOT NULL`)
	step("end backoffs", func() { succeed(f.EndBackoffs(f.ctx, f.slot.Name, 100)) })
	step("tally", func() { succeed(f.Tally(f.ctx, 0, time.Hour, 100)); succeed(f.Tally(f.ctx, 0, time.Hour, 100)) })
	step("tallies", func() { succeed(f.Tallies(f.ctx, tenant, time.Time{}, time.Hour)) })
	step("compact", func() { check(f.CompactWatermarks(f.ctx, time.Hour)) })
	step("remove", func() { check(f.call.RemoveDevice(f.ctx, phoneOf("accepted"))) })
	step("forget", func() { check(f.call.Forget(f.ctx, tenant, "refused")) })
	step("prune", func() { succeed(f.Prune(f.ctx, 0, 100)) })
	return scans
}
