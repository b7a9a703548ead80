package embedded

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nkeys"
)

const (
	// loginTimeout bounds each step before a client is admitted: the handshake, its CONNECT and the
	// callout. The last must outlast the queue of a reconnect storm.
	loginTimeout = 5 * time.Second
	// maxControlLine bounds what a client can make us hold before it has logged in.
	maxControlLine = 4096
	maxConnections = 65536
	// edgePing finds vanished clients, and is under the idle timeout of common proxies.
	edgePing = 30 * time.Second
)

// accounts is text because Options has no other way to give an account JetStream from the start.
// EDGE stays empty: naming it as the only account under the callout exempts the other two.
const accounts = `accounts { APP { jetstream: enabled }, AUTH {}, EDGE {} }`

// Options configure Start. The zero value is a private server that opens no port.
type Options struct {
	// DataDir holds the streams, for one server at a time. Default: a temporary folder that Stop removes.
	DataDir string
	// Listen is the "host:port" for sibling processes; port 0 takes a free one. Default: no TCP listener.
	Listen string
	// User and Password are the services' login. Default "synchint" and a random password, which only URL tells.
	User, Password string
	// Edge opens a WebSocket listener for edge clients. Default: none.
	Edge *EdgeOptions
	// Logger defaults to slog.Default.
	Logger *slog.Logger
}

// EdgeOptions configure the WebSocket listener.
type EdgeOptions struct {
	// Listen is "host:port"; port 0 takes a free one. Required.
	Listen string
	// AllowedOrigins are the web pages that may connect, such as "https://app.example.com".
	// Default: any, since a page still needs a token.
	AllowedOrigins []string
	// CertFile and KeyFile, in PEM, turn on TLS. They are read once.
	CertFile, KeyFile string
	// Issuer is the public key of the account key pair that signs the callouts' answers. Required.
	Issuer string
}

func (o Options) serverOptions(services, responder login) (*server.Options, error) {
	if o.User != "" && o.Password == "" {
		return nil, errors.New("nats.user needs nats.password")
	}
	config := &server.Options{}
	if err := config.ProcessConfigString(accounts); err != nil {
		return nil, err
	}
	config.JetStream, config.NoSigs, config.DontListen = true, true, o.Listen == ""
	config.AuthTimeout, config.MaxControlLine, config.MaxConn = loginTimeout.Seconds(), maxControlLine, maxConnections
	// The early ping comes after 2 s, and makes a Go client that still waits for its callout give up.
	config.DisableShortFirstPing = true
	admit := func(who login, account string, over ...string) {
		at := slices.IndexFunc(config.Accounts, func(a *server.Account) bool { return a.Name == account })
		user := &server.User{Username: who.user, Password: who.password, Account: config.Accounts[at],
			AllowedConnectionTypes: map[string]struct{}{}}
		for _, kind := range over {
			user.AllowedConnectionTypes[kind] = struct{}{}
		}
		config.Users = append(config.Users, user)
	}
	admit(services, "APP", jwt.ConnectionTypeInProcess, jwt.ConnectionTypeStandard)

	var err error
	if o.Listen != "" {
		if config.Host, config.Port, err = splitListen("nats.listen", o.Listen); err != nil {
			return nil, err
		}
	}
	if o.Edge != nil {
		if config.Websocket, err = o.Edge.websocket(); err != nil {
			return nil, err
		}
		admit(responder, "AUTH", jwt.ConnectionTypeInProcess)
		config.AuthCallout = &server.AuthCallout{
			Issuer: o.Edge.Issuer, Account: "AUTH", AuthUsers: []string{responder.user}, AllowedAccounts: []string{"EDGE"},
		}
	}
	return config, nil
}

func (e EdgeOptions) websocket() (ws server.WebsocketOpts, err error) {
	ws = server.WebsocketOpts{
		AllowedOrigins: e.AllowedOrigins, NoTLS: true,
		HandshakeTimeout: loginTimeout, AuthTimeout: loginTimeout.Seconds(), PingInterval: edgePing,
	}
	if ws.Host, ws.Port, err = splitListen("edge.listen", e.Listen); err != nil {
		return ws, err
	}
	if !nkeys.IsValidPublicAccountKey(e.Issuer) {
		return ws, errors.New("the edge's Issuer must be the public key of an account key pair, which starts with A")
	}
	for _, origin := range e.AllowedOrigins {
		u, err := url.Parse(origin)
		if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" ||
			len(u.Path) > 1 || strings.Contains(origin, "*") {
			return ws, fmt.Errorf("edge.allowed_origins: %q must look like https://app.example.com, "+
				"with no path or wildcard; leave the list out to allow any origin", origin)
		}
	}
	if (e.CertFile == "") != (e.KeyFile == "") {
		return ws, errors.New("edge.cert_file and edge.key_file go together; set both or neither")
	}
	if e.CertFile != "" {
		certificate, err := tls.LoadX509KeyPair(e.CertFile, e.KeyFile)
		if err != nil {
			return ws, fmt.Errorf("edge.cert_file and edge.key_file: %w", err)
		}
		ws.NoTLS, ws.TLSConfig = false, &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}
	}
	return ws, nil
}

func splitListen(field, address string) (string, int, error) {
	host, digits, err := net.SplitHostPort(address)
	port, badPort := strconv.ParseUint(digits, 10, 16)
	if err != nil || badPort != nil {
		return "", 0, fmt.Errorf("%s must be host:port, such as 127.0.0.1:4222; got %q", field, address)
	}
	return host, cmp.Or(int(port), server.RANDOM_PORT), nil
}
