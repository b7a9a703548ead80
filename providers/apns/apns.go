// Package apns sends hints through the Apple Push Notification service, as background pushes.
package apns

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sideshow/apns2"
	"github.com/sideshow/apns2/token"

	"github.com/synchint/synchint/providers"
)

// maxTokenDigits is generous: tokens have 64 digits today, 160 on simulators, and Apple fixes no length.
const maxTokenDigits = 1024

// Provider sends to one app in one environment.
type Provider struct {
	topic       string
	environment Environment
	endpoint    string
	guard       *providers.Guard
	signer      *signer   // nil with a certificate
	notAfter    time.Time // the certificate's end; zero with a key
	model       atomic.Pointer[model]
}

// New checks the configuration. It does no I/O.
func New(config Config) (*Provider, error) {
	p, err := config.build()
	if err != nil {
		return nil, fmt.Errorf("apns: %w", err)
	}
	return p, nil
}

// Info implements providers.Provider.
func (p *Provider) Info() providers.Info {
	return providers.Info{Name: "apns", Identity: p.topic + "/" + string(p.environment), Platforms: []providers.Platform{providers.IOS}}
}

var errToken = fmt.Errorf("an APNs token is an even number of hexadecimal digits, at most %d, with no spaces or brackets", maxTokenDigits)

// CheckToken implements providers.Provider.
func (p *Provider) CheckToken(token string) error {
	if token == "" || len(token) > maxTokenDigits {
		return errToken
	}
	var decoded [64]byte
	if _, err := hex.AppendDecode(decoded[:0], []byte(token)); err != nil {
		return errToken
	}
	return nil
}

// Address implements providers.Addresser.
func (p *Provider) Address(token string) string { return strings.ToLower(token) }

// Ready implements providers.Provider.
func (p *Provider) Ready(context.Context) error {
	if p.signer != nil {
		_, err := p.signer.bearer()
		return err
	}
	if time.Now().After(p.notAfter) {
		return errors.New("apns: the certificate expired on " + p.notAfter.Format(time.DateOnly) + "; renew it, or use a key")
	}
	return nil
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
	var jwt *token.Token
	if p.signer != nil {
		var err error
		if jwt, err = p.signer.bearer(); err != nil {
			return providers.Unsent(providers.ReasonNoCredential)
		}
	}
	now := time.Now()
	reply := p.guard.Do(push.SendBy, p.modelFor(jwt, now.Add(push.WireTTL())).requestFor(ctx, push))
	outcome, reconnect := classify(reply, push.EnrolledAt, now)
	if reconnect {
		reply.DropConnection()
	}
	if outcome.Reason == apns2.ReasonExpiredProviderToken && p.signer != nil {
		outcome.SlotWide = !p.signer.expired(jwt)
	}
	return outcome
}
