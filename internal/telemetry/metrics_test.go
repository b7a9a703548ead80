package telemetry_test

import (
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/providers/fake"
)

func (d *deployment) scrape() string {
	status, text := d.call(http.MethodGet, "/metrics", nil, http.Header{})
	require.Equal(d, http.StatusOK, status, text)
	return text
}

// awaitSeries waits for one scrape to have a line that matches each pattern.
func (d *deployment) awaitSeries(patterns string) {
	d.Helper()
	require.EventuallyWithT(d, func(t *assert.CollectT) {
		text := d.scrape()
		for pattern := range strings.Lines(strings.TrimSpace(patterns)) {
			pattern = strings.TrimSpace(pattern)
			assert.True(t, regexp.MustCompile(`(?m)^synchint_`+pattern+`$`).MatchString(text), pattern)
		}
	}, patience, tick)
}

func TestMetricsCountWhatHappened(t *testing.T) {
	t.Parallel()
	d := serve(t)
	held := make(chan struct{})
	d.change("", d.enroll("slow", fake.Accept.HeldUntil(held)))
	d.awaitSeries(`
		sends_in_flight{slot="ios"} 1
		sends_limit{slot="ios"} 7
		send_outcomes_total{outcome="accepted",slot="ios"} 0`)
	close(held)

	d.change("", d.enroll("plain"), d.enroll("dead", fake.DeadToken), d.enroll("lost", fake.Unavailable), d.enroll("denied"), d.enroll("unknown"))
	require.NoError(t, d.Broker.Conn.Publish("synchint.work.outcomes", []byte("not a parcel")))
	d.awaitSeries(`
		stage_items_total{stage="invalidate"} 2
		stage_parcels_total{stage="coalesce"} 2
		stage_items_total{stage="dispatch-ios"} 4
		stage_items_total{stage="receipts"} 4
		stage_duration_seconds_count{stage="prepare"} [1-9]\d*
		stage_set_aside_total{stage="receipts"} 1
		send_outcomes_total{outcome="accepted",slot="ios"} 2
		send_outcomes_total{outcome="token_dead",slot="ios"} 1
		send_outcomes_total{outcome="uncertain",slot="ios"} 1
		send_duration_seconds_count{slot="ios"} 4
		sends_in_flight{slot="ios"} 0
		attempts_denied_total{reason="unauthorized",slot="ios"} 1
		attempts_deferred_total{reason="authority_unavailable",slot="ios"} [1-9]\d*
		attempts_quarantined_total{reason="uncertain"} 1
		quarantine_size 1
		backlog{step="retry"} 1
		slot_breaker{slot="ios"} 0
		authority_breaker 0
		dependency_up{dependency="nats"} 1
		dependency_up{dependency="postgres"} 1`)

	// What a crashed sender, a wiped stream, a long outage and a sick provider leave behind.
	d.exec(`
		WITH submitted AS (
			UPDATE synchint.attempt_spans SET state = 'submitted', claim = gen_random_uuid() WHERE state = 'accepted' RETURNING *)
		INSERT INTO synchint.claims SELECT claim, now(), ARRAY[first_id], ARRAY[last_id] FROM submitted;
		INSERT INTO synchint.parcels (feed, slot, size, intents, stream, sequence, created_at, published_at)
		SELECT 'intents', '', 1, ARRAY[ROW(1, now(), gen_random_uuid(), 1, 't', 't', 1, '{r}', NULL, NULL, NULL)::synchint.outbox],
			'wiped', 1, now() - interval '1 minute', now() - interval '1 minute';
		UPDATE synchint.attempt_spans SET deadline = now();
		INSERT INTO synchint.breakers VALUES ('ios', 1, 'timeout', now(), now() + '1 hour', now() + '2 hours')`)
	d.awaitSeries(`
		attempts_quarantined_total{reason="no_outcome"} 2
		parcels_redriven_total 1
		attempts_expired_total 1
		slot_breaker{slot="ios"} 2`)

	d.exec(`ALTER TABLE synchint.intent_keys RENAME TO away`)
	d.change("", private+"nobody")
	d.awaitSeries(`
		stage_errors_total{stage="coalesce"} [1-9]\d*
		consumer_lag{stage="coalesce"} 1
		backlog_age_seconds{step="coalesce"} [1-9].*`)

	text := d.scrape()
	d.assertNoSecret(text)
	assert.NotContains(t, text, "delivered", "P11")
	t.Run("the dashboard, the alerts and the manual use these names", func(t *testing.T) { checkNames(t, text) })
}

func TestAProcessWithoutTheAPIHasMetricsAndReportsOutages(t *testing.T) {
	t.Parallel()
	d := serve(t, "sweeper")
	d.exec(`SELECT synchint.notify('t', 'topic', 1, '{a,b,c}')`)
	d.awaitSeries(`backlog{step="relay"} 3`)
	status, _ := d.call(http.MethodGet, "/console", nil, http.Header{})
	assert.Equal(t, http.StatusNotFound, status)

	d.exec(`ALTER SCHEMA synchint RENAME TO away`)
	d.Broker.Conn.Close()
	d.awaitSeries(`
		dependency_up{dependency="postgres"} 0
		dependency_up{dependency="nats"} 0`)
	assert.NotRegexp(t, `synchint_(backlog|consumer_lag|slot_breaker)`, d.scrape(), "unknown is not zero")
}

func TestPostgresIsAskedOnlyByScrapesAndNotByEach(t *testing.T) {
	t.Parallel()
	d := serve(t, "http")
	// Only a status reads this table here, and the sequence counts the reads.
	d.exec(`CREATE SEQUENCE reads; SELECT nextval('reads'); DROP TABLE synchint.set_aside;
		CREATE VIEW synchint.set_aside AS SELECT now() AS recorded_at, nextval('reads')`)
	reads := func() (count int) {
		require.NoError(t, d.pool.QueryRow(t.Context(), `SELECT last_value - 1 FROM reads`).Scan(&count))
		return count
	}
	assert.Never(t, func() bool { return reads() > 0 }, time.Second, tick)
	start := time.Now()
	for range 30 {
		d.scrape()
	}
	assert.Positive(t, reads())
	assert.LessOrEqual(t, reads(), 1+int(time.Since(start).Seconds()))
}
