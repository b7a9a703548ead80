package dispatch

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/synchint/synchint/providers"
)

// startSpans continues the traces of the transactions that caused these pushes. A push that
// coalesced several is a child of the first and links to the others. One with none gets no span.
func (d *Dispatcher) startSpans(r request) (end func([]providers.Outcome)) {
	var spans map[int]trace.Span
	for i := range r.pushes {
		c := &r.candidates[r.from+i]
		if len(c.Traceparents) == 0 {
			continue
		}
		var links []trace.Link
		for _, other := range c.Traceparents[1:] {
			links = append(links, trace.LinkFromContext(continued(other)))
		}
		if spans == nil {
			spans = map[int]trace.Span{}
		}
		_, spans[i] = d.config.Tracer.Start(continued(c.Traceparents[0]), "synchint.push",
			trace.WithSpanKind(trace.SpanKindClient), trace.WithLinks(links...), trace.WithAttributes(
				attribute.String("synchint.slot", c.Slot), attribute.String("synchint.provider", d.info.Name),
				attribute.String("synchint.attempt", c.Attempt.String()), attribute.Int("synchint.try", c.Try)))
	}
	return func(results []providers.Outcome) {
		for i, span := range spans {
			span.SetAttributes(attribute.String("synchint.outcome", results[i].Class.String()))
			if results[i].Class != providers.Accepted {
				span.SetStatus(codes.Error, results[i].Reason)
			}
			span.End()
		}
	}
}

func continued(traceparent string) context.Context {
	return propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{"traceparent": traceparent})
}
