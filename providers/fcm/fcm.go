// Package fcm sends hints through Firebase Cloud Messaging, as data messages of normal priority.
package fcm

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"firebase.google.com/go/v4/messaging"

	"github.com/synchint/synchint/providers"
)

// InstallationPrefix marks a token as a Firebase installation id: "fid:" and the id.
const InstallationPrefix = "fid:"

// maxTokenBytes is generous: tokens have about 160 bytes, and Google fixes no length or alphabet.
const maxTokenBytes = 4096

// The SDK only reads these.
var (
	hint        = map[string]string{"kind": providers.HintKind, "version": providers.HintVersion}
	apnsPayload = &messaging.APNSPayload{Aps: &messaging.Aps{ContentAvailable: true}}
)

// Provider sends to the apps of one Firebase project.
type Provider struct {
	project string
	guard   *providers.Guard
	tokens  *accessTokens
	client  *messaging.Client
}

// New checks the configuration. It does no I/O.
func New(config Config) (*Provider, error) {
	p, err := config.build()
	if err != nil {
		return nil, fmt.Errorf("fcm: %w", err)
	}
	return p, nil
}

// Info implements providers.Provider.
func (p *Provider) Info() providers.Info {
	return providers.Info{Name: "fcm", Identity: p.project, Platforms: []providers.Platform{providers.Android, providers.IOS, providers.Web}}
}

var errToken = fmt.Errorf("an FCM token is a registration token, or %q and an installation id: 1 to %d ASCII characters with no spaces or quotes",
	InstallationPrefix, maxTokenBytes)

// CheckToken implements providers.Provider.
func (p *Provider) CheckToken(token string) error {
	id := strings.TrimPrefix(token, InstallationPrefix)
	if id == "" || len(id) > maxTokenBytes || strings.ContainsFunc(id, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' }) {
		return errToken
	}
	return nil
}

// Ready fetches an access token, unless a good one is at hand.
func (p *Provider) Ready(ctx context.Context) error {
	_, err := p.tokens.get(ctx)
	return err
}

// Send implements providers.Provider.
func (p *Provider) Send(ctx context.Context, pushes []providers.Push) []providers.Outcome {
	return providers.SendEach(ctx, pushes, p.send)
}

// Close closes the connections.
func (p *Provider) Close() error { return p.guard.Close() }

func (p *Provider) send(ctx context.Context, push providers.Push) providers.Outcome {
	if p.CheckToken(push.Token.Reveal()) != nil {
		return providers.Outcome{Class: providers.RefusedFinal, Reason: providers.ReasonInvalidToken, PauseTarget: true}
	}
	access, err := p.tokens.get(ctx)
	if err != nil {
		return providers.Unsent(providers.ReasonNoCredential)
	}
	reply := p.guard.Submit(context.WithValue(ctx, accessKey{}, access), push.SendBy, func(ctx context.Context) {
		_, _ = p.client.Send(ctx, message(push))
	})
	outcome := classify(reply)
	if outcome.Reason == unauthenticated {
		p.tokens.drop(access)
	}
	return outcome
}

// message has both platforms' settings, so a device enrolled under the wrong one still gets a quiet push.
func message(push providers.Push) *messaging.Message {
	ttl := push.WireTTL()
	m := &messaging.Message{
		Data:    hint,
		Android: &messaging.AndroidConfig{Priority: "normal", TTL: &ttl, CollapseKey: providers.CollapseKey},
		APNS: &messaging.APNSConfig{Payload: apnsPayload, Headers: map[string]string{
			"apns-push-type":   "background",
			"apns-priority":    "5",
			"apns-expiration":  strconv.FormatInt(time.Now().Add(ttl).Unix(), 10),
			"apns-collapse-id": providers.CollapseKey,
		}},
	}
	if push.Platform == providers.Web {
		m.Webpush = &messaging.WebpushConfig{Headers: map[string]string{"TTL": strconv.Itoa(int(ttl.Seconds()))}}
	}
	if id, found := strings.CutPrefix(push.Token.Reveal(), InstallationPrefix); found {
		m.Fid = id
	} else {
		m.Token = id //nolint:staticcheck // deprecated, but what most apps register
	}
	return m
}

type accessKey struct{}

// authorizer adds the try's access token, which the SDK leaves out when it is given a client.
type authorizer struct{ guard *providers.Guard }

func (a authorizer) RoundTrip(request *http.Request) (*http.Response, error) {
	if access, ok := request.Context().Value(accessKey{}).(*accessToken); ok {
		request.Header["Authorization"] = access.header // the SDK builds a new request for each call
	}
	return a.guard.RoundTrip(request)
}
