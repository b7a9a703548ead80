package main

import (
	"context"
	"fmt"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/internal/config"
	"github.com/synchint/synchint/providers"
)

type reconcileCmd struct {
	Tenant   string    `arg:"" help:"The attempt's tenant."`
	Attempt  uuid.UUID `arg:"" help:"The attempt's id."`
	Try      int       `required:"" help:"The try that the evidence is about: the attempt's count of tries."`
	Outcome  string    `required:"" enum:"accepted,refused" help:"accepted settles it; refused allows another try."`
	Evidence string    `required:"" help:"How the outcome is known, such as a line of the provider's delivery log."`
	By       string    `env:"USER,LOGNAME" default:"cli" help:"Who vouches for it."`
	jsonFlag
}

func (c reconcileCmd) Run(ctx context.Context, env *environment) error {
	evidence := synchint.Evidence{Tenant: c.Tenant, Attempt: c.Attempt, Try: c.Try, Outcome: providers.Refused, Text: c.Evidence, GivenBy: c.By}
	if c.Outcome == providers.Accepted.String() {
		evidence.Outcome = providers.Accepted
	}
	return env.withDatabase(ctx, func(_ *config.File, pool *pgxpool.Pool) error {
		state, err := synchint.Reconcile(ctx, pool, evidence)
		if err != nil {
			return err
		}
		if c.JSON {
			return printJSON(env.stdout, map[string]string{"id": c.Attempt.String(), "state": state})
		}
		if state == "refused" {
			state = "refused, and will be tried again"
		}
		_, err = fmt.Fprintf(env.stdout, "The evidence is recorded. The attempt is now %s.\n", state)
		return err
	})
}
