package config

import (
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"time"

	natsgo "github.com/nats-io/nats.go"

	"github.com/synchint/synchint/devices"
	"github.com/synchint/synchint/invalidation/edgeauth"
	"github.com/synchint/synchint/nats"
	"github.com/synchint/synchint/nats/embedded"
)

// Broker is a process's connections to NATS, and the server behind them if it is embedded.
type Broker struct {
	Conn *natsgo.Conn
	// Embedded is nil for an external server.
	Embedded *embedded.Server
	// Gate mints edge tokens. It is nil without an edge section.
	Gate *edgeauth.Gate
	// AuthConn is where Gate answers callouts. It is nil if this process only mints.
	AuthConn *natsgo.Conn
}

// CheckNATS refuses a nats or edge section that contradicts itself.
func (f *File) CheckNATS() error {
	n := f.NATS
	switch {
	case (n.URL == "") == (n.DataDir == ""):
		return errors.New("nats needs exactly one of `url: nats://...` for an external server, or `data_dir: ./nats` to embed one")
	case n.URL != "" && n.Listen != "":
		return errors.New("nats.listen is for the embedded server; remove it, or replace nats.url with nats.data_dir")
	case n.DataDir != "" && (n.CredentialsFile+n.CAFile+n.CertFile+n.KeyFile != "" || n.Replicas > 1):
		return errors.New("nats.credentials_file, ca_file, cert_file, key_file and replicas are for an external server; remove them or use nats.url")
	case (n.User == "") != (n.Password == ""):
		return errors.New("nats.user and nats.password go together; give both or neither")
	case (n.CertFile == "") != (n.KeyFile == ""):
		return errors.New("nats.cert_file and nats.key_file go together; give both or neither")
	}
	return f.checkEdge()
}

// OpenNATS starts the embedded server, or begins connecting to the external one without waiting for it.
func (f *File) OpenNATS(keyset *devices.Keyset, logger *slog.Logger) (_ *Broker, err error) {
	if err := f.CheckNATS(); err != nil {
		return nil, err
	}
	broker := &Broker{}
	defer func() {
		if err != nil {
			broker.Close()
		}
	}()
	options := append(nats.Options(), natsgo.ErrorHandler(func(_ *natsgo.Conn, _ *natsgo.Subscription, err error) {
		logger.Warn("NATS reported an error", "error", err)
	}))
	if f.NATS.URL == "" {
		return broker, f.startEmbedded(broker, options, keyset, logger)
	}
	if broker.Conn, err = f.ConnectNATS(options...); err != nil || f.Edge == nil {
		return broker, err
	}
	return broker, f.openExternalEdge(broker, options, keyset, logger)
}

// ConnectNATS connects to the external server as the pipeline's user.
func (f *File) ConnectNATS(options ...natsgo.Option) (*natsgo.Conn, error) {
	n := f.NATS
	_, credentialsErr := n.CredentialsFile.read("nats.credentials_file")
	_, rootsErr := n.CAFile.roots("nats.ca_file")
	_, certErr := n.CertFile.read("nats.cert_file")
	_, keyErr := n.KeyFile.read("nats.key_file")
	if err := errors.Join(credentialsErr, rootsErr, certErr, keyErr); err != nil { // the client's own errors name no key
		return nil, err
	}
	if n.CredentialsFile != "" {
		options = append(slices.Clip(options), natsgo.UserCredentials(string(n.CredentialsFile)))
	}
	return n.connect(n.URL, n.User, n.Password, options)
}

func (n NATS) connect(urls, user, password string, options []natsgo.Option) (*natsgo.Conn, error) {
	options = append(slices.Clip(options), natsgo.UserInfo(user, password))
	if n.CAFile != "" {
		options = append(options, natsgo.RootCAs(string(n.CAFile)))
	}
	if n.CertFile != "" {
		options = append(options, natsgo.ClientCert(string(n.CertFile), string(n.KeyFile)))
	}
	conn, err := natsgo.Connect(urls, options...)
	if _, malformed := errors.AsType[*url.Error](err); malformed { // its message quotes the URL, password and all
		return nil, errors.New("nats.url cannot be parsed; write nats://host:4222, or several with commas between")
	}
	if err != nil {
		return nil, fmt.Errorf("nats: %w", err)
	}
	return conn, nil
}

// Close closes the connections, then stops the embedded server.
func (b *Broker) Close() {
	for _, conn := range []*natsgo.Conn{b.AuthConn, b.Conn} {
		if conn != nil {
			if conn.IsConnected() {
				_ = conn.FlushTimeout(time.Second) // a lost acknowledgement only causes a repeat
			}
			conn.Close()
		}
	}
	if b.Embedded != nil {
		b.Embedded.Stop()
	}
}
