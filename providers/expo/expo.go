// Package expo sends hints through Expo's push service, and polls for their receipts.
package expo

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/synchint/synchint/providers"
)

const (
	defaultEndpoint     = "https://exp.host"
	defaultReceiptDelay = 15 * time.Minute
	// receiptLifetime is how long Expo keeps a receipt.
	receiptLifetime = 24 * time.Hour
	maxBatch        = 100
	rate            = 600
)

// Config configures a Provider. The zero value is valid.
type Config struct {
	// AccessToken is required only if the Expo project has push security switched on.
	AccessToken string
	// ReceiptDelay is how long after a send its receipt is asked for. Zero means 15 minutes.
	ReceiptDelay time.Duration
	// Endpoint replaces https://exp.host.
	Endpoint string
	// RootCAs replaces the system's roots.
	RootCAs *x509.CertPool
}

// Provider sends to the apps of any number of Expo projects.
type Provider struct {
	endpoint     string
	header       http.Header
	receiptDelay time.Duration
	guard        *providers.Guard
}

// New checks the configuration. It does no I/O.
func New(config Config) (*Provider, error) {
	endpoint, err := providers.ParseEndpoint(cmp.Or(config.Endpoint, defaultEndpoint))
	switch {
	case err != nil:
		return nil, fmt.Errorf("expo: %w", err)
	case config.ReceiptDelay < 0 || config.ReceiptDelay >= receiptLifetime:
		return nil, errors.New("expo: receipt delay must be between 0 and 24h, after which Expo has dropped the receipt")
	case strings.ContainsFunc(config.AccessToken, func(r rune) bool { return r <= ' ' || r > '~' }):
		return nil, errors.New("expo: access token must be ASCII with no spaces; check it for a trailing line break")
	}
	header := http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json"}}
	if config.AccessToken != "" {
		header.Set("Authorization", "Bearer "+config.AccessToken)
	}
	return &Provider{
		endpoint:     endpoint + "/--/api/v2/push",
		header:       header,
		receiptDelay: cmp.Or(config.ReceiptDelay, defaultReceiptDelay),
		guard:        providers.NewGuard(providers.TransportConfig{RootCAs: config.RootCAs}),
	}, nil
}

// Info implements providers.Provider. The token alone names the app, so the identity is constant.
func (p *Provider) Info() providers.Info {
	return providers.Info{
		Name: "expo", Identity: "expo", Platforms: []providers.Platform{providers.IOS, providers.Android},
		MaxBatch: maxBatch, Concurrency: 6 * maxBatch, Rate: rate,
	}
}

// tokenShape takes what Expo's own server SDK does.
var tokenShape = regexp.MustCompile(`^(Expo(nent)?PushToken\[[!-Z^-~]+\]|[[:alnum:]]{8}(-[[:alnum:]]{4}){3}-[[:alnum:]]{12})$`)

// CheckToken implements providers.Provider.
func (p *Provider) CheckToken(token string) error {
	if !tokenShape.MatchString(token) {
		return errors.New("an Expo token is the whole text that getExpoPushTokenAsync returns, such as ExponentPushToken[...]")
	}
	return nil
}

// Ready implements providers.Provider.
func (p *Provider) Ready(context.Context) error { return nil }

// Close closes the connections.
func (p *Provider) Close() error { return p.guard.Close() }

type message struct {
	To               string          `json:"to"`
	Data             json.RawMessage `json:"data"`
	ContentAvailable bool            `json:"contentAvailable"`
	Priority         string          `json:"priority"`
	TTL              int             `json:"ttl"`
	CollapseID       string          `json:"collapseId"`
}

var hint = json.RawMessage(providers.HintJSON)

// Send makes one request for all the pushes, by the earliest of their SendBy times.
func (p *Provider) Send(ctx context.Context, pushes []providers.Push) []providers.Outcome {
	if len(pushes) == 0 {
		return nil
	}
	var sendBy time.Time
	messages := make([]message, len(pushes))
	for i, push := range pushes {
		messages[i] = message{To: push.Token.Reveal(), Data: hint, ContentAvailable: true, Priority: "normal",
			TTL: int(push.WireTTL().Seconds()), CollapseID: providers.CollapseKey}
		if !push.SendBy.IsZero() && (sendBy.IsZero() || push.SendBy.Before(sendBy)) {
			sendBy = push.SendBy
		}
	}
	body, err := json.Marshal(messages)
	if err != nil {
		return all(pushes, providers.Unsent(providers.ReasonNoRequest))
	}
	return classify(p.guard.Post(ctx, sendBy, p.endpoint+"/send", p.header, bytes.NewReader(body)), pushes)
}

func all(pushes []providers.Push, outcome providers.Outcome) []providers.Outcome {
	return slices.Repeat([]providers.Outcome{outcome}, len(pushes))
}
