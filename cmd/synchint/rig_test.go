package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/internal/localpg/pgtest"
	"github.com/synchint/synchint/providers/fake"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

const (
	patience = time.Minute
	tick     = 20 * time.Millisecond
	// password stands for every secret that a test writes into a configuration.
	password = "hunter2hunter2"
	unpaced  = "pace: {window: 0s, min_gap: 0s, refill: 0s}"
)

// settings is a configuration: each top-level key with its YAML. An empty value leaves the key out.
type settings map[string]string

// site is a user's folder, with a database and a fake APNs behind the slot "ios". When its test
// ends, no command may have printed a secret.
type site struct {
	t         *testing.T
	dir       string
	settings  settings
	pool      *pgxpool.Pool
	apns      *fake.APNs
	revisions atomic.Int64

	printed transcript
	secrets transcript // one a line
}

// transcript is a buffer that a running command may write while a test reads.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// newSite returns a migrated site, and lets its test run beside the others.
func newSite(t *testing.T) *site {
	t.Parallel()
	s := siteOn(t, pgtest.URL(t))
	s.ok("migrate")
	return s
}

func siteOn(t *testing.T, databaseURL string) *site {
	s := &site{t: t, dir: t.TempDir(), apns: must(fake.NewAPNs(fake.Options{})), pool: must(pgxpool.New(t.Context(), databaseURL))}
	t.Cleanup(func() {
		s.pool.Close()
		s.apns.Close()
		assert.Empty(t, s.apns.Violations())
		printed := s.printed.String()
		for secret := range strings.FieldsSeq(s.secrets.String()) {
			assert.False(t, strings.Contains(printed, secret), "a command printed the secret %s", secret)
		}
		if t.Failed() {
			t.Log(printed[max(0, len(printed)-6000):])
		}
	})
	fmt.Fprintln(&s.secrets, password)
	s.save("keyset.json", newKeyset())
	s.save("apns.p8", s.apns.KeyPEM)
	s.save("apns.ca", s.apns.CAPEM)
	s.settings = settings{
		"database_url": fmt.Sprintf("%q", databaseURL+"&pool_max_conns=6"), "keyset_file": "keyset.json", "nats": "{data_dir: nats}",
		"http": `{listen: "127.0.0.1:0", api_keys: [{key: ` + password + `}]}`, "authority": "{allow_all: true}",
		"log": "{level: debug}", "slots": "{ios: " + s.apnsSlot("key_file: apns.p8") + "}",
	}
	return s
}

func newKeyset() []byte {
	keyset, _, err := generateKeyset()
	return must(keyset, err)
}

// apnsSlot leads to the fake with this credential.
func (s *site) apnsSlot(credential string) string {
	if strings.HasPrefix(credential, "key_file") {
		credential += fmt.Sprintf(", key_id: %q, team_id: %q", s.apns.KeyID, s.apns.TeamID)
	}
	return fmt.Sprintf("{provider: apns, environment: production, endpoint: %q, ca_file: apns.ca, topic: %q, %s, %s}",
		s.apns.URL, s.apns.Topic, unpaced, credential)
}

var keyMaterial = regexp.MustCompile(`[\w+/-]{40,}`)

// hide makes secrets of the long runs of base64 or hex in a text.
func (s *site) hide(text string) {
	fmt.Fprintln(&s.secrets, strings.Join(keyMaterial.FindAllString(text, -1), "\n"))
}

// save writes a file whose content is secret, and returns its path.
func (s *site) save(name string, content []byte) string {
	s.hide(string(content))
	path := filepath.Join(s.dir, name)
	require.NoError(s.t, os.WriteFile(path, content, 0o600))
	return path
}

// config writes the site's settings with some replaced, and returns the flag that names the file.
func (s *site) config(changes settings) string {
	merged := maps.Clone(s.settings)
	maps.Copy(merged, changes)
	var text []byte
	for _, key := range slices.Sorted(maps.Keys(merged)) {
		if merged[key] != "" {
			text = fmt.Appendf(text, "%s: %s\n", key, merged[key])
		}
	}
	path := filepath.Join(s.dir, rand.Text()+".yaml")
	require.NoError(s.t, os.WriteFile(path, text, 0o600))
	return "--config=" + path
}

// try runs a command that should end by itself.
func (s *site) try(changes settings, args ...string) (stdout string, err error) {
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	var out transcript
	err = run(ctx, append([]string{s.config(changes)}, args...), io.MultiWriter(&out, &s.printed), &s.printed)
	fmt.Fprintln(&s.printed, args, "returned", err)
	return out.String(), err
}

func (s *site) ok(args ...string) (stdout string) {
	s.t.Helper()
	stdout, err := s.try(nil, args...)
	require.NoError(s.t, err, args)
	return stdout
}

func (s *site) exec(sql string) {
	s.t.Helper()
	_, err := s.pool.Exec(s.t.Context(), sql)
	require.NoError(s.t, err)
}

// awaitAttempts waits until exactly so many attempts are in a state.
func (s *site) awaitAttempts(state string, want int) {
	s.t.Helper()
	require.EventuallyWithT(s.t, func(c *assert.CollectT) {
		var states []string
		require.NoError(c, s.pool.QueryRow(s.t.Context(), `SELECT ARRAY(SELECT state FROM synchint.attempts)`).Scan(&states))
		require.Len(c, slices.DeleteFunc(slices.Clone(states), func(got string) bool { return got != state }), want, "%s of %s", state, states)
	}, patience, tick)
}

// process is a running `synchint serve`.
type process struct {
	*site
	url  string
	log  *transcript
	stop func()
}

var listening = regexp.MustCompile(`synchint is starting.* http=(\S+)`)

// start returns once serve listens.
func (s *site) start(changes settings, flags ...string) process {
	s.t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	p, ended := process{site: s, log: &transcript{}}, make(chan struct{})
	args := append([]string{s.config(changes), "serve"}, flags...)
	go func() {
		defer close(ended)
		assert.NoError(s.t, run(ctx, args, &s.printed, io.MultiWriter(p.log, &s.printed)))
	}()
	p.stop = func() { cancel(); <-ended }
	s.t.Cleanup(p.stop)
	for !listening.MatchString(p.log.String()) {
		select {
		case <-ended:
			require.FailNow(s.t, "serve ended before it listened")
		case <-time.After(tick):
		}
	}
	p.url = "http://" + listening.FindStringSubmatch(p.log.String())[1]
	return p
}

// serve returns once serve is ready.
func (s *site) serve(changes settings, flags ...string) process {
	s.t.Helper()
	p := s.start(changes, flags...)
	p.awaitReadyz(http.StatusOK)
	return p
}

func (p process) request(method, path, body string) (status int, reply string) {
	request := must(http.NewRequestWithContext(p.t.Context(), method, p.url+path, strings.NewReader(body)))
	request.Header = http.Header{"Authorization": {"Bearer " + password}, "Content-Type": {"application/json"}}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	return response.StatusCode, string(must(io.ReadAll(response.Body)))
}

func (p process) call(method, path, body string) (reply string) {
	p.t.Helper()
	status, reply := p.request(method, path, body)
	require.Equal(p.t, 2, status/100, "%s %s: %d %s", method, path, status, reply)
	return reply
}

func (p process) awaitReadyz(want int) {
	p.t.Helper()
	require.Eventually(p.t, func() bool {
		status, _ := p.request(http.MethodGet, "/readyz", "")
		return status == want
	}, patience, tick, "/readyz never answered %d", want)
}

// enroll gives a recipient of the tenant acme a device named phone, and returns its token.
func (p process) enroll(recipient, slot string, provider *fake.Server) (token string) {
	p.t.Helper()
	token = provider.NewToken()
	p.hide(token)
	body := fmt.Sprintf(`{"slot": %q, "platform": "ios", "token": %q}`, slot, token)
	if json.Valid([]byte(token)) && token[0] == '{' {
		body = fmt.Sprintf(`{"slot": %q, "subscription": %s}`, slot, token)
	}
	p.call(http.MethodPut, "/v1/tenants/acme/recipients/"+recipient+"/devices/phone", body)
	return token
}

func (p process) notify(recipients ...string) {
	p.t.Helper()
	p.call(http.MethodPost, "/v1/tenants/acme/changes",
		fmt.Sprintf(`{"topic": "plan", "revision": "%d", "recipients": %s}`, p.revisions.Add(1), must(json.Marshal(recipients))))
}

// requirePush takes one change for a new recipient through to the fake APNs.
func (p process) requirePush(recipient string) {
	p.t.Helper()
	before := p.apns.Total()
	token := p.enroll(recipient, "ios", p.apns.Server)
	p.notify(recipient)
	p.awaitAttempts("accepted", before+1)
	require.Equal(p.t, 1, p.apns.Count(token))
}
