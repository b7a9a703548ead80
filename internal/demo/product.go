// Package demo plays a small product against the real pipeline, and reports what was recorded.
package demo

import (
	"context"
	"io"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/internal/config"
	"github.com/synchint/synchint/internal/sandbox"
)

const (
	schema = `
CREATE SCHEMA app;
CREATE TABLE app.members (tenant text, note text, member text, PRIMARY KEY (tenant, note, member));
CREATE FUNCTION app.may_sync(tenant text, recipient text, device text, topic text) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT EXISTS (SELECT FROM app.members m WHERE (m.tenant, m.member, m.note) = ($1, $2, $4))
$$`
	addMember    = `INSERT INTO app.members VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`
	removeMember = `DELETE FROM app.members WHERE (tenant, note, member) = ($1, $2, $3)`

	window = time.Second
)

func options(log io.Writer) sandbox.Options {
	return sandbox.Options{Schema: schema, Logger: slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelError}))}
}

// unpaced keeps the window and drops the budgets, which would hold a second push for a minute.
func unpaced() config.Pace {
	return config.Pace{Window: new(window), MinGap: new(time.Duration), Refill: new(time.Duration)}
}

// edit is the product's write: it tells a note's members, in the caller's transaction.
func edit(ctx context.Context, tx pgx.Tx, tenant, note string, by synchint.Origin) (err error) {
	intent := synchint.Intent{Tenant: tenant, Topic: note, Origin: by}
	if intent.Revision, err = synchint.NextRevision(ctx, tx, tenant, note); err != nil {
		return err
	}
	err = tx.QueryRow(ctx, `SELECT ARRAY(SELECT member FROM app.members WHERE tenant = $1 AND note = $2)`, tenant, note).Scan(&intent.Recipients)
	if err != nil {
		return err
	}
	return synchint.Notify(ctx, tx, intent)
}
