package console

import (
	"strconv"

	"github.com/google/uuid"

	"github.com/synchint/synchint/internal/store"
	"github.com/synchint/synchint/providers"
)

// maxTenantsListed also bounds each one's count.
const maxTenantsListed = 100

// quarantinePage has Tenants to choose from, or one tenant's attempts.
type quarantinePage struct {
	Tenants     []store.TenantCount
	MoreTenants bool
	store.AttemptPage
}

func (c *console) quarantine(v visit) (result, error) {
	if v.tenant == "" {
		tenants, err := c.store.QuarantinedTenants(v.Context(), maxTenantsListed)
		return result{page: quarantinePage{Tenants: tenants, MoreTenants: len(tenants) == maxTenantsListed}}, err
	}
	attempts, err := c.store.ListAttempts(v.Context(), store.AttemptFilter{Tenant: v.tenant, State: "quarantined", Cursor: v.FormValue("cursor")})
	return result{page: quarantinePage{AttemptPage: attempts}}, err
}

type attemptPage struct {
	store.AttemptDetail
	// Outcome and Evidence keep what was typed into a form that was refused.
	Outcome, Evidence string
}

func (c *console) loadAttempt(v visit) (attemptPage, error) {
	id, err := uuid.Parse(v.FormValue("id"))
	if err != nil {
		return attemptPage{}, store.Invalid("id must be an attempt's id, which is a UUID")
	}
	detail, err := c.store.Attempt(v.Context(), v.tenant, id)
	return attemptPage{detail, v.PostFormValue("outcome"), v.PostFormValue("evidence")}, err
}

func (c *console) attempt(v visit) (result, error) {
	page, err := c.loadAttempt(v)
	return result{page: page}, err
}

func (c *console) reconcile(v visit) (result, error) {
	page, err := c.loadAttempt(v)
	if err != nil {
		return result{}, err
	}
	try, _ := strconv.Atoi(v.PostFormValue("try")) // Reconcile refuses zero
	if _, err := c.store.Reconcile(v.Context(), store.Evidence{Tenant: v.tenant, Attempt: page.ID, Try: try,
		Outcome: providers.ParseClass(page.Outcome), Text: page.Evidence, GivenBy: v.key.Name}); err != nil {
		return result{page: page, problem: err}, nil
	}
	return result{redirect: link("attempt", "tenant", v.tenant, "id", page.ID.String())}, nil
}
