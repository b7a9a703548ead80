package main

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/internal/config"
)

type migrateCmd struct {
	Check bool `help:"Change nothing, and fail if a migration is missing."`
}

func (c migrateCmd) Run(ctx context.Context, env *environment) error {
	step := synchint.Migrate
	if c.Check {
		step = synchint.CheckSchema
	}
	return env.withPool(ctx, func(_ *config.File, pool *pgxpool.Pool) error {
		if err := step(ctx, pool); err != nil {
			return err
		}
		fmt.Fprintln(env.stdout, "The synchint schema is up to date.")
		return nil
	})
}
