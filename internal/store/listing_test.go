package store_test

import (
	"cmp"
	"flag"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/internal/store"
)

var crowdSize = flag.Int("crowd", 30_000, "rows in each table of TestReadsStayBoundedInACrowd")

// Tenant "small" has the oldest 30 rows of each table, and "giant" all the others.
const fillCrowd = `
CREATE TEMP TABLE crowd AS
SELECT i, CASE WHEN i <= 30 THEN 'small' ELSE 'giant' END AS tenant, CASE WHEN i <= 30 THEN i % 2 + 1 ELSE i / 10 + 3 END AS device_id,
    CASE WHEN i <= 30 THEN 'web' ELSE 'ios' END AS slot, lpad(to_hex(i), 32, '0')::uuid AS id,
    now() - CASE WHEN i <= 30 THEN interval '2 hours' ELSE interval '1 hour' END AS at
FROM generate_series(1, current_setting('test.crowd')::integer) i;
INSERT INTO synchint.devices (id, enrolled_at, muted, tenant, recipient, device, slot, platform, sealed_token) OVERRIDING SYSTEM VALUE
SELECT DISTINCT device_id, at, false, tenant, 'r' || device_id / 3, 'd' || device_id, slot, 'ios', ''::bytea FROM crowd;
INSERT INTO synchint.attempt_records (id, device_id, batch_revision, closed_at, request_hash, quarantined_at, tenant, topics, revisions)
SELECT id, device_id, i, at + i * interval '1 microsecond', 0, CASE i % 3 WHEN 1 THEN at END, tenant, '{notes}', '{1}' FROM crowd;
INSERT INTO synchint.attempt_spans (first_id, last_id, identity, closed_at, deadline, updated_at, state, max_tries, due_at, slot)
SELECT id, id, 0, at + i * interval '1 microsecond', at, at, (ARRAY['accepted', 'quarantined', 'refused'])[i % 3 + 1]::synchint.attempt_state, 5,
    CASE i % 3 WHEN 2 THEN at END, slot FROM crowd;
INSERT INTO synchint.outbox (notified_at, size, tenant, topic, revision, recipients)
SELECT at, 1, tenant, 'notes', i, '{r}' FROM crowd;
INSERT INTO synchint.batch_topics (device_id, due_at, topic, tenant, slot, revision)
SELECT device_id, at + i % 2 * interval '1 day', i, tenant, slot, 1 FROM crowd;
INSERT INTO synchint.watermarks (device_id, synced_at, topic, revision) SELECT device_id, at, i, 0 FROM crowd;
INSERT INTO synchint.parcels (created_at, feed, slot, size, firsts, lasts)
SELECT at, (ARRAY['closed', 'prepared'])[i / 300 % 2 + 1], slot, count(*), array_agg(id), array_agg(id) FROM crowd GROUP BY at, slot, i / 300;
INSERT INTO synchint.parcels (created_at, feed, slot, size, intents)
SELECT min(notified_at), 'intents', '', count(*), array_agg(o) FROM synchint.outbox o GROUP BY id / 300`

// The work is measured in rows, which a busy machine does not change. -crowd 300000 -v shows times.
func TestReadsStayBoundedInACrowd(t *testing.T) {
	f := newCountingFixture(t)
	ctx, db, exec := f.ctx, f.Store, f.exec
	exec(`SELECT set_config('test.crowd', $1::integer::text, false)`, *crowdSize)
	exec(fillCrowd)

	boundedBut := func(name string, most int, exceptions map[string]int, read func()) {
		t.Helper()
		took, total := time.Duration(0), 0
		for relation, count := range f.rowsRead(func() { start := time.Now(); read(); took = time.Since(start) }) {
			require.LessOrEqual(t, count, cmp.Or(exceptions[relation], most), "%s read too much of %s", name, relation)
			total += count
		}
		require.Positive(t, total)
		t.Logf("%s: %d rows in %s", name, total, took)
	}
	bounded := func(name string, most int, read func()) {
		t.Helper()
		boundedBut(name, most, nil, read)
	}
	list := func(filter store.AttemptFilter, most, want int) {
		t.Helper()
		var seen []store.Attempt
		for more := true; more; more = filter.Cursor != "" && len(seen) < 100 {
			bounded("a page of "+filter.Tenant+" "+filter.Recipient+" "+filter.State, most, func() {
				page, err := db.ListAttempts(ctx, filter)
				require.NoError(t, err)
				seen, filter.Cursor = append(seen, page.Attempts...), page.Next
			})
		}
		require.Len(t, seen, want)
		for i := 1; i < len(seen); i++ {
			require.Greater(t, seen[i-1].BatchRevision, seen[i].BatchRevision)
		}
	}
	counts := func(status store.PipelineStatus) map[string]store.Count {
		counts := map[string]store.Count{"quarantine": status.Quarantined}
		for _, backlog := range status.Backlog {
			counts[backlog.Step] = backlog.Count
		}
		return counts
	}

	for range 2 { // without statistics, then with
		bounded("explain", 200, func() {
			explanation, err := db.Explain(ctx, "small", "r0")
			require.NoError(t, err)
			require.Len(t, explanation.Devices, 2)
			require.Len(t, explanation.Devices[0].Attempts, 5)
			require.Equal(t, 15, explanation.Devices[0].Batch.Size)
		})
		bounded("the view", 200, func() { exec(`SELECT * FROM synchint.device_status WHERE tenant = 'small' AND recipient = 'r0'`) })
		bounded("a recipient's attempts", 200, func() { exec(`SELECT * FROM synchint.attempts WHERE tenant = 'small' AND recipient = 'r0'`) })
		list(store.AttemptFilter{Tenant: "small", State: "quarantined", Limit: 4}, 20, 10)
		list(store.AttemptFilter{Tenant: "giant", State: "quarantined"}, 200, 100)
		list(store.AttemptFilter{Tenant: "small", Recipient: "r0", Limit: 7}, 60, 30)
		list(store.AttemptFilter{Tenant: "small", Recipient: "r0", State: "accepted"}, 60, 10)
		list(store.AttemptFilter{Tenant: "small", State: "refused", Limit: 4}, 20_100, 10)

		bounded("status", 20_100, func() {
			status, err := db.Status(ctx, nil)
			require.NoError(t, err)
			require.Equal(t, store.Count{Count: 10_000, AtLeast: true}, counts(status)["close"])
			require.Equal(t, store.Count{Count: int64(*crowdSize)}, counts(status)["coalesce"])
			require.Greater(t, status.Backlog[0].OldestSeconds, 7000.0, "the oldest lies beyond the rows that were counted")
		})
		// Prepare, dispatch and retry each look up the tenants of up to 10,000 attempts.
		tenantLookups := map[string]int{"attempt_records_pkey": 30_100}
		boundedBut("a tenant's status", 20_100, tenantLookups, func() {
			status, err := db.Status(ctx, []string{"small"})
			require.NoError(t, err)
			for step, want := range map[string]int64{"relay": 30, "pacing": 15, "close": 15, "quarantine": 10} {
				require.Equal(t, store.Count{Count: want}, counts(status)[step], step)
			}
		})
		boundedBut("a giant's status", 20_100, tenantLookups, func() {
			_, err := db.Status(ctx, []string{"giant"})
			require.NoError(t, err)
		})
		exec(`ANALYZE`)
	}
}
