package synchinttest

import (
	"context"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/authority"
	"github.com/synchint/synchint/internal/localpg/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// spy catches a failure instead of ending the test.
type spy struct {
	testing.TB
	failure string
}

func (s *spy) Fatalf(format string, args ...any) { s.failure = fmt.Sprintf(format, args...) }

func TestRequireWoken(t *testing.T) {
	pool := pgtest.Pool(t)
	h := Start(t, Options{Pool: pool, Authority: authority.Func(func(_ context.Context, q authority.Question) (bool, error) {
		return q.Recipient != "former", nil
	})})
	ann, bob := h.Enroll("acme", "ann", "laptop", "phone"), h.Enroll("acme", "bob", "phone")
	h.Enroll("acme", "former", "phone")
	edit := func(revision uint64) {
		require.NoError(t, pgx.BeginFunc(t.Context(), pool, func(tx pgx.Tx) error {
			return synchint.Notify(t.Context(), tx, synchint.Intent{Tenant: "acme", Topic: "note", Revision: revision,
				Recipients: []string{"ann", "bob", "former"}, Origin: synchint.Origin{Recipient: "ann", Device: "laptop"}})
		}))
	}

	edit(1)
	h.RequireWoken(bob[0], ann[1])
	h.RequireWoken()

	edit(2)
	watcher := &spy{TB: t}
	h.t = watcher
	h.RequireWoken(bob[0])
	require.Equal(t, `synchinttest: woke [{"acme" "ann" "phone"} {"acme" "bob" "phone"}], want [{"acme" "bob" "phone"}]`, watcher.failure)
}
