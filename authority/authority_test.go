package authority_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/authority"
	"github.com/synchint/synchint/internal/localpg/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

var (
	questions = []authority.Question{about("yes"), about("no"), about("unsure")}
	verdicts  = []authority.Verdict{authority.Allowed, authority.Denied, authority.Unavailable}
)

func requireVerdicts(t *testing.T, auth authority.Authority, err error) {
	t.Helper()
	require.NoError(t, err)
	got, err := auth.Check(t.Context(), questions)
	require.NoError(t, err)
	require.Equal(t, verdicts, got)
}

func TestFuncDefersOnlyTheQuestionThatFailed(t *testing.T) {
	requireVerdicts(t, authority.Func(func(_ context.Context, q authority.Question) (bool, error) {
		if q.Recipient == "unsure" {
			return true, errors.New("no idea")
		}
		return q.Recipient == "yes", nil
	}), nil)
}

func TestSQLAnswersInOrder(t *testing.T) {
	pool := pgtest.Pool(t)
	_, err := pool.Exec(t.Context(), `CREATE SCHEMA "My App"; CREATE FUNCTION "My App".may(t text, r text, d text, x text) RETURNS boolean
		LANGUAGE sql AS $$ SELECT CASE concat_ws(' ', t, r, d, x) WHEN 't yes d x' THEN true WHEN 't no d x' THEN false END $$`)
	require.NoError(t, err)
	auth, err := authority.SQL(pool, `"My App".may`)
	requireVerdicts(t, auth, err)

	missing, err := authority.SQL(pool, "nowhere")
	require.NoError(t, err)
	_, err = missing.Check(t.Context(), nil)
	require.ErrorContains(t, err, "nowhere", "an empty check must show whether the function is there")
}

func TestSQLNeverGivesOneQuestionTheRowsOfAnother(t *testing.T) {
	pool := pgtest.Pool(t)
	_, err := pool.Exec(t.Context(), `CREATE FUNCTION may(t text, r text, d text, x text) RETURNS SETOF boolean LANGUAGE sql STABLE AS $$
		SELECT allowed FROM (VALUES ('yes', true), ('no', false), ('twice', true), ('twice', true)) m(name, allowed) WHERE name = r $$`)
	require.NoError(t, err)
	auth, err := authority.SQL(pool, "may")
	requireVerdicts(t, auth, err)

	_, err = auth.Check(t.Context(), []authority.Question{about("twice"), about("stranger")})
	require.ErrorContains(t, err, "more than one row")
}

func TestSQLTakesOnlyAName(t *testing.T) {
	for _, name := range []string{"", "app.may()", "true OR app.may", "a.b.c", `"a"; SELECT "b"`, "may\n"} {
		_, err := authority.SQL(nil, name)
		require.ErrorContains(t, err, "must be a name", name)
	}
}

func TestHTTP(t *testing.T) {
	bodies := make(chan string, 10)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		bodies <- r.Header.Get("Authorization") + " " + string(body)
		switch r.URL.Path {
		case "/moved":
			http.Redirect(w, r, "/", http.StatusTemporaryRedirect)
		case "/page":
			_, _ = io.WriteString(w, "<html>")
		default:
			_, _ = io.WriteString(w, `{"allowed": [true, false, null]}`)
		}
	}))
	auth, err := authority.HTTP(server.URL, "s3cret")
	requireVerdicts(t, auth, err)
	require.Contains(t, <-bodies, `Bearer s3cret {"questions":[{"tenant":"t","recipient":"yes","device":"d","topic":"x"},`)
	_, _ = auth.Check(t.Context(), nil)
	require.Equal(t, `Bearer s3cret {"questions":[]}`, <-bodies)

	fails := func(path, want string) {
		auth, err := authority.HTTP(server.URL+path, "")
		require.NoError(t, err)
		_, err = auth.Check(t.Context(), questions)
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "s3cret")
	}
	fails("/moved", "answered 307")
	fails("/page", "must answer")
	server.Close()
	fails("/?key=s3cret", "refused")
}

func about(recipient string) authority.Question {
	return authority.Question{Tenant: "t", Recipient: recipient, Device: "d", Topic: "x"}
}
