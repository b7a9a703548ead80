// Package embedded runs a NATS server with JetStream inside this process.
//
// It admits nobody anonymous. Services log in to the account APP, in process or over TCP. With an
// edge, a client without such a login is put to the auth callout, which package edgeauth answers.
package embedded

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"strings"
	"sync"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// Server is a running NATS server. It is safe for concurrent use.
type Server struct {
	nats                *server.Server
	services, responder login
	url, edgeURL        string
	stop                func()
}

type login struct{ user, password string }

// Start returns once the server accepts connections.
func Start(options Options) (*Server, error) {
	s := &Server{
		services:  login{cmp.Or(options.User, "synchint"), cmp.Or(options.Password, rand.Text())},
		responder: login{"edgeauth-" + rand.Text(), rand.Text()},
	}
	config, err := options.serverOptions(s.services, s.responder)
	if err != nil {
		return nil, err
	}
	var release func()
	if config.StoreDir, release, err = claimDataDir(options.DataDir); err != nil {
		return nil, fmt.Errorf("nats.data_dir: %w", err)
	}
	if s.nats, err = server.NewServer(config); err != nil {
		release()
		return nil, fmt.Errorf("embedded NATS: %w", err)
	}
	s.stop = sync.OnceFunc(func() {
		s.nats.Shutdown()
		s.nats.WaitForShutdown()
		release()
	})

	log := newLogger(cmp.Or(options.Logger, slog.Default()))
	s.nats.SetLogger(log, false, false)
	s.nats.Start() // returns with its listeners open, and reports a failure only to the logger
	if err := log.failure(); err != nil {
		s.Stop()
		return nil, fmt.Errorf("embedded NATS did not start; check nats.listen, edge.listen and nats.data_dir: %w", err)
	}

	if options.Listen != "" {
		s.url = dialable(s.nats.ClientURL(), url.UserPassword(s.services.user, s.services.password))
	}
	if options.Edge != nil {
		s.edgeURL = dialable(s.nats.WebsocketURL(), nil)
		if options.Edge.CertFile == "" && !net.ParseIP(config.Websocket.Host).IsLoopback() {
			log.Warn("edge.listen has no TLS; set edge.cert_file and edge.key_file, or keep it behind a proxy that has")
		}
	}
	return s, nil
}

// Connect logs in to the services' account. The caller closes the connection.
func (s *Server) Connect(options ...nats.Option) (*nats.Conn, error) {
	return s.connect(s.services, options)
}

// ConnectAuth logs in to the account that gets the auth callouts. The caller closes the connection.
func (s *Server) ConnectAuth(options ...nats.Option) (*nats.Conn, error) {
	if s.edgeURL == "" {
		return nil, errors.New("embedded NATS makes no auth callouts without Options.Edge")
	}
	return s.connect(s.responder, options)
}

// connect uses a pipe even when there is a listener; BenchmarkPublish finds it the faster.
func (s *Server) connect(as login, options []nats.Option) (*nats.Conn, error) {
	ours := []nats.Option{nats.InProcessServer(s.nats), nats.UserInfo(as.user, as.password), nats.Timeout(loginTimeout)}
	return nats.Connect("", append(ours, options...)...)
}

// URL is the TCP listener's address with the services' password in it, so keep it out of logs.
// It is empty without Options.Listen.
func (s *Server) URL() string { return s.url }

// EdgeURL is the WebSocket listener's address as seen from this machine, or empty without one.
func (s *Server) EdgeURL() string { return s.edgeURL }

// Stop drops every connection, and returns once the data folder is free. It may be called again.
func (s *Server) Stop() { s.stop() }

// dialable names loopback in place of "every interface".
func dialable(listening string, user *url.Userinfo) string {
	u, _ := url.Parse(listening) // the server wrote it with url.URL
	if net.ParseIP(u.Hostname()).IsUnspecified() {
		u.Host = net.JoinHostPort("127.0.0.1", u.Port())
	}
	u.User = user
	return strings.ReplaceAll(u.String(), ",", "%2C") // nats.Connect splits at commas
}
