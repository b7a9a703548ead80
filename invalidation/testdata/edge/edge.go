// Package edge runs the real embedded server and auth callout on loopback, for the clients' tests.
// It serves one recipient, alice of the tenant acme.
package edge

import (
	"context"
	"encoding/json"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/synchint/synchint/invalidation"
	"github.com/synchint/synchint/invalidation/edgeauth"
	"github.com/synchint/synchint/nats/embedded"
)

const tenant, recipient = "acme", "alice"

// Server is a running edge.
type Server struct {
	server    *embedded.Server
	config    edgeauth.Config
	app, auth *nats.Conn
}

// Start returns once a client can log in.
func Start() (*Server, error) {
	issuer, err := nkeys.CreateAccount()
	if err != nil {
		return nil, err
	}
	publicKey, err := issuer.PublicKey()
	if err != nil {
		return nil, err
	}
	s, quiet := &Server{}, slog.New(slog.DiscardHandler)
	s.server, err = embedded.Start(embedded.Options{Logger: quiet, Edge: &embedded.EdgeOptions{Listen: "127.0.0.1:0", Issuer: publicKey}})
	if err != nil {
		return nil, err
	}
	secrets := func() [][]byte { return [][]byte{make([]byte, 32)} }
	s.config = edgeauth.Config{URL: s.server.EdgeURL(), Issuer: issuer, Secrets: secrets, Logger: quiet}
	gate, err := edgeauth.New(s.config)
	if err != nil {
		return nil, err
	}
	if s.app, err = s.server.Connect(); err != nil {
		return nil, err
	}
	if s.auth, err = s.server.ConnectAuth(); err != nil {
		return nil, err
	}
	served := make(chan error, 1)
	go func() { served <- gate.Serve(context.Background(), s.auth) }() // until Close
	for s.auth.NumSubscriptions() == 0 {
		select {
		case err := <-served:
			return nil, err
		case <-time.After(time.Millisecond):
		}
	}
	return s, s.auth.Flush()
}

// Grant returns the JSON of an edge-token answer.
func (s *Server) Grant(ttl time.Duration) ([]byte, error) {
	config := s.config
	config.TTL = ttl
	gate, err := edgeauth.New(config)
	if err != nil {
		return nil, err
	}
	grant, err := gate.Grant(tenant, recipient)
	if err != nil {
		return nil, err
	}
	return json.Marshal(grant)
}

// Publish sends any payload as an invalidation of a topic.
func (s *Server) Publish(topic string, payload []byte) error {
	return s.app.Publish(invalidation.Subject(invalidation.DefaultNamespace, tenant, recipient, topic), payload)
}

// Close stops everything.
func (s *Server) Close() {
	s.app.Close()
	s.auth.Close()
	s.server.Stop()
}
