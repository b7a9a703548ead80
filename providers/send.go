package providers

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"
)

// SendEach implements Provider.Send for a service that takes one push a request.
func SendEach(ctx context.Context, pushes []Push, send func(context.Context, Push) Outcome) []Outcome {
	outcomes := make([]Outcome, len(pushes))
	for i, push := range pushes {
		outcomes[i] = send(ctx, push)
	}
	return outcomes
}

// KnownCode returns code if it is one of known, and otherwise fallback. Whatever else a service
// says may quote a token, so it must not become a Reason.
func KnownCode(code, fallback string, known ...string) string {
	if slices.Contains(known, code) {
		return code
	}
	return fallback
}

// ParseEndpoint checks a configured endpoint and returns it without a trailing slash.
func ParseEndpoint(endpoint string) (string, error) {
	endpoint = strings.TrimSuffix(endpoint, "/")
	parsed, err := url.Parse(endpoint)
	if err != nil || parsed.Hostname() == "" || endpoint != "https://"+parsed.Host {
		return "", errors.New("endpoint must be https:// and a host, with an optional port and no path")
	}
	return endpoint, nil
}
