package telemetry_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/devices"
	"github.com/synchint/synchint/internal/config"
	"github.com/synchint/synchint/internal/localpg/pgtest"
	"github.com/synchint/synchint/internal/server"
	"github.com/synchint/synchint/providers"
	"github.com/synchint/synchint/providers/fake"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// Everything that telemetry must not hold has this in it, or is a token.
const private = "private-"

const (
	tenant   = private + "tenant"
	apiKey   = private + "key"
	patience = time.Minute
	tick     = 50 * time.Millisecond
)

// deployment is one `synchint serve` with a fake APNs. Its authority denies the device "denied"
// and has no answer for "unknown".
type deployment struct {
	*testing.T
	server.Process
	pool   *pgxpool.Pool
	apns   *fake.APNs
	tokens []string
	stop   func()
}

func serve(t *testing.T, stages ...string) *deployment {
	d := &deployment{T: t, pool: pgtest.Pool(t)}
	require.NoError(t, synchint.Migrate(t.Context(), d.pool))
	d.exec(`CREATE FUNCTION may_sync(tenant text, recipient text, device text, topic text) RETURNS boolean
		RETURN nullif(device, 'private-unknown') <> 'private-denied'`)
	var err error
	d.apns, err = fake.NewAPNs(fake.Options{})
	require.NoError(t, err)
	t.Cleanup(d.apns.Close)
	keyset, err := devices.GenerateKeyset()
	require.NoError(t, err)
	keysetJSON, err := keyset.Export()
	require.NoError(t, err)

	folder := t.TempDir()
	for name, content := range map[string][]byte{"keyset.json": keysetJSON, "key.p8": d.apns.KeyPEM, "ca.pem": d.apns.CAPEM, "synchint.yaml": fmt.Appendf(nil, `
database_url: %q
keyset_file: keyset.json
nats: {data_dir: nats}
http: {listen: "127.0.0.1:0", api_keys: [{key: %s}]}
authority: {sql: public.may_sync}
slots:
  ios: {provider: apns, environment: production, key_file: key.p8, ca_file: ca.pem, concurrency: 7, pace: {window: 0s},
        endpoint: %q, topic: %q, key_id: %q, team_id: %q}
`, d.pool.Config().ConnString(), apiKey, d.apns.URL, d.apns.Topic, d.apns.KeyID, d.apns.TeamID)} {
		require.NoError(t, os.WriteFile(filepath.Join(folder, name), content, 0o600))
	}
	file, err := config.Load(filepath.Join(folder, "synchint.yaml"))
	require.NoError(t, err)

	ctx, cancel := context.WithCancel(t.Context())
	started, stopped := make(chan server.Process), make(chan error, 1)
	go func() {
		stopped <- server.Run(ctx, file, server.Options{Stages: stages, Logger: slog.New(slog.DiscardHandler), Started: func(p server.Process) { started <- p }})
	}()
	select {
	case d.Process = <-started:
	case err := <-stopped:
		require.NoError(t, err)
	}
	d.stop = sync.OnceFunc(func() {
		cancel()
		assert.NoError(t, <-stopped)
	})
	t.Cleanup(d.stop)
	require.Eventually(t, func() bool { return d.Service.Ready(ctx) == nil }, patience, tick)
	return d
}

func (d *deployment) exec(sql string, args ...any) {
	d.Helper()
	_, err := d.pool.Exec(d.Context(), sql, args...)
	require.NoError(d, err)
}

// enroll adds a recipient and a device of one name, and returns that name.
func (d *deployment) enroll(name string, replies ...fake.Reply) string {
	token := d.apns.NewToken()
	d.tokens = append(d.tokens, token)
	d.apns.Script(token, replies...)
	require.NoError(d, d.Service.Devices().Enroll(d.Context(), devices.Enrollment{
		Name: devices.Name{Tenant: tenant, Recipient: private + name, Device: private + name}, Slot: "ios", Token: providers.NewToken(token)}))
	return private + name
}

func (d *deployment) change(traceparent string, recipients ...string) {
	body, err := json.Marshal(map[string]any{"topic": private + "topic", "revision": "1", "recipients": recipients})
	require.NoError(d, err)
	status, reply := d.call(http.MethodPost, "/v1/tenants/"+tenant+"/changes", body,
		http.Header{"Authorization": {"Bearer " + apiKey}, "Traceparent": {traceparent}})
	require.Less(d, status, 300, reply)
}

func (d *deployment) call(method, path string, body []byte, header http.Header) (status int, text string) {
	request, err := http.NewRequestWithContext(d.Context(), method, "http://"+d.Addr.String()+path, bytes.NewReader(body))
	require.NoError(d, err)
	request.Header = header
	response, err := http.DefaultClient.Do(request)
	require.NoError(d, err)
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	require.NoError(d, err)
	return response.StatusCode, string(reply)
}

// assertNoSecret checks P8, and that none of the product's ids is there either.
func (d *deployment) assertNoSecret(text string) {
	for _, secret := range append([]string{private, d.apns.URL, d.apns.KeyID}, d.tokens...) {
		assert.NotContains(d, text, secret)
	}
}
