package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/synchint/synchint/bench/load"
	"github.com/synchint/synchint/bench/proc"
	"github.com/synchint/synchint/internal/sandbox"
)

const (
	keysetFile = "keyset.json"
	// secret is the API key and the NATS password of servers that live for seconds, on loopback.
	secret = "a-secret-for-loopback-only-0123456789"
	// atOnce is the pace of workloads that would otherwise measure the 2 s window.
	atOnce = "window: 0s"
)

// settings are all that a workload changes from the defaults, as YAML.
type settings struct {
	slots                      []string
	pace, authority, retention string
	// join makes this a replica that uses another's NATS.
	join *server
}

// server is one `synchint serve`.
type server struct {
	*proc.Process
	db                        *database
	configFile, http, natsURL string
}

func freeAddress() string { return must(sandbox.FreeAddress()) }

func (b *bench) configure(db *database, with settings) *server {
	name, natsAddress := b.newName("serve"), freeAddress()
	s := &server{db: db, configFile: b.path(name + ".yaml"), http: freeAddress(), natsURL: "nats://" + natsAddress}
	broker := fmt.Sprintf("nats: {data_dir: %s, listen: %q, user: bench, password: %s}\nedge: {listen: %q}", name, natsAddress, secret, freeAddress())
	if with.join != nil {
		broker = fmt.Sprintf("nats: {url: %q, user: bench, password: %s}", with.join.natsURL, secret)
	}
	slots := mapped(with.slots, func(slot string) string {
		return fmt.Sprintf("%s: {%s, pace: {%s}}", slot, b.provider.access[slot].Keys, with.pace)
	})
	check(os.WriteFile(s.configFile, fmt.Appendf(nil, `
database_url: %q
keyset_file: %s
%s
http: {listen: %q, api_keys: [{key: %s}]}
authority: {%s}
retention: %s
slots: {%s}
log: {level: warn}
`, db.url, keysetFile, broker, s.http, secret, cmp.Or(with.authority, "sql: app.may_sync"), with.retention, strings.Join(slots, ", ")), 0o600))
	b.onExit(func() { check(os.RemoveAll(b.path(name))) })
	return s
}

// serve starts synchint, and returns once it is ready.
func (b *bench) serve(db *database, with settings) *server {
	s := b.configure(db, with)
	cmd, pprof := proc.Command(b.path("synchint"), "serve", "--config", s.configFile), freeAddress()
	if b.profile != "" {
		cmd.Args = append(cmd.Args, "--pprof", pprof)
	}
	s.Process = b.start(cmd)
	check(load.Drain(b.ctx, "serve to be ready", 2*time.Millisecond, func() (int, error) {
		if _, err := s.call(b.ctx, http.MethodGet, "/readyz", nil); err != nil {
			return 1, nil
		}
		return 0, nil
	}))
	if b.profile != "" {
		b.saveCPUProfile(pprof, db)
	}
	return s
}

// synchint runs a subcommand, and returns its output.
func (b *bench) synchint(args ...string) []byte {
	return must(proc.Command(b.path("synchint"), args...).Output())
}

var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 32}, Timeout: time.Minute}

// object is a JSON request body.
type object map[string]any

// call makes one request of the API, with a body unless that is nil.
func (s *server) call(ctx context.Context, method, path string, body object) ([]byte, error) {
	var data bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&data).Encode(body); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, "http://"+s.http+path, &data)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+secret)
	request.Header.Set("Content-Type", "application/json")
	return success(client.Do(request))
}

// success reads a response, and makes an error of any status but 2xx.
func success(response *http.Response, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode/100 != 2 {
		err = fmt.Errorf("%s %s answered %s: %.300s", response.Request.Method, response.Request.URL.Path, response.Status, reply)
	}
	return reply, err
}

func recipientPath(tenant, recipient string) string {
	return "/v1/tenants/" + tenant + "/recipients/" + recipient
}

func devicePath(user int) string {
	return recipientPath(mainTenant, recipient(user)) + "/devices/" + deviceName
}
