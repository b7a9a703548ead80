package httpapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/authority"
	"github.com/synchint/synchint/devices"
	"github.com/synchint/synchint/internal/localpg/pgtest"
	"github.com/synchint/synchint/nats"
	"github.com/synchint/synchint/nats/embedded"
	"github.com/synchint/synchint/providers"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

const (
	adminKey = "admin-secret"
	acmeKey  = "acme-secret"
	acme     = "/v1/tenants/acme"
	ann      = acme + "/recipients/ann"
	phone    = ann + "/devices/phone"
)

// recorder keeps the tokens that it is sent, and loses its answer to the first push of token "lose".
type recorder struct{ sent chan string }

func (recorder) Info() providers.Info {
	return providers.Info{Name: "recorder", Platforms: []providers.Platform{providers.IOS}}
}

func (recorder) Ready(context.Context) error { return nil }

func (recorder) CheckToken(token string) error {
	if strings.HasPrefix(token, "bad") {
		return errors.New("wrong shape")
	}
	return nil
}

func (r recorder) Send(_ context.Context, pushes []providers.Push) []providers.Outcome {
	token := pushes[0].Token.Reveal()
	if r.sent <- token; token == "lose" {
		return []providers.Outcome{{Reason: "lost_response"}}
	}
	return []providers.Outcome{{Class: providers.Accepted}}
}

type syncBuffer struct {
	sync.Mutex
	bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.Buffer.Write(p)
}

// rig is the API on a real socket, Postgres and NATS. The stages run only after start.
type rig struct {
	*testing.T
	api    *api
	server *httptest.Server
	sent   chan string
	log    *syncBuffer
}

func newRig(t *testing.T) *rig {
	pool := pgtest.Pool(t)
	require.NoError(t, synchint.Migrate(t.Context(), pool))
	return newRigOn(t, pool)
}

func newRigOn(t *testing.T, pool *pgxpool.Pool) *rig {
	broker, err := embedded.Start(embedded.Options{})
	require.NoError(t, err)
	t.Cleanup(broker.Stop)
	conn, err := broker.Connect(nats.Options()...)
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	keyset, err := devices.GenerateKeyset()
	require.NoError(t, err)

	r, zero := &rig{T: t, sent: make(chan string, 100), log: &syncBuffer{}}, new(time.Duration)
	logger := slog.New(slog.NewTextHandler(r.log, nil))
	service, err := synchint.New(synchint.Config{Pool: pool, NATS: conn, Keyset: keyset, Authority: authority.AllowAll(), Logger: logger,
		Slots: map[string]synchint.Slot{"ios": {Provider: recorder{r.sent}, Pace: synchint.Pace{Window: zero, MinGap: zero, Refill: zero}}}})
	require.NoError(t, err)
	r.api, err = newAPI(Config{Service: service, Pool: pool, Logger: logger,
		Keys: []Key{{Secret: adminKey}, {Name: "acme-backend", Secret: acmeKey, Tenants: []string{"acme"}}}})
	require.NoError(t, err)
	handler, err := r.api.handler()
	require.NoError(t, err)
	r.server = httptest.NewServer(handler)
	t.Cleanup(r.server.Close)
	return r
}

func (r *rig) start() {
	done := make(chan error)
	go func() { done <- r.api.Service.Run(r.Context()) }()
	r.Cleanup(func() { assert.NoError(r, <-done) })
}

type answer struct {
	status int
	header http.Header
	body   string
}

// send puts the path on the wire exactly as it is given.
func (r *rig) send(key, method, path string, body io.Reader) answer {
	r.Helper()
	request, err := http.NewRequestWithContext(r.Context(), method, r.server.URL, body)
	require.NoError(r, err)
	request.URL.Opaque = path
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded") // as curl -d does
	if key != "" {
		request.Header.Set("Authorization", "Bearer "+key)
	}
	response, err := r.server.Client().Transport.RoundTrip(request)
	require.NoError(r, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(r, err)
	if response.StatusCode >= http.StatusBadRequest {
		require.Equal(r, "application/problem+json", response.Header.Get("Content-Type"))
		require.EqualValues(r, response.StatusCode, parse[map[string]any](r, string(text))["status"])
	}
	require.NotContains(r, string(text), `"$schema"`)
	return answer{response.StatusCode, response.Header, string(text)}
}

// expect returns the body of a reply that has this status.
func (r *rig) expect(status int, method, path, body string) string {
	r.Helper()
	got := r.send(adminKey, method, path, strings.NewReader(body))
	require.Equal(r, status, got.status, "%s %s %.200s: %s", method, path, body, got.body)
	return got.body
}

// refusal returns the detail of a problem that has this status.
func (r *rig) refusal(status int, method, path, body string) string {
	r.Helper()
	return parse[struct{ Detail string }](r, r.expect(status, method, path, body)).Detail
}

func (r *rig) texts(query string) []string {
	rows, _ := r.api.Pool.Query(r.Context(), query)
	texts, err := pgx.CollectRows(rows, pgx.RowTo[string])
	require.NoError(r, err)
	return texts
}

func (r *rig) nextPush() string {
	select {
	case token := <-r.sent:
		return token
	case <-time.After(30 * time.Second):
		require.FailNow(r, "no push was sent")
		return ""
	}
}

func (r *rig) awaitState(state string) (device synchint.DeviceStatus) {
	r.Helper()
	for deadline := time.Now().Add(30 * time.Second); device.State != state; time.Sleep(10 * time.Millisecond) {
		require.True(r, time.Now().Before(deadline), "want %s, got %s", state, device.Answer)
		device = parse[synchint.Explanation](r, r.expect(200, "GET", ann+"/devices", "")).Devices[0]
	}
	return device
}

func parse[T any](t require.TestingT, text string) (value T) {
	require.NoError(t, json.Unmarshal([]byte(text), &value), text)
	return value
}
