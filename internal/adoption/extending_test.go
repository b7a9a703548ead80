package adoption

import (
	"context"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/authority"
	"github.com/synchint/synchint/internal/localpg/pgtest"
	"github.com/synchint/synchint/synchinttest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestTheSnippetsOfExtendingAreExcerptsOfCompiledCode(t *testing.T) {
	unspaced := func(code string) string { return strings.Join(strings.Fields(code), " ") }
	compiled := unspaced(read(t, "example_test.go") + read(t, "internal/adoption/extending_test.go"))
	for _, b := range blocksOf(t, "docs/extending.md") {
		require.True(t, b.language != "go" || strings.Contains(compiled, unspaced(b.text)), "no test compiles this:\n%s", b.text)
	}
}

func TestAProductsTestAsDocumented(t *testing.T) {
	pool := pgtest.Pool(t)
	yourAuthority := authority.Func(func(_ context.Context, q authority.Question) (bool, error) { return q.Topic == "plan", nil })
	saveNote := func(t *testing.T, recipient, device string) {
		require.NoError(t, pgx.BeginFunc(t.Context(), pool, func(tx pgx.Tx) error {
			return synchint.Notify(t.Context(), tx, synchint.Intent{Tenant: "acme", Topic: "plan", Revision: 1,
				Recipients: []string{"ann", "bob"}, Origin: synchint.Origin{Recipient: recipient, Device: device}})
		}))
	}

	h := synchinttest.Start(t, synchinttest.Options{Pool: pool, Authority: yourAuthority})
	ann := h.Enroll("acme", "ann", "laptop", "phone")
	bob := h.Enroll("acme", "bob", "phone")

	saveNote(t, "ann", "laptop") // your own code, which calls synchint.Notify and commits

	h.RequireWoken(ann[1], bob[0]) // waits for the pipeline to settle
}
