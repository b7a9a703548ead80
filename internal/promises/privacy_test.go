package promises

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/providers"
	"github.com/synchint/synchint/providers/apns"
	"github.com/synchint/synchint/providers/fake"
)

// P7, P8 and P11: what a push, a record and a metric may say.

// The fakes refuse a body that is not exactly the hint, and a collapse id that is not the constant.
func TestPushCarriesNothingOfTheProducts(t *testing.T) {
	w := newWorld(t)
	w.addSlot("android")
	w.addSlot("expo")
	slots := []string{"ios", "android", "expo"}
	for _, slot := range slots {
		w.enrollIn(slot, slot)
	}
	w.start()
	w.notify(intent("divorce-papers", 42, slots...))
	w.await(each(slots, "accepted 1")...)
	for _, slot := range slots {
		submissions := w.servers[slot].All()
		require.Len(t, submissions, 1)
		assert.Empty(t, submissions[0].Violation)
	}
}

// recordMetrics applies to Services started later. read returns every name, label and description.
func (w *world) recordMetrics() (read func() string) {
	reader := sdkmetric.NewManualReader()
	w.config.MeterProvider = sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
	return func() string {
		var metrics metricdata.ResourceMetrics
		require.NoError(w.t, reader.Collect(w.ctx, &metrics))
		return asJSON(w.t, metrics.ScopeMetrics)
	}
}

func TestNoTokenOrCredentialLeavesItsPlace(t *testing.T) {
	w := newWorld(t)
	w.addSlot("android")
	w.addSlot("expo")
	metrics, spans := w.recordMetrics(), tracetest.NewInMemoryExporter()
	w.config.TracerProvider = sdktrace.NewTracerProvider(sdktrace.WithSyncer(spans))
	traffic := w.subscribe(">")
	w.enroll("careless", "panicking")
	careless, panicking := w.tokenOf("careless"), w.tokenOf("panicking")
	w.intercept(func(ctx context.Context, pushes []providers.Push, send sendFunc) []providers.Outcome {
		switch pushes[0].Token.Reveal() {
		case careless:
			return []providers.Outcome{{Class: providers.RefusedFinal, PauseTarget: true, Reason: careless, Group: careless}}
		case panicking:
			panic(fmt.Errorf("cannot send to %s", panicking))
		}
		return send(ctx, pushes)
	})
	w.start()

	// One at a time and with successes between, so that each meets its own answer and no breaker opens.
	sendTo := func(recipient string) {
		w.exec(`SELECT synchint.notify('acme', 'doc', 1, ARRAY[$1], NULL, NULL, '00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01')`, recipient)
		w.awaitCount(1, "synchint.attempts WHERE tries > 0 AND state <> 'submitted' AND recipient = '"+recipient+"'")
	}
	sendTo("careless")
	sendTo("panicking")
	for slot := range w.servers {
		for _, reply := range []fake.Reply{fake.Accept, fake.LostResponse, fake.DeadToken, fake.Unavailable, fake.Rejected} {
			recipient := slot + "-" + reply.Name
			w.enrollIn(slot, recipient)
			w.script(recipient, reply)
			sendTo(recipient)
		}
	}
	w.drain()

	var broker strings.Builder
	for message, err := traffic.NextMsg(0); err == nil; message, err = traffic.NextMsg(0) {
		fmt.Fprintln(&broker, message.Subject, message.Header, string(message.Data))
	}
	places := map[string]string{"broker": broker.String(), "log": w.log.String(), "metrics": metrics(),
		"traces": asJSON(t, spans.GetSpans()), "tables": w.dump()}
	secrets := []string{careless, panicking}
	for _, server := range w.servers {
		for _, submission := range server.All() {
			_, credential, _ := strings.Cut(submission.Credential, " ")
			secrets = append(secrets, submission.Token, credential)
		}
	}
	for place, text := range places {
		require.Contains(t, text, "ios", "%s were captured", place)
		for _, secret := range secrets {
			assert.False(t, strings.Contains(text, secret) || strings.Contains(text, hex.EncodeToString([]byte(secret))), "a secret is in the %s", place)
		}
	}
}

func TestAttemptIsNotSentUnderAnotherIdentity(t *testing.T) {
	w := newWorld(t)
	w.strandWork("unclosed", "registered", "prepared")
	w.changeSlot("ios", func(slot *synchint.Slot) { slot.Provider = w.apnsIn(apns.Sandbox) })
	w.start()
	w.await("unclosed accepted 1", "registered denied 0 slot_changed", "prepared denied 0 slot_changed")
	assert.Equal(t, []int{1, 0, 0}, w.sentTo("unclosed", "registered", "prepared"))
}

func TestAcceptedIsNotCalledDeliveredOrTakenForSynced(t *testing.T) {
	w := newWorld(t)
	metrics := w.recordMetrics()
	w.enroll("ann")
	w.start()
	w.notify(intent("doc", 9, "ann"))
	w.await("ann accepted 1")
	w.notify(intent("doc", 8, "ann"))
	w.await("ann accepted 1", "ann accepted 1")

	names := w.texts("name", `(SELECT enumlabel AS name FROM pg_enum
		UNION ALL SELECT table_name || '.' || column_name FROM information_schema.columns WHERE table_schema = 'synchint') names`)
	for _, words := range []string{strings.Join(names, " "), metrics()} {
		assert.Contains(t, words, "accepted")
		assert.NotRegexp(t, `(?i)[._" ]delivered[._" ]`, strings.ReplaceAll(words, "not delivered", "")+" ")
	}
}

func asJSON[T any](t *testing.T, value T) string {
	text, err := json.Marshal(value)
	require.NoError(t, err)
	return string(text)
}
