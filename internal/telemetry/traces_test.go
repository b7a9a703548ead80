package telemetry_test

import (
	"encoding/hex"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/synchint/synchint/internal/telemetry"
	"github.com/synchint/synchint/providers/fake"
)

// collect runs a collector on loopback, and points the standard variables at it.
func collect(t *testing.T) (exports chan []byte) {
	exports = make(chan []byte, 100)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		assert.NoError(t, err)
		assert.Equal(t, "/v1/traces", r.URL.Path)
		exports <- body
	}))
	t.Cleanup(server.Close)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.URL)
	t.Setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "")
	return exports
}

func TestThePushesSpanIsInTheProductsTrace(t *testing.T) {
	const overHTTP, overSQL, parent = "11111111111111111111111111111111", "22222222222222222222222222222222", "00f067aa0ba902b7"
	exports := collect(t)
	d := serve(t)
	d.change("00-"+overHTTP+"-"+parent+"-01", d.enroll("plain"))
	d.exec(`SELECT synchint.notify($1, 'private-topic', 1, ARRAY[$2], traceparent => $3)`, tenant, d.enroll("dead", fake.DeadToken), "00-"+overSQL+"-"+parent+"-01")
	d.change("00-"+overHTTP+"-"+parent+"-00", d.enroll("unsampled"))
	d.change("", d.enroll("untraced"))
	d.awaitSeries(`stage_items_total{stage="receipts"} 4`)
	d.stop() // which must flush

	var spans []string
	for len(exports) > 0 {
		body, export := <-exports, &collector.ExportTraceServiceRequest{}
		d.assertNoSecret(string(body))
		require.NoError(t, proto.Unmarshal(body, export))
		assert.Contains(t, export.ResourceSpans[0].Resource.String(), `"synchint"`)
		for _, span := range export.ResourceSpans[0].ScopeSpans[0].Spans {
			attributes := map[string]string{}
			for _, attribute := range span.Attributes {
				attributes[attribute.Key] = attribute.Value.GetStringValue()
			}
			spans = append(spans, strings.Join([]string{span.Name, hex.EncodeToString(span.TraceId), hex.EncodeToString(span.ParentSpanId),
				attributes["synchint.slot"], attributes["synchint.outcome"]}, " "))
		}
	}
	assert.ElementsMatch(t, []string{
		"synchint.push " + overHTTP + " " + parent + " ios accepted",
		"synchint.push " + overSQL + " " + parent + " ios token_dead",
	}, spans)
}

func TestTracesAreExportedOnlyWhenAskedFor(t *testing.T) {
	for setting, want := range map[string]bool{
		"OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf": true,
		"OTEL_EXPORTER_OTLP_PROTOCOL=grpc":          false,
		"OTEL_EXPORTER_OTLP_ENDPOINT=":              false,
		"OTEL_SDK_DISABLED=true":                    false,
		"OTEL_TRACES_EXPORTER=none":                 false,
	} {
		t.Run(setting, func(t *testing.T) {
			collect(t)
			name, value, _ := strings.Cut(setting, "=")
			t.Setenv(name, value)
			exporters, err := telemetry.New(t.Context(), slog.New(slog.DiscardHandler))
			require.NoError(t, err)
			defer exporters.Close()
			// The span is never ended, so a fault here exports nothing to a default address.
			_, span := exporters.TracerProvider.Tracer("test").Start(t.Context(), "span")
			assert.Equal(t, want, span.IsRecording())
		})
	}
}
