package main

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/internal/sandbox"
	"github.com/synchint/synchint/invalidation/edgeauth"
)

func freeAddress(t *testing.T) string {
	address, err := sandbox.FreeAddress()
	require.NoError(t, err)
	return address
}

// startNATS runs an external server from the text of its configuration.
func startNATS(t *testing.T, text string) *server.Server {
	options := &server.Options{NoSigs: true}
	require.NoError(t, options.ProcessConfigString(text))
	external := must(server.NewServer(options))
	external.Start()
	t.Cleanup(func() { external.Shutdown(); external.WaitForShutdown() })
	require.True(t, external.ReadyForConnections(patience))
	return external
}

// certificate saves tls.crt and tls.key: one identity for loopback, which is also its own root.
func (s *site) certificate() (certFile, keyFile string) {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(s.t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certificate := must(x509.CreateCertificate(rand.Reader, template, template, public, private))
	return s.save("tls.crt", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})),
		s.save("tls.key", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(private))}))
}

// requireInvalidation connects as an app would, and hears of a change.
func (p process) requireInvalidation(options ...nats.Option) {
	var grant edgeauth.Grant
	require.NoError(p.t, json.Unmarshal([]byte(p.call(http.MethodPost, "/v1/tenants/acme/recipients/eve/edge-token", "")), &grant))
	fmt.Fprintln(&p.secrets, grant.Token)
	var conn *nats.Conn
	require.EventuallyWithT(p.t, func(c *assert.CollectT) {
		var err error
		conn, err = nats.Connect(grant.URL, append(options, nats.Token(grant.Token))...)
		require.NoError(c, err)
	}, patience, tick)
	defer conn.Close()
	subscription := must(conn.SubscribeSync("synchint.inv.acme.eve.plan"))
	require.NoError(p.t, conn.Flush())
	p.notify("eve")
	message, err := subscription.NextMsg(patience)
	require.NoError(p.t, err)
	require.Contains(p.t, string(message.Data), `"topic":"plan"`)
}

func TestEmbeddedEdge(t *testing.T) {
	s := newSite(t)
	s.settings["edge"] = fmt.Sprintf("{listen: %q}", freeAddress(t))
	s.serve(nil).requireInvalidation()
	require.Regexp(t, `ok +start-up`, s.ok("doctor"), "doctor works beside a running process")
}

func TestExternalNATSWithAPassword(t *testing.T) {
	s := newSite(t)
	external := startNATS(t, fmt.Sprintf(`listen: "127.0.0.1:-1", jetstream {store_dir: %q}, authorization {user: app, password: %s}`, t.TempDir(), password))
	login := func(password string) settings {
		return settings{"nats": fmt.Sprintf("{url: %q, user: app, password: %s}", external.ClientURL(), password)}
	}

	refused := s.start(login(password + "-wrong"))
	require.Eventually(t, func() bool { return strings.Contains(strings.ToLower(refused.log.String()), "authorization violation") },
		patience, tick, "the log must say why NATS is unavailable")
	refused.awaitReadyz(http.StatusServiceUnavailable)
	refused.stop()

	p := s.serve(login(password))
	p.requirePush("ann")
	p.stop()
	s.serve(settings{"nats": fmt.Sprintf(`{url: "nats://app:%s@%s"}`, password, external.Addr())}).requirePush("bob")
}

func TestExternalNATSWithMutualTLS(t *testing.T) {
	s := newSite(t)
	certFile, keyFile := s.certificate()
	external := startNATS(t, fmt.Sprintf(`listen: "127.0.0.1:-1", jetstream {store_dir: %q}
		tls {cert_file: %[2]q, key_file: %[3]q, ca_file: %[2]q, verify: true, timeout: 30}`, t.TempDir(), certFile, keyFile))

	untrusting := s.start(settings{"nats": fmt.Sprintf("{url: %q}", external.ClientURL())})
	require.Eventually(t, func() bool { return strings.Contains(untrusting.log.String(), "certificate") },
		patience, tick, "the log must say why NATS is unavailable")
	untrusting.stop()

	s.serve(settings{"nats": fmt.Sprintf("{url: %q, ca_file: tls.crt, cert_file: tls.crt, key_file: tls.key}", external.ClientURL())}).requirePush("ann")
}

func TestExternalEdgeAsDocumented(t *testing.T) {
	s := newSite(t)
	certFile, keyFile := s.certificate()
	seed, remark := keygen(t, "--issuer")
	s.save("issuer.seed", []byte(seed))
	values := map[string]string{"NATS_LISTEN": "127.0.0.1:-1", "EDGE_LISTEN": "127.0.0.1:-1", "NATS_STORE_DIR": t.TempDir(),
		"EDGE_CERT_FILE": certFile, "EDGE_KEY_FILE": keyFile, "EDGE_ISSUER": lastWord(remark),
		"NATS_PASSWORD": password, "EDGE_AUTH_PASSWORD": password + "-auth"}
	external := startNATS(t, os.Expand(string(must(os.ReadFile("../../invalidation/edgeauth/testdata/nats-server.conf"))),
		func(name string) string { return strconv.Quote(values[name]) }))
	edge := func(password string) settings {
		return settings{"edge": fmt.Sprintf("{url: %q, issuer_seed_file: issuer.seed, auth_user: edgeauth, auth_password: %s}", external.WebsocketURL(), password)}
	}
	s.settings["nats"] = fmt.Sprintf(`{url: "nats://synchint:%s@%s"}`, password, external.Addr())

	s.serve(edge(password + "-auth")).requireInvalidation(nats.RootCAs(certFile))

	report, err := s.try(edge(password), "doctor")
	require.Error(t, err)
	require.Regexp(t, `FAIL +start-up .*edge.auth_password`, report)
}
