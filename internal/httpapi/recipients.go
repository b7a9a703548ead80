package httpapi

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
)

func (a *api) routeRecipients() {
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
