package httpapi

import (
	"flag"
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/internal/localpg/pgtest"
)

var update = flag.Bool("update", false, "rewrite docs/openapi.json")

func TestTheCommittedOpenAPIDocumentIsCurrent(t *testing.T) {
	t.Parallel()
	const file = "../../docs/openapi.json"
	served := newRigOn(t, pgtest.Pool(t)).send("", "GET", "/openapi.json", nil).body + "\n"
	if *update {
		require.NoError(t, os.WriteFile(file, []byte(served), 0o644))
	}
	committed, err := os.ReadFile(file)
	require.NoError(t, err)
	require.Equal(t, string(committed), served, "run: go test ./internal/httpapi -run OpenAPI -update")
}

func TestTheViewTheSchemaAndTheManualNameTheSameStates(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	manual, err := os.ReadFile("../../docs/http-api.md")
	require.NoError(t, err)
	view := r.texts(`SELECT substring(pg_get_viewdef('synchint.device_status') FROM '(?s)CASE verdict.state(.*)AS answer')`)[0]
	var answered []any
	for _, match := range regexp.MustCompile(`WHEN '(\w+)'::text THEN`).FindAllStringSubmatch(view, -1) {
		answered = append(answered, match[1])
		require.Contains(t, string(manual), "| `"+match[1]+"` |")
	}
	require.ElementsMatch(t, answered, r.api.huma.OpenAPI().Components.Schemas.Map()["DeviceStatus"].Properties["state"].Enum)
}
