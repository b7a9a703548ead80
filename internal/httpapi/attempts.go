package httpapi

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
	"github.com/google/uuid"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/internal/store"
	"github.com/synchint/synchint/providers"
)

type attemptsRequest struct {
	TenantPath
	State     string `query:"state" doc:"Only attempts in this state, such as quarantined."`
	Recipient string `query:"recipient" doc:"Only this recipient's attempts."`
	Cursor    string `query:"cursor" doc:"The next_cursor of the page before."`
	Limit     int    `query:"limit" minimum:"1" maximum:"500" default:"50"`
}

type evidence struct {
	Try      int32  `json:"try" minimum:"1" doc:"The attempt's tries, so that old evidence cannot speak for a new try."`
	Outcome  string `json:"outcome" enum:"accepted,refused"`
	Evidence string `json:"evidence" doc:"How the outcome is known, in at most 4096 bytes. It is stored and shown, so leave tokens out."`
}

type reconcileRequest struct {
	AttemptPath
	Body evidence
}

type reconciled struct {
	State string `json:"state" enum:"accepted,refused,failed,expired" doc:"The attempt's new state. Only refused leads to another try."`
}

func (a *api) routeAttempts() {
	route(a, huma.Operation{OperationID: "list-attempts", Method: http.MethodGet, Path: tenantPath + "/attempts",
		Summary:     "List attempts",
		Description: "Newest first. A page may be short or empty; only the last has no next_cursor.",
	}, shortTimeout, func(ctx context.Context, in *attemptsRequest) (*reply[store.AttemptPage], error) {
		return replyWith(a.store.ListAttempts(ctx,
			store.AttemptFilter{Tenant: in.Tenant, Recipient: in.Recipient, State: in.State, Cursor: in.Cursor, Limit: in.Limit}))
	})
	route(a, huma.Operation{OperationID: "get-attempt", Method: http.MethodGet, Path: attemptPath,
		Summary: "Get an attempt and its reconciliations",
	}, shortTimeout, func(ctx context.Context, in *AttemptPath) (*reply[store.AttemptDetail], error) {
		id, err := in.attempt()
		if err != nil {
			return nil, err
		}
		return replyWith(a.store.Attempt(ctx, in.Tenant, id))
	})
	route(a, huma.Operation{OperationID: "reconcile", Method: http.MethodPost, Path: attemptPath + "/reconcile",
		Summary: "Settle a quarantined try with evidence",
		Description: "Evidence of refusal allows another try, within the original budget and deadline. " +
			"If the attempt is not quarantined on that try, the reply is 409 and nothing is granted.",
	}, shortTimeout, a.reconcile)
}

func (p AttemptPath) attempt() (uuid.UUID, error) {
	id, err := uuid.Parse(p.ID)
	if err != nil {
		return id, store.Invalid("id must be an attempt's id, which is a UUID")
	}
	return id, nil
}

func (a *api) reconcile(ctx context.Context, in *reconcileRequest) (*reply[reconciled], error) {
	id, err := in.attempt()
	if err != nil {
		return nil, err
	}
	state, err := synchint.Reconcile(ctx, a.Pool, synchint.Evidence{Tenant: in.Tenant, Attempt: id, Try: int(in.Body.Try),
		Outcome: providers.ParseClass(in.Body.Outcome), Text: in.Body.Evidence, GivenBy: ctx.Value(keyName{}).(string)})
	return replyWith(reconciled{state}, err)
}
