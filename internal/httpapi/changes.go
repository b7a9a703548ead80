package httpapi

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
	"go.opentelemetry.io/otel/propagation"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/internal/store"
)

// fewRecipients is the longest list that gets only shortTimeout, so that an outage shows promptly.
const fewRecipients = 10_000

type change struct {
	Topic      string     `json:"topic" doc:"What changed."`
	Revision   revision   `json:"revision" doc:"The topic's version, up to 2^64-1. It rises in commit order."`
	Recipients recipients `json:"recipients" nullable:"false" doc:"Who is told. An empty list does nothing."`
	Origin     *origin    `json:"origin,omitempty" doc:"The device that made the change, which is not woken by it."`
}

type origin struct {
	Recipient string `json:"recipient"`
	Device    string `json:"device"`
}

type changeRequest struct {
	TenantPath
	Traceparent string `header:"traceparent" doc:"W3C trace context, which the push's span continues."`
	Body        change
}

func (a *api) routeChanges() {
	route(a, huma.Operation{OperationID: "notify", Method: http.MethodPost, Path: tenantPath + "/changes",
		Summary:       "Report a change",
		Description:   "The change is committed before the reply. Repeating it within 24 hours sends no second push.",
		DefaultStatus: http.StatusAccepted, MaxBodyBytes: maxChangeBytes, BodyReadTimeout: longTimeout,
		Middlewares: huma.Middlewares{a.takeTurnsIfLarge},
	}, longTimeout, a.notify)
}

func (a *api) notify(ctx context.Context, in *changeRequest) (_ *noReply, err error) {
	intent := synchint.Intent{Tenant: in.Tenant, Topic: in.Body.Topic, Recipients: in.Body.Recipients}
	if intent.Revision, err = in.Body.Revision.parse(); err != nil {
		return nil, err
	}
	if intent.Recipients == nil {
		return nil, store.Invalid("recipients is required, and must be %s", recipientsForm)
	}
	if from := in.Body.Origin; from != nil {
		if intent.Origin = synchint.Origin(*from); intent.Origin == (synchint.Origin{}) {
			return nil, store.Invalid("origin needs both origin.recipient and origin.device; leave it out if no device made the change")
		}
	}
	if in.Traceparent != "" {
		ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": in.Traceparent})
	}
	if len(intent.Recipients) <= fewRecipients {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, shortTimeout)
		defer cancel()
	}
	return nil, a.Service.Notify(ctx, intent)
}
