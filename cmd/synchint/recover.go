package main

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/internal/config"
)

type recoverCmd struct {
	jsonFlag
}

func (recoverCmd) Help() string {
	return "A restored database has forgotten the sends made since its backup, so any unfinished attempt " +
		"may already have gone out. Stop every synchint process, run this, then start them again."
}

func (c recoverCmd) Run(ctx context.Context, env *environment) error {
	return env.withDatabase(ctx, func(_ *config.File, pool *pgxpool.Pool) error {
		count, err := synchint.Recover(ctx, pool)
		if err != nil {
			return err
		}
		if c.JSON {
			return printJSON(env.stdout, map[string]int{"quarantined": count})
		}
		_, err = fmt.Fprintf(env.stdout, "Quarantined %d unfinished attempts. Dispatch may start.\n", count)
		return err
	})
}
