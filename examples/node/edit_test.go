//go:build node

package node_test

import (
	"os"
	"os/exec"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/internal/localpg/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// The version is above 2^53, where a JavaScript number would round it.
const tables = `
CREATE SCHEMA app;
CREATE TABLE app.notes (tenant text, id text, body text, version bigint, PRIMARY KEY (tenant, id));
CREATE TABLE app.members (tenant text, note text, member text, PRIMARY KEY (tenant, note, member));
INSERT INTO app.notes VALUES ('acme', 'plan', '', 9007199254740992);
INSERT INTO app.members VALUES ('acme', 'plan', 'ann'), ('acme', 'plan', 'bob')`

func TestOnlyACommitLeavesAnIntent(t *testing.T) {
	pool := pgtest.Pool(t)
	require.NoError(t, synchint.Migrate(t.Context(), pool))
	_, err := pool.Exec(t.Context(), tables)
	require.NoError(t, err)
	edit := func(editor string) (string, error) {
		node := exec.CommandContext(t.Context(), "node", "edit.js", "plan", editor, "Ship it")
		node.Env = append(os.Environ(), "DATABASE_URL="+pool.Config().ConnString())
		output, err := node.CombinedOutput()
		return string(output), err
	}
	column := func(query string) []string {
		rows, _ := pool.Query(t.Context(), query)
		values, err := pgx.CollectRows(rows, pgx.RowTo[string])
		require.NoError(t, err)
		return values
	}
	const intents = `SELECT concat_ws(' ', tenant, topic, revision, recipients, origin_recipient, origin_device) FROM synchint.outbox`

	output, err := edit("eve")
	require.Error(t, err)
	require.Contains(t, output, "eve is not a member of plan")
	require.Empty(t, column(intents))
	require.Equal(t, []string{""}, column(`SELECT body FROM app.notes`))

	output, err = edit("ann")
	require.NoError(t, err, output)
	require.Equal(t, []string{"acme plan 9007199254740993 {ann,bob} ann laptop"}, column(intents))
	require.Equal(t, []string{"Ship it"}, column(`SELECT body FROM app.notes`))
}
