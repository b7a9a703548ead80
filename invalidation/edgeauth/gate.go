// Package edgeauth lets an edge client read its own recipient's invalidations and nothing else (P12).
//
// The product's backend asks for a Grant and relays it to the client, which gives the token to
// NATS. NATS asks Serve, by auth callout, what the client may do. No state is shared: any process
// with the secrets can mint a token, and any that also has the issuer can answer for it.
package edgeauth

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/url"
	"slices"
	"time"

	"github.com/nats-io/nkeys"

	"github.com/synchint/synchint/invalidation"
)

const (
	// DefaultTTL is how long a revoked user can go on listening, unless Config says otherwise.
	DefaultTTL = 10 * time.Minute
	// MinTTL leaves a token at least a second, since NATS counts whole ones.
	MinTTL = 2 * time.Second
	// MaxTTL bounds a token, which cannot be recalled.
	MaxTTL = 24 * time.Hour
	// DefaultAccount is the services' account on the embedded server and in the documented config.
	DefaultAccount = "APP"
)

// Config describes one deployment's edge.
type Config struct {
	// Namespace starts every subject. Default invalidation.DefaultNamespace.
	Namespace string
	// URL is what clients dial. Required.
	URL string
	// TTL is the longest that a token, and a connection made with it, lasts. Each is shortened at
	// random by up to a fifth, so that a crowd spreads out. Default DefaultTTL.
	TTL time.Duration
	// Secrets returns keys of 32 bytes or more: the first signs, and all verify. It is called for
	// every token, concurrently, so a rotation takes effect at once. Required.
	Secrets func() [][]byte
	// Account is the NATS account in which invalidations are published. Default DefaultAccount.
	Account string
	// Issuer is the account key pair that the server's auth_callout names. Only Serve needs it.
	Issuer nkeys.KeyPair
	// XKey is the curve key pair that auth_callout names, if the server encrypts its callouts.
	XKey nkeys.KeyPair
	// Logger defaults to slog.Default.
	Logger *slog.Logger
}

// Gate mints edge tokens and answers for them. It is safe for concurrent use.
type Gate struct{ config Config }

// New validates config and does no I/O.
func New(config Config) (*Gate, error) {
	config.Namespace = cmp.Or(config.Namespace, invalidation.DefaultNamespace)
	config.TTL = cmp.Or(config.TTL, DefaultTTL)
	config.Account = cmp.Or(config.Account, DefaultAccount)
	config.Logger = cmp.Or(config.Logger, slog.Default())

	address, err := url.Parse(config.URL)
	switch {
	case invalidation.Escape(config.Namespace) != config.Namespace:
		return nil, fmt.Errorf("namespace %q may hold only letters, digits, _ and -", config.Namespace)
	case err != nil || address.Hostname() == "" || !slices.Contains([]string{"wss", "ws", "tls", "nats"}, address.Scheme):
		return nil, errors.New("edge.url must be the address that clients dial, such as wss://edge.example.com")
	case address.User != nil:
		return nil, errors.New("edge.url is given to every client, so it must not hold a user or password")
	case config.TTL < MinTTL || config.TTL > MaxTTL:
		return nil, fmt.Errorf("edge.token_ttl must be from %s to %s, got %s", MinTTL, MaxTTL, config.TTL)
	case config.Secrets == nil:
		return nil, errors.New("edgeauth: Secrets is required; pass the keyset's EdgeSecrets")
	case config.Issuer != nil && !isPrivate(config.Issuer, nkeys.PrefixByteAccount):
		return nil, errors.New("edge.issuer_seed_file must hold an account seed, which starts with SA; make one with `synchint keygen --issuer`")
	case config.XKey != nil && !isPrivate(config.XKey, nkeys.PrefixByteCurve):
		return nil, errors.New("edgeauth: XKey must come from a curve seed, which starts with SX")
	}
	return &Gate{config}, nil
}

func isPrivate(pair nkeys.KeyPair, kind nkeys.PrefixByte) bool {
	_, err := pair.Seed()
	return err == nil && nkeys.CompatibleKeyPair(pair, kind) == nil
}

// Grant is all that a client needs to connect. Only its JSON shows the token.
type Grant struct {
	URL       string    `json:"url"`
	Token     string    `json:"token"`
	ExpiresAt time.Time `json:"expires_at"`
	// SubjectPrefix, then a dot, starts every subject that the client may subscribe to.
	SubjectPrefix string `json:"subject_prefix"`
}

func (g Grant) String() string { return "edge grant for " + g.SubjectPrefix }

// GoString keeps the token out of %#v.
func (g Grant) GoString() string { return g.String() }

// LogValue keeps the token out of JSON logs.
func (g Grant) LogValue() slog.Value { return slog.StringValue(g.String()) }

// Grant mints a token for a recipient, whom the caller must have authenticated. It does no I/O.
func (g *Gate) Grant(tenant, recipient string) (Grant, error) {
	if err := errors.Join(invalidation.CheckID("tenant", tenant), invalidation.CheckID("recipient", recipient)); err != nil {
		return Grant{}, err
	}
	seconds := int64(g.config.TTL / time.Second)
	p := pass{
		prefix:  invalidation.Prefix(g.config.Namespace, tenant, recipient),
		expires: time.Now().Unix() + seconds - rand.Int64N(seconds/5+1),
	}
	token, err := p.sign(g.config.Secrets())
	if err != nil {
		return Grant{}, err
	}
	return Grant{URL: g.config.URL, Token: token, ExpiresAt: time.Unix(p.expires, 0).UTC(), SubjectPrefix: p.prefix}, nil
}
