package config

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"regexp"

	natsgo "github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/synchint/synchint/devices"
	"github.com/synchint/synchint/invalidation/edgeauth"
	"github.com/synchint/synchint/nats/embedded"
)

func (f *File) checkEdge() error {
	e := f.Edge
	if e == nil {
		return nil
	}
	forEmbedded := e.Listen != "" || e.AllowedOrigins != nil || e.CertFile+e.KeyFile != ""
	forExternal := e.IssuerSeedFile != "" || e.Account+e.AuthUser+e.AuthPassword != ""
	switch external := f.NATS.URL != ""; {
	case external && forEmbedded:
		return errors.New("edge.listen, allowed_origins, cert_file and key_file are for the embedded server; " +
			"with nats.url, set them in that server's websocket block and give edge.url")
	case external && e.URL == "":
		return errors.New("edge.url is required with nats.url: it is the WebSocket address that clients dial")
	case external && forExternal && (e.IssuerSeedFile == "" || e.AuthUser == "" || e.AuthPassword == ""):
		return errors.New("edge.issuer_seed_file, auth_user and auth_password go together; give all three to answer the server's auth callouts")
	case !external && forExternal:
		return errors.New("edge.issuer_seed_file, account, auth_user and auth_password are for an external server; remove them")
	}
	return nil
}

func (f *File) gate(url string, issuer nkeys.KeyPair, keyset *devices.Keyset, logger *slog.Logger) (*edgeauth.Gate, error) {
	gate, err := edgeauth.New(edgeauth.Config{Namespace: f.NATS.Namespace, URL: url, TTL: f.Edge.TokenTTL,
		Secrets: keyset.EdgeSecrets, Account: f.Edge.Account, Issuer: issuer, Logger: logger})
	if err != nil {
		return nil, fmt.Errorf("edge: %w", err)
	}
	return gate, nil
}

func (f *File) startEmbedded(broker *Broker, options []natsgo.Option, keyset *devices.Keyset, logger *slog.Logger) error {
	server := embedded.Options{DataDir: string(f.NATS.DataDir), Listen: f.NATS.Listen, User: f.NATS.User, Password: f.NATS.Password, Logger: logger}
	// The server and its responder live and die together, so their issuer need not be stored.
	issuer, err := nkeys.CreateAccount()
	if err != nil {
		return err
	}
	if e := f.Edge; e != nil {
		server.Edge = &embedded.EdgeOptions{Listen: cmp.Or(e.Listen, "127.0.0.1:8081"), AllowedOrigins: e.AllowedOrigins,
			CertFile: string(e.CertFile), KeyFile: string(e.KeyFile)}
		if server.Edge.Issuer, err = issuer.PublicKey(); err != nil {
			return err
		}
	}
	if broker.Embedded, err = embedded.Start(server); err != nil {
		return err
	}
	if broker.Conn, err = broker.Embedded.Connect(options...); err != nil || f.Edge == nil {
		return err
	}
	if broker.Gate, err = f.gate(cmp.Or(f.Edge.URL, broker.Embedded.EdgeURL()), issuer, keyset, logger); err != nil {
		return err
	}
	broker.AuthConn, err = broker.Embedded.ConnectAuth(options...)
	return err
}

// urlLogin would override the responder's own login.
var urlLogin = regexp.MustCompile(`[^/,\s]*@`)

func (f *File) openExternalEdge(broker *Broker, options []natsgo.Option, keyset *devices.Keyset, logger *slog.Logger) error {
	seed, err := f.Edge.IssuerSeedFile.read("edge.issuer_seed_file")
	if err != nil {
		return err
	}
	var issuer nkeys.KeyPair
	if seed != nil {
		if issuer, err = nkeys.ParseDecoratedNKey(seed); err != nil {
			return errors.New("edge.issuer_seed_file must hold the seed that `synchint keygen --issuer` prints")
		}
	}
	if broker.Gate, err = f.gate(f.Edge.URL, issuer, keyset, logger); err != nil || issuer == nil {
		return err
	}
	broker.AuthConn, err = f.NATS.connect(urlLogin.ReplaceAllString(f.NATS.URL, ""), f.Edge.AuthUser, f.Edge.AuthPassword, options)
	return err
}
