package promises

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	natsgo "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/invalidation"
)

// patience is generous, and still under the minute after which any parcel is re-driven regardless.
const patience = 40 * time.Second

// poll stays on the test's goroutine, so that the condition may use require.
func poll(holds func() bool) bool {
	for start := time.Now(); !holds(); time.Sleep(min(10*time.Millisecond+time.Since(start)/20, 100*time.Millisecond)) {
		if time.Since(start) > patience {
			return false
		}
	}
	return true
}

func (db *database) until(what string, holds func() bool) {
	db.t.Helper()
	require.True(db.t, poll(holds), "gave up waiting until %s", what)
}

// texts returns each row as its columns joined by spaces, sorted, leaving out NULLs.
func (db *database) texts(columns, from string, args ...any) []string {
	db.t.Helper()
	rows, _ := db.pool.Query(db.ctx, `SELECT concat_ws(' ', `+columns+`) COLLATE "C" FROM `+from+` ORDER BY 1`, args...)
	texts, err := pgx.CollectRows(rows, pgx.RowTo[string])
	require.NoError(db.t, err)
	return texts
}

func (db *database) count(from string, args ...any) (count int) {
	db.t.Helper()
	require.NoError(db.t, db.pool.QueryRow(db.ctx, `SELECT count(*) FROM `+from, args...).Scan(&count))
	return count
}

func (db *database) awaitCount(want int, from string) {
	db.t.Helper()
	if !poll(func() bool { return db.count(from) == want }) {
		require.Equal(db.t, want, db.count(from), from)
	}
}

// attempts lists every attempt as "recipient state tries reason".
func (db *database) attempts() []string {
	db.t.Helper()
	return db.texts("recipient, state, tries, reason", "synchint.attempts")
}

// await waits until the attempts are exactly these.
func (db *database) await(want ...string) {
	db.t.Helper()
	db.awaitDoing(func() {}, want)
}

// awaitRetries is await with every backoff cut short.
func (db *database) awaitRetries(want ...string) {
	db.t.Helper()
	db.awaitDoing(db.skipBackoffs, want)
}

func (db *database) skipBackoffs() {
	db.exec(`UPDATE synchint.attempt_spans SET due_at = now() WHERE last_id IN (
		SELECT last_id FROM synchint.attempt_spans WHERE due_at > now() FOR UPDATE SKIP LOCKED)`)
}

func (db *database) awaitDoing(meanwhile func(), want []string) {
	db.t.Helper()
	want = slices.Sorted(slices.Values(want))
	if !poll(func() bool { meanwhile(); return slices.Equal(want, db.attempts()) }) {
		require.Equal(db.t, want, db.attempts())
	}
}

// each gives the recipients the same ending, for await.
func each(recipients []string, ending string) []string {
	attempts := make([]string, len(recipients))
	for i, recipient := range recipients {
		attempts[i] = recipient + " " + ending
	}
	return attempts
}

// outliveSubmissions waits until the sweeper has judged every submission so far.
func (db *database) outliveSubmissions() {
	db.t.Helper()
	db.exec(`UPDATE synchint.claims SET stale_at = now()`)
	db.awaitCount(0, "synchint.claims")
}

// dump returns every row of every table, each after its table's name. Bytes show as hex.
func (db *database) dump() string {
	db.t.Helper()
	var rows []string
	for _, table := range db.texts("tablename", "pg_tables WHERE schemaname = 'synchint'") {
		rows = append(rows, db.texts("'"+table+"', t", "synchint."+table+" t")...)
	}
	return strings.Join(rows, "\n")
}

func (w *world) jetStream() jetstream.JetStream {
	js, err := jetstream.New(w.conn)
	require.NoError(w.t, err)
	return js
}

func (w *world) stream() jetstream.Stream {
	w.t.Helper()
	stream, err := w.jetStream().Stream(w.ctx, invalidation.DefaultNamespace)
	require.NoError(w.t, err)
	return stream
}

func (w *world) deleteStream() {
	w.t.Helper()
	require.NoError(w.t, w.jetStream().DeleteStream(w.ctx, invalidation.DefaultNamespace))
}

func (w *world) messages() (messages []*jetstream.RawStreamMsg) {
	w.t.Helper()
	stream := w.stream()
	for sequence := range stream.CachedInfo().State.LastSeq {
		message, err := stream.GetMsg(w.ctx, sequence+1)
		require.NoError(w.t, err)
		messages = append(messages, message)
	}
	return messages
}

func (w *world) publish(subject string, payload []byte) {
	w.t.Helper()
	_, err := w.jetStream().Publish(w.ctx, subject, payload)
	require.NoError(w.t, err)
}

// drain waits until nothing is on its way, so that what has not happened by then will not. Every
// stage must be running. Batches that are not due yet do not count.
func (w *world) drain() {
	w.t.Helper()
	w.until("the pipeline is idle", func() bool {
		stream := w.stream()
		consumers := stream.ListConsumers(w.ctx)
		idle := true
		for consumer := range consumers.Info() {
			idle = idle && consumer.NumPending == 0 && consumer.NumAckPending == 0
		}
		require.NoError(w.t, consumers.Err())
		return idle && w.count(`(SELECT FROM synchint.outbox UNION ALL SELECT FROM synchint.parcels
			UNION ALL SELECT FROM synchint.batch_topics WHERE due_at <= now() OR held_for = 'previous_attempt'
			UNION ALL SELECT FROM synchint.attempt_spans WHERE due_at IS NOT NULL) work`) == 0 &&
			w.stream().CachedInfo().State.LastSeq == stream.CachedInfo().State.LastSeq
	})
}

// listen subscribes to all invalidations. next waits for one.
func (w *world) listen() (next func() (subject string, event invalidation.Event)) {
	subscription := w.subscribe(invalidation.DefaultNamespace + ".inv.>")
	return func() (subject string, event invalidation.Event) {
		w.t.Helper()
		message, err := subscription.NextMsg(patience)
		require.NoError(w.t, err)
		require.NoError(w.t, json.Unmarshal(message.Data, &event))
		return strings.TrimPrefix(message.Subject, invalidation.DefaultNamespace+".inv."), event
	}
}

func (w *world) subscribe(subject string) *natsgo.Subscription {
	subscription, err := w.conn.SubscribeSync(subject)
	require.NoError(w.t, err)
	return subscription
}
