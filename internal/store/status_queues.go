package store

import "github.com/jackc/pgx/v5"

// maxCounted bounds the rows that one count reads.
const maxCounted = `10000`

// queue says how to read waiting work along an index. The index is in parts, such as one per slot.
type queue struct {
	// parts selects a row "part" for each.
	parts string
	// rows selects one part's work, oldest first, as (size, since). Another tenant's has no size.
	rows string
}

// step is a queue read for all tenants, or for those in $1.
type step struct {
	name, unit     string
	all, ofTenants queue
}

// noSorts goes before a query of a queue: a sort would read all of it to return its head.
const noSorts = `SET LOCAL enable_sort = off`

// count queues a query for (count, whether it stopped early, age of the oldest in seconds). The head
// of every part is read too, so the age is right even when the count stops in the first part.
func (s step) count(batch *pgx.Batch, tenants []string) *pgx.QueuedQuery {
	q, args := s.all, []any{}
	if len(tenants) > 0 {
		q, args = s.ofTenants, []any{tenants}
	}
	first := func(limit string) string {
		return `SELECT work.* FROM part, LATERAL (` + q.rows + ` LIMIT ` + limit + `) work(size, since)`
	}
	return batch.Queue(`
WITH part AS MATERIALIZED (`+q.parts+`), counted AS (`+first(maxCounted)+` LIMIT `+maxCounted+`)
SELECT coalesce(sum(size), 0), count(*) = `+maxCounted+` OR (SELECT count(*) FROM part) = `+maxParts+`,
    greatest(round(extract(epoch FROM now() - least(min(since) FILTER (WHERE size IS NOT NULL),
        (SELECT min(since) FROM (`+first("1")+`) head WHERE size IS NOT NULL))), 3), 0)::float8
FROM counted`, args...)
}

const maxParts = `2000`

// distinct selects the values of an index's first column, with one lookup for each.
func distinct(table, column, where string) string {
	next := `SELECT ` + column + ` FROM synchint.` + table + ` WHERE ` + where
	order := ` ORDER BY ` + column + ` LIMIT 1`
	return `WITH RECURSIVE found AS ((` + next + order + `)
    UNION ALL SELECT later.* FROM found, LATERAL (` + next + ` AND ` + column + ` > found.` + column + order + `) later)
    SELECT * FROM found LIMIT ` + maxParts
}

const (
	stepPacing   = "pacing"
	givenTenants = `SELECT DISTINCT unnest($1::text[]) COLLATE "C" AS tenant`
	// ifGiven is the size of an attempt a.
	ifGiven = `CASE WHEN a.tenant = ANY ($1::text[]) THEN 1 END`
)

// tenantFirst is a step whose index starts with the tenant.
func tenantFirst(name, unit, table, where, size, since string) step {
	rows := `SELECT ` + size + `, ` + since + ` FROM synchint.` + table + ` WHERE ` + where + `
        AND tenant = ANY (ARRAY[part.tenant]) ORDER BY tenant, id`
	return step{name, unit, queue{distinct(table, "tenant", where), rows}, queue{givenTenants, rows}}
}

// openBatches is the step of the topics that are due, or not.
func openBatches(name, due, since string) step {
	slots := distinct("batch_topics", "slot", byDue)
	rows := func(where string) string {
		return `SELECT 1, ` + since + ` FROM synchint.batch_topics WHERE slot = part.slot AND ` + where + ` AND ` + due + ` ORDER BY due_at`
	}
	return step{name, "topics", queue{slots, rows(byDue)},
		queue{`SELECT * FROM (` + slots + `) slots, (` + givenTenants + `) tenants`, rows(byTenant + ` AND tenant = part.tenant`)}}
}

// parcels is the step that consumes a feed. A parcel mixes tenants, so items selects what parcel p holds.
func parcels(name, unit, feed, slots, items string) step {
	from := ` FROM synchint.parcels WHERE slot = part.slot AND feed = '` + feed + `' ORDER BY created_at`
	return step{name, unit, queue{slots, `SELECT size, created_at` + from},
		queue{slots, `SELECT item.*, p.created_at FROM (SELECT *` + from + ` OFFSET 0) p, LATERAL (` + items + `) item`}}
}

func attemptParcels(name, feed string) step {
	return parcels(name, "attempts", feed, distinct("parcels", "slot", "slot > ''"),
		`SELECT `+ifGiven+` FROM `+parcelSpans+`, `+attemptsOfSpan)
}

func backoffs() step {
	slots := distinct("attempt_spans", "slot", "due_at IS NOT NULL")
	rest := `, s.closed_at FROM synchint.attempt_spans s, ` + attemptsOfSpan + ` WHERE slot = part.slot AND due_at IS NOT NULL ORDER BY due_at`
	return step{"retry", "attempts", queue{slots, `SELECT 1` + rest}, queue{slots, `SELECT ` + ifGiven + rest}}
}

var (
	steps = []step{
		tenantFirst("relay", "recipients", "outbox", "true", "size", "notified_at"),
		parcels("coalesce", "recipients", "intents", `SELECT '' AS slot`,
			`SELECT CASE WHEN i.tenant = ANY ($1::text[]) THEN 1 END FROM unnest(p.intents) i, generate_series(1, i.size)`),
		openBatches(stepPacing, "due_at > now()", "opened_at"),
		openBatches("close", "due_at <= now()", "due_at"),
		attemptParcels("prepare", "closed"),
		attemptParcels("dispatch", "prepared"),
		backoffs(),
	}
	quarantine = tenantFirst("quarantine", "attempts", "attempt_records", "quarantined_at IS NOT NULL", "1", "quarantined_at")
)
