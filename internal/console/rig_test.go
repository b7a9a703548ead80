package console_test

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/authority"
	"github.com/synchint/synchint/devices"
	"github.com/synchint/synchint/internal/console"
	"github.com/synchint/synchint/internal/httpapi"
	"github.com/synchint/synchint/internal/localpg/pgtest"
	"github.com/synchint/synchint/internal/store"
	"github.com/synchint/synchint/nats/embedded"
	"github.com/synchint/synchint/providers"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

const (
	adminKey = "secret-of-the-admin"
	acmeKey  = "secret-of-acme"
	patience = time.Minute
	tick     = 20 * time.Millisecond
)

// scripted answers each push with the class that its token starts with.
type scripted struct{ name string }

func (s scripted) Info() providers.Info      { return providers.Info{Name: s.name, MaxBatch: 1} }
func (scripted) CheckToken(string) error     { return nil }
func (scripted) Ready(context.Context) error { return nil }

func (scripted) Send(_ context.Context, pushes []providers.Push) []providers.Outcome {
	name, _, _ := strings.Cut(pushes[0].Token.Reveal(), ":")
	reasons := map[string]string{"uncertain": "timeout", "token_dead": "Unregistered"}
	return []providers.Outcome{{Class: providers.ParseClass(name), Reason: reasons[name]}}
}

// rig is a running pipeline with a console.
type rig struct {
	*testing.T
	config   console.Config
	pool     *pgxpool.Pool
	nats     *embedded.Server
	url      string
	revision atomic.Uint64
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	logger, pool := slog.New(slog.DiscardHandler), pgtest.Pool(t)
	require.NoError(t, synchint.Migrate(t.Context(), pool))
	broker, err := embedded.Start(embedded.Options{Logger: logger})
	require.NoError(t, err)
	t.Cleanup(broker.Stop)
	conn, err := broker.Connect()
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	keyset, err := devices.GenerateKeyset()
	require.NoError(t, err)

	slots, none := map[string]synchint.Slot{}, new(time.Duration)
	for name, provider := range map[string]string{"ios": "apns", "android": "fcm", "web": "webpush"} {
		slots[name] = synchint.Slot{Provider: scripted{provider}, Pace: synchint.Pace{Window: none, MinGap: none, Refill: none}}
	}
	service, err := synchint.New(synchint.Config{Pool: pool, NATS: conn, Keyset: keyset, Authority: authority.AllowAll(), Slots: slots, Logger: logger})
	require.NoError(t, err)
	stopped := make(chan error)
	go func() { stopped <- service.Run(t.Context()) }()
	t.Cleanup(func() { assert.NoError(t, <-stopped) })
	require.Eventually(t, func() bool { return service.Ready(t.Context()) == nil }, patience, tick)

	r := &rig{T: t, pool: pool, nats: broker, config: console.Config{Service: service, Pool: pool, Slots: slots, Keyset: keyset, Logger: logger,
		Keys: []httpapi.Key{{Name: "ops", Secret: adminKey}, {Secret: acmeKey, Tenants: []string{"acme", "acme-test"}}}}}
	r.url = r.serve(r.config)
	return r
}

func (r *rig) serve(config console.Config) string {
	handler, err := console.New(config)
	require.NoError(r, err)
	server := httptest.NewServer(handler)
	r.Cleanup(server.Close)
	return server.URL + console.Path
}

// enroll adds a device whose pushes end in the given class.
func (r *rig) enroll(tenant, recipient, device, slot string, class providers.Class) {
	require.NoError(r, r.config.Service.Devices().Enroll(r.Context(), devices.Enrollment{
		Name: devices.Name{Tenant: tenant, Recipient: recipient, Device: device}, Slot: slot, Platform: providers.Platform(slot),
		Token: providers.NewToken(class.String() + ":push-token-" + recipient + device)}))
}

// change notifies a recipient, and returns the attempts that it causes once they have ended.
func (r *rig) change(tenant, topic, recipient string) []store.Attempt {
	require.NoError(r, r.config.Service.Notify(r.Context(),
		synchint.Intent{Tenant: tenant, Topic: topic, Revision: r.revision.Add(1), Recipients: []string{recipient}}))
	r.await(`NOT EXISTS (SELECT FROM synchint.outbox UNION ALL SELECT FROM synchint.parcels UNION ALL SELECT FROM synchint.batch_topics
		UNION ALL SELECT FROM synchint.attempt_states WHERE synchint.unfinished(state))`)
	page, err := store.New(r.pool).ListAttempts(r.Context(), store.AttemptFilter{Tenant: tenant, Recipient: recipient})
	require.NoError(r, err)
	return page.Attempts
}

// push gives a recipient one device and one attempt.
func (r *rig) push(tenant, recipient string, class providers.Class) store.Attempt {
	r.enroll(tenant, recipient, "phone", "ios", class)
	return r.change(tenant, "notes", recipient)[0]
}

// keepBusy sends pushes until the test ends.
func (r *rig) keepBusy() {
	r.enroll("acme", "grace", "laptop", "web", providers.Accepted)
	go func() {
		for ctx := r.Context(); ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
			_ = r.config.Service.Notify(ctx, synchint.Intent{Tenant: "acme", Topic: "chat", Revision: r.revision.Add(1), Recipients: []string{"grace"}})
		}
	}()
}

func (r *rig) await(condition string, args ...any) {
	r.Helper()
	require.Eventually(r, func() (holds bool) {
		return r.pool.QueryRow(r.Context(), `SELECT `+condition, args...).Scan(&holds) == nil && holds
	}, patience, tick, condition)
}

func (r *rig) exec(sql string, args ...any) {
	r.Helper()
	_, err := r.pool.Exec(r.Context(), sql, args...)
	require.NoError(r, err)
}

// tally counts what has ended, without the sweeper's wait.
func (r *rig) tally() {
	r.await(`NOT worked AND read_to > (SELECT max(closed_at) FROM synchint.attempt_records)
		FROM synchint.tally_cursor, synchint.tally('0', '7 days', 1000)`)
}

// user is a browser without scripts.
type user struct {
	*rig
	client *http.Client
}

type reply struct {
	status int
	header http.Header
	// path is where redirects led.
	path, body string
}

func (r *rig) visitor() user {
	jar, err := cookiejar.New(nil)
	require.NoError(r, err)
	return user{r, &http.Client{Jar: jar}}
}

func (r *rig) signIn(key string) user {
	u := r.visitor()
	require.Equal(r, console.Path, u.post("/login", url.Values{"key": {key}}).path)
	return u
}

func (u user) get(page string) reply { return u.do(http.MethodGet, u.url+page, nil) }

func (u user) post(page string, form url.Values, headers ...string) reply {
	return u.do(http.MethodPost, u.url+page, form, headers...)
}

func (u user) do(method, address string, form url.Values, headers ...string) reply {
	request, err := http.NewRequestWithContext(u.Context(), method, address, strings.NewReader(form.Encode()))
	require.NoError(u, err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := u.client.Do(request)
	require.NoError(u, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(u, err)
	assert.NotContains(u, string(body), "push-token", "P8")
	assert.NotContains(u, string(body), "secret-of")
	return reply{response.StatusCode, response.Header, response.Request.URL.RequestURI(), string(body)}
}

func attemptPage(tenant string, attempt store.Attempt) string {
	return "/attempt?" + url.Values{"tenant": {tenant}, "id": {attempt.ID.String()}}.Encode()
}

func evidence(outcome, text string) url.Values {
	return url.Values{"try": {"1"}, "outcome": {outcome}, "evidence": {text}}
}
