package embedded_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/nats/embedded"
)

const anyPort = "127.0.0.1:0"

func start(t testing.TB, options embedded.Options) *embedded.Server {
	t.Helper()
	if options.Logger == nil {
		options.Logger = slog.New(slog.DiscardHandler)
	}
	s, err := embedded.Start(options)
	require.NoError(t, err)
	t.Cleanup(s.Stop)
	return s
}

func edge(t *testing.T, change func(*embedded.EdgeOptions)) *embedded.EdgeOptions {
	pair, err := nkeys.CreateAccount()
	require.NoError(t, err)
	options := &embedded.EdgeOptions{Listen: anyPort}
	options.Issuer, err = pair.PublicKey()
	require.NoError(t, err)
	if change != nil {
		change(options)
	}
	return options
}

func connectJetStream(t testing.TB, connect func(...nats.Option) (*nats.Conn, error)) jetstream.JetStream {
	conn, err := connect(nats.NoReconnect())
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	require.NoError(t, err)
	return js
}

func overTCP(s *embedded.Server) func(...nats.Option) (*nats.Conn, error) {
	return func(options ...nats.Option) (*nats.Conn, error) { return nats.Connect(s.URL(), options...) }
}

func host(t *testing.T, address string) string {
	u, err := url.Parse(address)
	require.NoError(t, err)
	return u.Host
}

func TestStreamsOutliveARestart(t *testing.T) {
	options := embedded.Options{DataDir: filepath.Join(t.TempDir(), "new", "folder")}
	s := start(t, options)
	js := connectJetStream(t, s.Connect)
	_, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "work"})
	require.NoError(t, err)
	_, err = js.Publish(t.Context(), "work", []byte("parcel"))
	require.NoError(t, err)
	s.Stop()

	stream, err := connectJetStream(t, start(t, options).Connect).Stream(t.Context(), "work")
	require.NoError(t, err)
	require.EqualValues(t, 1, stream.CachedInfo().State.Msgs)
}

func TestTheZeroOptionsOpenNoPortAndLeaveNoFiles(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	var log bytes.Buffer
	s := start(t, embedded.Options{Logger: debugTo(&log)})
	require.Empty(t, s.URL()+s.EdgeURL())
	_, err := s.ConnectAuth()
	require.ErrorContains(t, err, "Options.Edge")
	s.Stop()
	require.Contains(t, log.String(), temp)
	require.NotContains(t, log.String(), "Listening")
	left, err := os.ReadDir(temp)
	require.NoError(t, err)
	require.Empty(t, left)
}

func TestTCPAdmitsOnlyTheServicesLogin(t *testing.T) {
	for _, options := range []embedded.Options{{}, {User: "sib ling", Password: "p@ss:/w,ord%"}} {
		options.Listen = anyPort
		s := start(t, options)
		_, err := connectJetStream(t, overTCP(s)).AccountInfo(t.Context())
		require.NoError(t, err)
		for _, login := range []nats.Option{nats.Name("anonymous"), nats.UserInfo("synchint", ""), nats.UserInfo("sib ling", "wrong"), nats.Token("t")} {
			_, err := nats.Connect(host(t, s.URL()), login)
			require.ErrorIs(t, err, nats.ErrAuthorization)
		}
	}
}

func TestWithoutAResponderNobodyGetsIn(t *testing.T) {
	t.Parallel()
	s := start(t, embedded.Options{Listen: anyPort, Edge: edge(t, nil)})
	addresses := []string{host(t, s.URL()), s.EdgeURL()}
	results := make(chan error)
	for _, address := range addresses {
		go func() {
			_, err := nats.Connect(address, nats.Timeout(time.Minute))
			results <- err
		}()
	}
	for range addresses {
		// A client that answers the server's close frame can meet the closed socket before the reason.
		if err := <-results; !errors.Is(err, syscall.EPIPE) && !errors.Is(err, syscall.ECONNRESET) {
			require.ErrorIs(t, err, nats.ErrAuthorization)
		}
	}
}

func TestASilentClientIsDropped(t *testing.T) {
	t.Parallel()
	s := start(t, embedded.Options{Listen: anyPort, Edge: edge(t, nil)})
	for _, conn := range []net.Conn{dial(t, s.URL()), dial(t, s.EdgeURL())} {
		_, err := io.ReadAll(conn)
		require.NoError(t, err)
	}
}

func dial(t *testing.T, address string) net.Conn {
	conn, err := net.Dial("tcp", host(t, address))
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(30*time.Second)))
	return conn
}

func debugTo(w io.Writer) *slog.Logger {
	return slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{Level: slog.LevelDebug}))
}

func TestABadLoginIsLoggedWithoutItsCredential(t *testing.T) {
	var log bytes.Buffer
	s := start(t, embedded.Options{Listen: anyPort, Logger: debugTo(&log)})
	for _, line := range []string{
		`CONNECT {"auth_token":"hunter2"}`,
		`CONNECT {"user":"synchint","pass":"hunter2"}`,
		`CONNECT {"pass":"hunter2` + strings.Repeat("x", 5000) + `"}`,
		`CONNEKT {"pass":"hunter2"}`,
	} {
		conn := dial(t, s.URL())
		fmt.Fprint(conn, line, "\r\n")
		_, _ = io.ReadAll(conn) // ends in a close or a reset
	}
	s.Stop()
	require.Contains(t, log.String(), "authentication error")
	require.NotContains(t, log.String(), "hunter2")
}

func TestOnlyAllowedOriginsMayUpgrade(t *testing.T) {
	var log bytes.Buffer
	s := start(t, embedded.Options{
		Edge:   edge(t, func(e *embedded.EdgeOptions) { e.AllowedOrigins = []string{"https://app.example.com"} }),
		Logger: slog.New(slog.NewTextHandler(&log, nil)),
	})
	for origin, status := range map[string]int{
		"https://app.example.com":   http.StatusSwitchingProtocols,
		"":                          http.StatusSwitchingProtocols, // not a browser
		"http://app.example.com":    http.StatusForbidden,
		"https://other.example.com": http.StatusForbidden,
	} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+host(t, s.EdgeURL()), nil)
		require.NoError(t, err)
		request.Header = http.Header{"Origin": {origin}, "Connection": {"Upgrade"}, "Upgrade": {"websocket"},
			"Sec-Websocket-Version": {"13"}, "Sec-Websocket-Key": {"AAAAAAAAAAAAAAAAAAAAAA=="}}
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		response.Body.Close()
		require.Equal(t, status, response.StatusCode, origin)
	}
	s.Stop()
	require.Empty(t, log.String(), "neither starting nor a stranger should fill the log")
}

func TestStartSaysWhatIsWrong(t *testing.T) {
	held := t.TempDir()
	busy := host(t, start(t, embedded.Options{DataDir: held, Listen: anyPort}).URL())
	type edgeOptions = embedded.EdgeOptions
	free := t.TempDir()
	for _, c := range []struct {
		want    string
		options embedded.Options
	}{
		{"in use by another embedded NATS", embedded.Options{DataDir: held}},
		{"nats.data_dir: .* can write", embedded.Options{DataDir: filepath.Join(held, "lock", "under-a-file")}},
		{busy + ".*address already in use", embedded.Options{DataDir: free, Listen: busy}},
		{busy + ".*address already in use", embedded.Options{DataDir: free, Edge: edge(t, func(e *edgeOptions) { e.Listen = busy })}},
		{"nats.listen must be host:port", embedded.Options{Listen: "4222"}},
		{"nats.listen must be host:port", embedded.Options{Listen: "127.0.0.1:70000"}},
		{"needs nats.password", embedded.Options{User: "sibling"}},
		{"edge.listen must be host:port", embedded.Options{Edge: &edgeOptions{}}},
		{"Issuer", embedded.Options{Edge: &edgeOptions{Listen: anyPort}}},
		{"allowed_origins", embedded.Options{Edge: edge(t, func(e *edgeOptions) { e.AllowedOrigins = []string{"https://*.example.com"} })}},
		{"allowed_origins", embedded.Options{Edge: edge(t, func(e *edgeOptions) { e.AllowedOrigins = []string{"example.com"} })}},
		{"both or neither", embedded.Options{Edge: edge(t, func(e *edgeOptions) { e.KeyFile = "key.pem" })}},
		{"edge.cert_file .* no such file", embedded.Options{Edge: edge(t, func(e *edgeOptions) { e.CertFile, e.KeyFile = "no.pem", "no.pem" })}},
	} {
		_, err := embedded.Start(c.options)
		require.Error(t, err, c.want)
		require.Regexp(t, c.want, err.Error())
	}
	start(t, embedded.Options{DataDir: free}) // a failed start lets go of its folder
}

// BenchmarkPublish compares the two ways that Connect could take.
func BenchmarkPublish(b *testing.B) {
	s := start(b, embedded.Options{Listen: anyPort})
	for name, js := range map[string]jetstream.JetStream{"pipe": connectJetStream(b, s.Connect), "tcp": connectJetStream(b, overTCP(s))} {
		_, err := js.CreateStream(b.Context(), jetstream.StreamConfig{Name: name, MaxBytes: 64 << 20})
		require.NoError(b, err)
		for _, size := range []int{200, 30_000} {
			b.Run(fmt.Sprint(name, "/", size), func(b *testing.B) {
				parcel := make([]byte, size)
				for b.Loop() {
					_, err := js.Publish(b.Context(), name, parcel)
					require.NoError(b, err)
				}
			})
		}
	}
}
