// Package webpush sends hints to browsers (RFC 8030, 8291 and 8292). A token is the browser's
// subscription as JSON. Browsers do not allow these pushes to be silent.
package webpush

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/synchint/synchint/providers"
)

// Config holds an application server's VAPID identity.
type Config struct {
	// VAPIDKey is a P-256 private key in PEM. Required. Changing it orphans every subscription.
	VAPIDKey []byte
	// Subject is a mailto: or https: URL at which a push service can reach the sender. Required.
	Subject string
	// AllowedHosts replaces DefaultHosts. An entry is a name or "*." and a domain, on port 443 unless
	// it names another; or an IP address, on any port. Only the last admits a non-public address.
	AllowedHosts []string
	// Endpoint, if set, replaces the scheme and host of every subscription's own. AllowedHosts still
	// judges the subscription, and must name this address if it is not public.
	Endpoint string
	// RootCAs replaces the system's roots.
	RootCAs *x509.CertPool
}

// Provider sends to the subscriptions made with one VAPID key.
type Provider struct {
	vapid    *vapid
	allowed  allowList
	endpoint string
	origins  origins
	guard    *providers.Guard
}

// New checks the configuration. It does no I/O.
func New(config Config) (*Provider, error) {
	vapid, keyErr := newVAPID(config.VAPIDKey, config.Subject)
	allowed, hostErr := newAllowList(config.AllowedHosts)
	var endpointErr error
	if config.Endpoint != "" {
		config.Endpoint, endpointErr = providers.ParseEndpoint(config.Endpoint)
	}
	if err := errors.Join(keyErr, hostErr, endpointErr); err != nil {
		return nil, fmt.Errorf("webpush: %w", err)
	}
	guard := providers.NewGuard(providers.TransportConfig{RootCAs: config.RootCAs, CheckAddress: allowed.checkAddress})
	return &Provider{vapid: vapid, allowed: allowed, endpoint: config.Endpoint, guard: guard}, nil
}

// PublicKey returns the applicationServerKey that browsers subscribe with.
func (p *Provider) PublicKey() string { return p.vapid.publicKey }

// Info implements providers.Provider.
func (p *Provider) Info() providers.Info {
	return providers.Info{Name: "webpush", Identity: p.vapid.publicKey, Platforms: []providers.Platform{providers.Web}}
}

// CheckToken implements providers.Provider.
func (p *Provider) CheckToken(token string) error {
	s, err := parseSubscription(token)
	if err == nil && !p.allowed.admits(s.url) {
		return errors.New("the subscription's endpoint is not on an allowed host; add its push service to the slot's allowed hosts")
	}
	return err
}

// Address implements providers.Addresser: the endpoint names the installation.
func (p *Provider) Address(token string) string {
	s, err := parseSubscription(token)
	if err != nil {
		return token
	}
	return s.origin() + s.url.RequestURI()
}

// Ready implements providers.Provider.
func (p *Provider) Ready(context.Context) error { return nil }

// Send implements providers.Provider.
func (p *Provider) Send(ctx context.Context, pushes []providers.Push) []providers.Outcome {
	return providers.SendEach(ctx, pushes, p.send)
}

// Close closes the connections.
func (p *Provider) Close() error { return p.guard.Close() }

func (p *Provider) send(ctx context.Context, push providers.Push) providers.Outcome {
	s, err := parseSubscription(push.Token.Reveal())
	if err != nil {
		return providers.Outcome{Class: providers.RefusedFinal, Reason: providers.ReasonInvalidToken, PauseTarget: true}
	}
	// The list may have shrunk since enrollment.
	if !p.allowed.admits(s.url) {
		return providers.Outcome{Class: providers.RefusedFinal, Reason: providers.ReasonHostNotAllowed}
	}
	host, url := s.origin(), s.endpoint
	if p.endpoint != "" {
		host, url = p.endpoint, p.endpoint+s.url.RequestURI()
	}
	origin, now := p.origins.get(host), time.Now()
	if wait := origin.throttledFor(now); wait > 0 {
		return providers.Outcome{Class: providers.Refused, Reason: providers.ReasonHostThrottled, RetryAfter: wait, Uncharged: true}
	}
	authorization, err := origin.authorization(p.vapid, now)
	if err != nil {
		return providers.Unsent(providers.ReasonNoCredential)
	}
	body, err := s.encryptHint()
	if err != nil {
		return providers.Unsent(providers.ReasonNoRequest)
	}
	reply := p.guard.Post(ctx, push.SendBy, url, http.Header{
		"Authorization":    {authorization},
		"Content-Encoding": {"aes128gcm"},
		"Content-Type":     {"application/octet-stream"},
		"Ttl":              {strconv.Itoa(int(push.WireTTL().Seconds()))},
		"Urgency":          {"normal"},
		"Topic":            {providers.CollapseKey},
	}, bytes.NewReader(body))
	outcome, throttled := classify(reply)
	if throttled {
		origin.throttle(time.Now(), outcome.RetryAfter)
	} else if outcome.Reason == idleTimeout {
		reply.DropConnection()
	}
	return outcome
}
