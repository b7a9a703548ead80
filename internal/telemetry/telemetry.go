// Package telemetry builds the binary's exporters: Prometheus text for metrics, and OTLP over HTTP
// for traces. The library links neither; it takes providers from its caller.
package telemetry

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/exemplar"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
)

// flushTimeout bounds how long a collector that is down can hold up a stop.
const flushTimeout = 3 * time.Second

// Telemetry is one process's providers. None is registered globally.
type Telemetry struct {
	MeterProvider  metric.MeterProvider
	TracerProvider trace.TracerProvider
	// Metrics answers a Prometheus scrape.
	Metrics http.Handler
	// Close sends the spans that are still buffered.
	Close func()
}

// New exports traces only if the standard OTEL_ variables name an endpoint.
func New(ctx context.Context, logger *slog.Logger) (*Telemetry, error) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	reader, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithoutScopeInfo(), otelprometheus.WithoutTargetInfo())
	if err != nil {
		return nil, err
	}
	t := &Telemetry{
		MeterProvider:  sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader), sdkmetric.WithExemplarFilter(exemplar.AlwaysOffFilter)),
		TracerProvider: noop.NewTracerProvider(),
		Metrics:        promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		Close:          func() {},
	}
	if !tracesWanted(logger) {
		return t, nil
	}
	tracer, err := newTracerProvider(ctx)
	if err != nil {
		return nil, fmt.Errorf("the OTEL_ environment variables: %w", err)
	}
	t.TracerProvider, t.Close = tracer, func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
		defer cancel()
		if err := tracer.Shutdown(ctx); err != nil {
			logger.Warn("the last spans were not exported", "error", err)
		}
	}
	return t, nil
}

func tracesWanted(logger *slog.Logger) bool {
	setting := func(name string) string {
		return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
	}
	switch {
	case setting("ENDPOINT") == "", strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true"), os.Getenv("OTEL_TRACES_EXPORTER") == "none":
		return false
	case setting("PROTOCOL") == "grpc": // often set for a whole cluster, so it must not stop the process
		logger.Warn("traces are off: synchint exports OTLP over HTTP, not gRPC; " +
			"set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf and use the collector's HTTP port, usually 4318")
		return false
	default:
		return true
	}
}

func newTracerProvider(ctx context.Context) (*sdktrace.TracerProvider, error) {
	service, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", "synchint")), resource.WithFromEnv())
	if err != nil {
		return nil, err
	}
	exporter, err := otlptracehttp.New(ctx)
	if err != nil {
		return nil, err
	}
	return sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(service)), nil
}
