package edgeauth

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/invalidation"
	"github.com/synchint/synchint/nats/embedded"
)

const (
	serverConfig = "testdata/nats-server.conf"
	patience     = 30 * time.Second
	anyPort      = "127.0.0.1:0"
)

var (
	issuer = must(nkeys.CreateAccount())
	quiet  = slog.New(slog.DiscardHandler)
)

// site is a real NATS server with a TLS WebSocket listener.
type site struct {
	edgeURL, tcpAddress string
	trust               nats.Option
	logins              []nats.Option // that must not work on the edge
	services            *nats.Conn
	connectAuth         func(...nats.Option) (*nats.Conn, error)
}

func onBothServers(t *testing.T, test func(*testing.T, site)) {
	t.Run("embedded", func(t *testing.T) { test(t, startEmbedded(t)) })
	t.Run("external", func(t *testing.T) {
		s, _ := startExternal(t, func(*server.Options) {})
		test(t, s)
	})
}

func startEmbedded(t *testing.T) site {
	certFile, keyFile := certificate(t)
	s, err := embedded.Start(embedded.Options{Listen: anyPort, Logger: quiet,
		Edge: &embedded.EdgeOptions{Listen: anyPort, CertFile: certFile, KeyFile: keyFile, Issuer: must(issuer.PublicKey())}})
	require.NoError(t, err)
	t.Cleanup(s.Stop)
	services, responder := closing(t, must(s.Connect())), closing(t, must(s.ConnectAuth()))
	return site{
		edgeURL: s.EdgeURL(), tcpAddress: closing(t, must(nats.Connect(s.URL()))).ConnectedAddr(), trust: nats.RootCAs(certFile),
		services: services, connectAuth: s.ConnectAuth,
		logins: []nats.Option{
			nats.UserInfo(services.Opts.User, services.Opts.Password), nats.UserInfo(responder.Opts.User, responder.Opts.Password),
		},
	}
}

// startExternal runs the documented configuration.
func startExternal(t *testing.T, change func(*server.Options)) (site, *server.Server) {
	certFile, keyFile := certificate(t)
	for name, value := range map[string]string{
		"NATS_LISTEN": "127.0.0.1:-1", "EDGE_LISTEN": "127.0.0.1:-1", "NATS_STORE_DIR": t.TempDir(),
		"EDGE_CERT_FILE": certFile, "EDGE_KEY_FILE": keyFile, "EDGE_ISSUER": must(issuer.PublicKey()),
		"NATS_PASSWORD": "for services", "EDGE_AUTH_PASSWORD": "for the responder",
	} {
		t.Setenv(name, strconv.Quote(value))
	}
	options, err := server.ProcessConfigFile(serverConfig)
	require.NoError(t, err)
	options.NoSigs = true
	change(options)
	s := must(server.NewServer(options))
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	require.True(t, s.ReadyForConnections(patience))

	services, responder := nats.UserInfo("synchint", "for services"), nats.UserInfo("edgeauth", "for the responder")
	return site{
		edgeURL: s.WebsocketURL(), tcpAddress: s.Addr().String(), trust: nats.RootCAs(certFile),
		logins:   []nats.Option{services, responder},
		services: closing(t, must(nats.Connect(s.ClientURL(), services, nats.Timeout(patience)))),
		connectAuth: func(...nats.Option) (*nats.Conn, error) {
			return nats.Connect(s.ClientURL(), responder, nats.Timeout(patience))
		},
	}, s
}

func certificate(t *testing.T) (certFile, keyFile string) {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	write := func(kind string, der []byte) string {
		file := filepath.Join(t.TempDir(), "file.pem")
		require.NoError(t, os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return file
	}
	return write("CERTIFICATE", must(x509.CreateCertificate(rand.Reader, template, template, public, private))),
		write("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(private)))
}

func closing(t *testing.T, conn *nats.Conn) *nats.Conn {
	t.Cleanup(conn.Close)
	return conn
}

// serve runs a responder until stop is called or the test ends.
func (s site) serve(t *testing.T, config Config) (gate *Gate, stop func()) {
	config.URL, config.Issuer, config.Logger = s.edgeURL, issuer, cmp.Or(config.Logger, quiet)
	if config.Secrets == nil {
		config.Secrets = secrets(1)
	}
	gate = must(New(config))
	conn := closing(t, must(s.connectAuth()))
	ctx, cancel := context.WithCancel(t.Context())
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		err = gate.Serve(ctx, conn)
	}()
	stop = func() {
		cancel()
		<-done
		require.NoError(t, err)
		require.NoError(t, conn.Flush())
	}
	t.Cleanup(stop)
	require.Eventually(t, func() bool { return conn.NumSubscriptions() == 1 }, patience, time.Millisecond)
	require.NoError(t, conn.Flush())
	return gate, stop
}

func (s site) dial(login nats.Option) (*nats.Conn, error) {
	return nats.Connect(s.edgeURL, login, s.trust, nats.Timeout(patience), nats.NoReconnect(),
		nats.SyncQueueLen(16), nats.PermissionErrOnSubscribe(true), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
}

func (s site) admit(t *testing.T, grant Grant) *nats.Conn {
	t.Helper()
	conn, err := s.dial(nats.Token(grant.Token))
	require.NoError(t, err)
	return closing(t, conn)
}

func (s site) refuse(t *testing.T, login nats.Option) {
	t.Helper()
	_, err := s.dial(login)
	// A client that answers the server's close frame can meet the closed socket before the reason.
	if !errors.Is(err, syscall.EPIPE) && !errors.Is(err, syscall.ECONNRESET) {
		require.ErrorIs(t, err, nats.ErrAuthorization)
	}
}

func (s site) invalidate(t *testing.T, namespace, tenant, recipient string) (subject string) {
	subject = invalidation.Subject(namespace, tenant, recipient, "notes")
	require.NoError(t, s.services.Publish(subject, nil))
	return subject
}

func subscribe(t *testing.T, conn *nats.Conn, subject string) *nats.Subscription {
	t.Helper()
	sub, err := conn.SubscribeSync(subject)
	require.NoError(t, err)
	require.NoError(t, conn.Flush())
	return sub
}

func next(t *testing.T, sub *nats.Subscription) (subject string) {
	t.Helper()
	msg, err := sub.NextMsg(patience)
	require.NoError(t, err)
	return msg.Subject
}

func requireDenied(t *testing.T, conn *nats.Conn, subject string) {
	t.Helper()
	_, err := subscribe(t, conn, subject).NextMsg(0) // the denial comes before the flush's answer
	require.ErrorIs(t, err, nats.ErrPermissionViolation, subject)
}
