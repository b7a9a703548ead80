package promises

import (
	"slices"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/providers"
	"github.com/synchint/synchint/providers/fake"
)

// leaveTraces gives recipients whose names start with "gone" something in every table, and work at
// every point on its way. The work of "stays" is in the outbox, and shares its intents with them.
func (w *world) leaveTraces() (gone []string, inFlight *gate) {
	gone = []string{"gone-reconciled", "gone-in-flight", "gone-batch", "gone-intent", "gone-closed", "gone-prepared", "gone-outbox"}
	w.enroll("stays", "gone-reconciled", "gone-in-flight", "gone-batch", "gone-outbox")
	w.script("gone-reconciled", fake.Unavailable)
	plain := w.config.Slots["ios"]
	inFlight = w.holdAcceptances()
	w.config.NATS = connect(w.t, w.server)
	w.start("dispatch")
	sender := w.config.NATS
	w.config.NATS, w.config.Slots["ios"] = w.conn, plain
	stop := w.start(append(toPrepared, "receipts")...)
	w.edit("gone-reconciled", "gone-in-flight")
	inFlight.await(1)
	w.awaitCount(1, "synchint.attempts WHERE state = 'quarantined'")
	_, err := w.reconcile("gone-reconciled", 1, providers.Accepted)
	require.NoError(w.t, err)
	stop()
	sender.Close() // it keeps its send in flight, and takes no more

	w.strandWork("gone-intent", "gone-closed", "gone-prepared")
	w.exec(`INSERT INTO synchint.batch_topics (device_id, due_at, topic, tenant, slot, revision)
		SELECT id, now(), 'doc', tenant, slot, 1 FROM synchint.devices WHERE recipient = 'gone-batch'`)
	w.synced("gone-batch", "other", 1)
	w.exec(`SELECT synchint.next_revision('acme', 'doc'),
		synchint.notify('acme', 'doc', 100, '{gone-outbox,stays}'), synchint.notify('acme', 'doc', 101, '{stays}', 'gone-outbox', 'phone')`)
	return gone, inFlight
}

func TestForgottenRecipientLeavesNothingBehind(t *testing.T) {
	w := newWorld(t)
	gone, inFlight := w.leaveTraces()
	for _, table := range []string{"devices", "outbox", "parcels"} {
		require.Regexp(t, table+" .*gone-", w.dump())
	}
	for _, recipient := range gone {
		w.inTx(func(tx pgx.Tx) error { return synchint.Forget(w.ctx, tx, tenant, recipient) })
	}
	assert.NotContains(t, w.dump(), "gone-")
	for _, table := range []string{"attempt_records", "batch_topics", "watermarks", "reconciliations"} {
		assert.Zero(t, w.count("synchint."+table), table)
	}

	// Old work must not reach someone who signs up under the same name.
	before := w.submissions()
	w.enroll(gone...)
	inFlight.open()
	w.start()
	w.await("stays accepted 1")
	w.drain()
	assert.Equal(t, []string{"stays accepted 1"}, w.attempts())
	assert.Equal(t, slices.Repeat([]int{0}, len(gone)), w.sentTo(gone...))
	assert.Equal(t, before+1, w.submissions())
}

func TestForgottenTenantLeavesNothingBehind(t *testing.T) {
	w := newWorld(t)
	_, inFlight := w.leaveTraces()
	neighbour := phoneOf("stays")
	neighbour.Tenant = "other"
	require.NoError(t, w.devices().Enroll(w.ctx, w.enrollment("ios", neighbour)))
	w.exec(`SELECT synchint.notify('other', 'doc', 1, '{stays}')`)
	w.inTx(func(tx pgx.Tx) error { return synchint.ForgetTenant(w.ctx, tx, tenant) })
	assert.NotContains(t, w.dump(), tenant)

	before := w.submissions()
	inFlight.open()
	w.start()
	w.await("stays accepted 1")
	w.drain()
	assert.NotContains(t, w.dump(), tenant)
	assert.Equal(t, before+1, w.submissions())
}
