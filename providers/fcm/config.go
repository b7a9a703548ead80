package fcm

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	firebase "firebase.google.com/go/v4"
	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
	"google.golang.org/api/option"

	"github.com/synchint/synchint/providers"
)

const (
	defaultEndpoint = "https://fcm.googleapis.com"
	scope           = "https://www.googleapis.com/auth/firebase.messaging"
)

// Config holds a project's credential: Credentials, or DefaultCredentials with ProjectID.
type Config struct {
	// Credentials is the content of a service account's JSON key file.
	Credentials []byte
	// DefaultCredentials asks for Google's application default credentials. The search for them may
	// reach the cloud metadata server, so it is never made unasked.
	DefaultCredentials bool
	// ProjectID defaults to the service account's project. It is required with DefaultCredentials.
	ProjectID string
	// Endpoint replaces https://fcm.googleapis.com.
	Endpoint string
	// RootCAs replaces the system's roots, for the credential's token_uri too.
	RootCAs *x509.CertPool
}

var projectID = regexp.MustCompile(`^\w[\w.:-]*$`)

func (c Config) build() (*Provider, error) {
	if (len(c.Credentials) > 0) == c.DefaultCredentials {
		return nil, errors.New("give exactly one credential: a service account's JSON key, or default credentials with a project id")
	}
	endpoint, err := providers.ParseEndpoint(cmp.Or(c.Endpoint, defaultEndpoint))
	if err != nil {
		return nil, err
	}
	project, fetch := c.ProjectID, fetchDefault
	if !c.DefaultCredentials {
		var own string
		if own, fetch, err = serviceAccount(c.Credentials); err != nil {
			return nil, fmt.Errorf("credentials must be a service account's JSON key, from the Firebase console's project settings: %w", err)
		}
		project = cmp.Or(project, own)
	}
	if !projectID.MatchString(project) {
		return nil, errors.New("project id must be the Firebase project's id, such as notes-1a2b3")
	}

	p := &Provider{project: project, guard: providers.NewGuard(providers.TransportConfig{RootCAs: c.RootCAs})}
	p.tokens = newAccessTokens(fetch, c.RootCAs)

	// Given a project and a client, the SDK looks for no credentials of its own.
	app, err := firebase.NewApp(context.Background(), &firebase.Config{ProjectID: project},
		option.WithEndpoint(endpoint+"/v1"), option.WithHTTPClient(&http.Client{Transport: authorizer{p.guard}}))
	if err != nil {
		return nil, err
	}
	p.client, err = app.Messaging(context.Background())
	return p, err
}

// serviceAccount returns the key's project. Its errors quote nothing of the key.
func serviceAccount(credentials []byte) (project string, fetch fetchFunc, err error) {
	var account struct {
		ProjectID string `json:"project_id"`
	}
	if json.Unmarshal(credentials, &account) != nil {
		return "", nil, errors.New("this is not a JSON object")
	}
	config, err := google.JWTConfigFromJSON(credentials, scope)
	switch {
	case err != nil:
		return "", nil, errors.New(`its type is not "service_account"`)
	case config.Email == "":
		return "", nil, errors.New("it has no client_email")
	case !strings.HasPrefix(config.TokenURL, "https://"):
		return "", nil, errors.New("its token_uri is not https")
	}
	if _, err := jwt.ParseRSAPrivateKeyFromPEM(config.PrivateKey); err != nil {
		return "", nil, errors.New("its private_key is not an RSA key in PEM")
	}
	// A new source each time, since a source would hand back the token that FCM has just rejected.
	return account.ProjectID, func(ctx context.Context) (*oauth2.Token, error) { return config.TokenSource(ctx).Token() }, nil
}

func fetchDefault(ctx context.Context) (*oauth2.Token, error) {
	source, err := google.DefaultTokenSource(ctx, scope)
	if err != nil {
		return nil, errNoDefault
	}
	return source.Token()
}
