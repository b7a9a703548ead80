package fcm

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/sync/singleflight"
)

const (
	fetchTimeout = 10 * time.Second
	// defaultLifetime is assumed of a token that states none.
	defaultLifetime = time.Hour
	// renewalPause spaces the renewals that fail while the old token is still good.
	renewalPause = 10 * time.Second
)

var errNoDefault = errors.New("found no usable application default credentials; check GOOGLE_APPLICATION_CREDENTIALS or the workload's service account")

type fetchFunc func(context.Context) (*oauth2.Token, error)

type accessToken struct {
	header []string
	// renewAt, in Unix nanoseconds, comes well before usableUntil, so that no send waits for a renewal.
	renewAt     atomic.Int64
	usableUntil time.Time
}

// accessTokens keeps the one OAuth token that all sends share. The oauth2 package's own cache
// blocks every caller during a renewal, whatever its deadline, and cannot drop a rejected token.
type accessTokens struct {
	fetch  fetchFunc
	client *http.Client

	current atomic.Pointer[accessToken]
	renewal singleflight.Group
}

func newAccessTokens(fetch fetchFunc, roots *x509.CertPool) *accessTokens {
	// Not the guard's transport: some default credentials come from a local service over plain HTTP.
	return &accessTokens{fetch: fetch, client: &http.Client{
		Transport:     &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true, DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Timeout:       fetchTimeout,
	}}
}

func (a *accessTokens) get(ctx context.Context) (*accessToken, error) {
	if token, now := a.current.Load(), time.Now(); token != nil && now.Before(token.usableUntil) {
		if due := token.renewAt.Load(); now.UnixNano() >= due && token.renewAt.CompareAndSwap(due, now.Add(renewalPause).UnixNano()) {
			a.renewal.DoChan("", a.renew)
		}
		return token, nil
	}
	select {
	case result := <-a.renewal.DoChan("", a.renew):
		token, _ := result.Val.(*accessToken)
		return token, result.Err
	case <-ctx.Done():
		return nil, fmt.Errorf("fcm: fetch an access token: %w", ctx.Err())
	}
}

func (a *accessTokens) renew() (any, error) {
	ctx, cancel := context.WithTimeout(context.WithValue(context.Background(), oauth2.HTTPClient, a.client), fetchTimeout)
	defer cancel()
	fetched, err := a.fetch(ctx)
	if err != nil || fetched.AccessToken == "" {
		return nil, fmt.Errorf("fcm: fetch an access token: %w", withoutSecrets(err))
	}
	now, lifetime := time.Now().Round(0), defaultLifetime
	if !fetched.Expiry.IsZero() {
		lifetime = time.Until(fetched.Expiry)
	}
	token := &accessToken{header: []string{"Bearer " + fetched.AccessToken}, usableUntil: now.Add(lifetime - min(lifetime/10, 30*time.Second))}
	token.renewAt.Store(now.Add(lifetime - min(lifetime/2, 3*time.Minute)).UnixNano())
	a.current.Store(token)
	return token, nil
}

// drop forgets a token that FCM rejected, unless it has been replaced already.
func (a *accessTokens) drop(rejected *accessToken) { a.current.CompareAndSwap(rejected, nil) }

// withoutSecrets replaces oauth2's errors, which quote the server's whole answer.
func withoutSecrets(err error) error {
	if refusal, is := errors.AsType[*oauth2.RetrieveError](err); is {
		return fmt.Errorf("the token server answered %d; check that the service account and its key still exist, and this machine's clock",
			refusal.Response.StatusCode)
	}
	if errors.Is(err, errNoDefault) {
		return err
	}
	return errors.New("no valid answer from the token server; check the network, the credential's token_uri and the trusted roots")
}
