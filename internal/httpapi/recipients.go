package httpapi

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/internal/store"
	"github.com/synchint/synchint/invalidation/edgeauth"
)

func (a *api) routeRecipients() {
	route(a, huma.Operation{OperationID: "explain", Method: http.MethodGet, Path: recipientPath + "/devices",
		Summary:     "Explain a recipient's devices",
		Description: "Why each has or has not been woken, with its open batch, last sync and recent attempts.",
	}, shortTimeout, func(ctx context.Context, in *RecipientPath) (*reply[synchint.Explanation], error) {
		return replyWith(synchint.Explain(ctx, a.Pool, in.Tenant, in.Recipient))
	})
	route(a, huma.Operation{OperationID: "grant-edge-token", Method: http.MethodPost, Path: recipientPath + "/edge-token",
		Summary:     "Mint an edge token",
		Description: "With it, a client that you have authenticated can read this recipient's invalidations and nothing else.",
	}, shortTimeout, a.grant)
	route(a, huma.Operation{OperationID: "forget-recipient", Method: http.MethodDelete, Path: recipientPath,
		Summary:     "Forget a recipient",
		Description: "Erases its devices, batches and attempts, and takes it out of work in flight.",
	}, longTimeout, func(ctx context.Context, in *RecipientPath) (*noReply, error) {
		return nil, a.call.Forget(ctx, in.Tenant, in.Recipient)
	})
	route(a, huma.Operation{OperationID: "forget-tenant", Method: http.MethodDelete, Path: tenantPath,
		Summary:     "Forget a tenant",
		Description: "Forgets all its recipients, and erases its next_revision counters.",
	}, longTimeout, func(ctx context.Context, in *TenantPath) (*noReply, error) {
		return nil, a.call.ForgetTenant(ctx, in.Tenant)
	})
}

func (a *api) grant(_ context.Context, in *RecipientPath) (*reply[edgeauth.Grant], error) {
	if err := store.CheckIDs("tenant", in.Tenant, "recipient", in.Recipient); err != nil {
		return nil, err
	}
	if a.Edge == nil {
		return nil, huma.Error404NotFound(`the edge is not configured; add edge: {listen: "127.0.0.1:8081"} to the configuration file`)
	}
	return replyWith(a.Edge.Grant(in.Tenant, in.Recipient))
}
