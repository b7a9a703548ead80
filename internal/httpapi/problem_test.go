package httpapi

import (
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/internal/localpg/pgtest"
)

func requireUnavailable(r *rig, detail string) {
	const attempt = acme + "/attempts/00000000-0000-0000-0000-000000000001"
	for _, c := range []struct{ method, path, body string }{
		{"POST", acme + "/changes", `{"topic": "t", "revision": "1", "recipients": ["ann"]}`},
		{"PUT", phone, `{"slot": "ios", "token": "t"}`},
		{"PUT", phone + "/preferences", `{}`},
		{"POST", phone + "/synced", `{"topic": "t", "revision": "1"}`},
		{"POST", attempt + "/reconcile", `{"try": 1, "outcome": "accepted", "evidence": "e"}`},
		{"GET", ann + "/devices", ""}, {"GET", acme + "/attempts", ""}, {"GET", attempt, ""},
		{"DELETE", phone, ""}, {"DELETE", ann, ""}, {"DELETE", acme, ""},
	} {
		got := r.send(adminKey, c.method, c.path, strings.NewReader(c.body))
		require.JSONEq(r, `{"title": "Service Unavailable", "status": 503, "detail": "`+detail+`"}`, got.body, c.path)
		require.Equal(r, "1", got.header.Get("Retry-After"))
	}
}

func TestAnUnmigratedDatabaseIsUnavailable(t *testing.T) {
	t.Parallel()
	requireUnavailable(newRigOn(t, pgtest.Pool(t)), "the database's schema needs migrating; run `synchint migrate`")
}

func TestAnOutageShowsNoInternals(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	go func() { // a database that hangs up on everyone
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			conn.Close()
		}
	}()
	pool, err := pgxpool.New(t.Context(), "postgres://dbuser@"+listener.Addr().String()+"/db")
	require.NoError(t, err)
	defer pool.Close()
	r := newRigOn(t, pool)
	requireUnavailable(r, "PostgreSQL is not available; send the request again")
	require.Contains(t, r.log.String(), "dbuser")
}

func TestAnUnexpectedErrorGoesOnlyToTheLog(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.texts(`ALTER TABLE synchint.devices ADD CONSTRAINT surprise CHECK (false)`)
	require.NotContains(t, r.expect(500, "PUT", phone, `{"slot": "ios", "token": "t"}`), "surprise")
	require.Contains(t, r.log.String(), "surprise")
}

func TestHealth(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	get := func(path string) *httptest.ResponseRecorder {
		recorded := httptest.NewRecorder()
		Health(r.api.Service).ServeHTTP(recorded, httptest.NewRequest(http.MethodGet, path, nil))
		return recorded
	}
	require.Equal(t, []int{200, 503, 404}, []int{get("/healthz").Code, get("/readyz").Code, get(ann + "/devices").Code})
	stopped := get("/readyz").Body.String()
	r.start()
	require.Eventually(t, func() bool { return get("/readyz").Code == 200 }, 30*time.Second, 10*time.Millisecond)
	require.Equal(t, 200, r.send("", "GET", "/readyz", nil).status)

	r.api.Pool.Close()
	require.Equal(t, stopped, r.send("", "GET", "/readyz", nil).body, "the reply must not depend on the error")
	require.Equal(t, 200, r.send("", "GET", "/healthz", nil).status)
}
