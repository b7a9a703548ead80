package importer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/devices"
	"github.com/synchint/synchint/internal/localpg/pgtest"
	"github.com/synchint/synchint/internal/store"
	"github.com/synchint/synchint/pipeline"
	"github.com/synchint/synchint/providers"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// anyToken is a provider that takes every token.
type anyToken struct{ providers.Provider }

func (anyToken) Info() providers.Info {
	return providers.Info{Platforms: []providers.Platform{providers.IOS}}
}
func (anyToken) CheckToken(string) error { return nil }

type fixture struct {
	t        *testing.T
	pool     *pgxpool.Pool
	keyset   *devices.Keyset
	registry *devices.Registry
}

func setup(t *testing.T) fixture {
	t.Parallel()
	pool := pgtest.Pool(t)
	require.NoError(t, store.New(pool).Migrate(t.Context()))
	keyset, err := devices.GenerateKeyset()
	require.NoError(t, err)
	return fixture{t, pool, keyset, devices.NewRegistry(pool, keyset, map[string]pipeline.Slot{"ios": {Provider: anyToken{}}})}
}

// read takes rows of "recipient,token,date".
func (f fixture) read(rows ...string) *Import {
	im, err := Read(f.t.Context(), f.registry, strings.NewReader("device,recipient,token,registered_at\nphone,"+strings.Join(rows, "\nphone,")),
		Options{Tenant: "acme", Slot: "ios"})
	require.NoError(f.t, err)
	f.t.Cleanup(func() { _ = im.Close() })
	return im
}

// run also checks that reading alone changes nothing and foretells the report.
func (f fixture) run(rows ...string) Report {
	before := f.table()
	im := f.read(rows...)
	foretold := im.Report
	require.Equal(f.t, before, f.table())
	require.NoError(f.t, im.Store(f.t.Context(), func(int) {}))
	require.Equal(f.t, foretold, im.Report)
	return im.Report
}

func (f fixture) table() (rows string) {
	require.NoError(f.t, f.pool.QueryRow(f.t.Context(), `SELECT coalesce(string_agg(d::text, ' ' ORDER BY id), '') FROM synchint.devices d`).Scan(&rows))
	return rows
}

func phone(recipient string) devices.Name {
	return devices.Name{Tenant: "acme", Recipient: recipient, Device: "phone"}
}

func (f fixture) enroll(recipient, token string) {
	require.NoError(f.t, f.registry.Enroll(f.t.Context(), devices.Enrollment{Name: phone(recipient), Slot: "ios", Token: providers.NewToken(token)}))
}

// tokens are what pushes to these recipients would go to.
func (f fixture) tokens(recipients ...string) []string {
	tokens := make([]string, len(recipients))
	for i, recipient := range recipients {
		target, err := store.New(f.pool).Target(f.t.Context(), phone(recipient))
		if errors.Is(err, devices.ErrNotFound) {
			continue
		}
		require.NoError(f.t, err)
		token, err := f.keyset.Open(target.SealedToken)
		require.NoError(f.t, err)
		tokens[i] = token.Reveal()
	}
	return tokens
}

func TestAnyOrderEndsAsTheHistoryDidAndARepeatChangesNothing(t *testing.T) {
	f := setup(t)
	for seed := range 5 {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		var rows, recipients []string
		for i := range 150 {
			recipients = append(recipients, fmt.Sprint(seed, "u", i))
		}
		want := make([]string, len(recipients))
		for second := range 3 * devices.MaxImport {
			who, token := random.IntN(len(recipients)), fmt.Sprint(seed, "t", random.IntN(200))
			for i := range want {
				if want[i] == token {
					want[i] = ""
				}
			}
			want[who] = token
			rows = append(rows, fmt.Sprintf("%s,%s,%d", recipients[who], token, 1_700_000_000+second))
		}
		f.run(rows[:seed*100]...) // an earlier export
		random.Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
		report := f.run(rows...)
		require.Equal(t, want, f.tokens(recipients...))
		require.Equal(t, len(rows), report.Enrolled+report.Unchanged+report.Superseded+report.Moved)

		before := f.table()
		require.Zero(t, f.run(rows...).Enrolled)
		require.Equal(t, before, f.table())
	}
}

func TestRowsYieldToWhatIsStored(t *testing.T) {
	f := setup(t)
	f.enroll("live", "live")
	f.enroll("removed", "gone")
	require.NoError(t, f.registry.Remove(t.Context(), phone("removed")))
	f.run("bob,b1,2020-01-02", "cat,c1,2020-01-01")
	rotated, err := f.keyset.Add()
	require.NoError(t, err)
	rotated, err = rotated.Promote(rotated.IDs()[1])
	require.NoError(t, err)
	f.keyset.Replace(rotated)

	rows := []string{
		"live,old,2020-01-01", "removed,gone,", "previous,live,2020-01-01",
		"bob,b2,2020-01-03", "ann,b1,2020-01-01", // ann's token went to bob, who has since replaced it
		"dan,c1,2020-01-09", "cat,c2,2020-01-05", // cat had replaced hers before dan took it
		"eve,e1,", "eve,e2,",
	}
	for _, want := range [][]int{{4, 2, 1, 2, 1}, {0, 8, 1, 0, 1}} {
		r := f.run(rows...)
		require.Equal(t, want, []int{r.Enrolled, r.Unchanged, r.Superseded, r.Moved, r.Tied})
		require.Equal(t, []string{"live", "", "", "b2", "", "c1", "c2", "e2"}, f.tokens("live", "removed", "previous", "bob", "ann", "dan", "cat", "eve"))
	}
}

func TestADeviceThatEnrollsMeanwhileKeepsItsToken(t *testing.T) {
	f := setup(t)
	im := f.read("ann,old,2020-01-01", "bob,shared,2020-01-01", "cat,shared,2020-01-02")
	f.enroll("ann", "a")
	f.enroll("bob", "b")
	require.NoError(t, im.Store(t.Context(), func(int) {}))
	require.Equal(t, []string{"a", "b", "shared"}, f.tokens("ann", "bob", "cat"))
	require.Equal(t, []int{1, 1}, []int{im.Report.Enrolled, im.Report.Unchanged})
}

func TestAnInterruptedImportResumes(t *testing.T) {
	f := setup(t)
	var rows []string
	for i := range 6 * devices.MaxImport {
		rows = append(rows, fmt.Sprintf("u%d,%s%[1]d,", i, secret))
	}
	im := f.read(rows...)
	ctx, interrupt := context.WithCancel(t.Context())
	require.ErrorIs(t, im.Store(ctx, func(int) { interrupt() }), context.Canceled)
	spooled, err := io.ReadAll(io.NewSectionReader(im.spool.file, 0, 1<<30))
	require.NoError(t, err)
	require.True(t, strings.Contains(string(spooled), "u2999") && !strings.Contains(string(spooled), secret), "the spool must hold ids and no token")

	im = f.read(rows...)
	require.NoError(t, im.Store(t.Context(), func(int) {}))
	require.Positive(t, im.Report.Enrolled)
	require.GreaterOrEqual(t, im.Report.Unchanged, devices.MaxImport)
	require.Equal(t, len(rows), f.run(rows...).Unchanged)
}

func TestTheReportStaysBounded(t *testing.T) {
	f := setup(t)
	rows := []string{"ann,a,"}
	for i := range 100 {
		rows = append(rows, "bob,,", strings.Repeat("x", 300+i)+",t,")
	}
	report := f.run(rows...)
	require.Equal(t, []int{1, 200, maxCauses}, []int{report.Enrolled, report.Refused, len(report.Causes)})
	require.Equal(t, []Cause{
		{"token is empty or null; fill it in", 100, []int{3, 5, 7, 9, 11, 13, 15, 17, 19, 21}},
		{"recipient must be 1 to 256 bytes, got 300", 1, []int{4}},
	}, report.Causes[:2])
}
