package authority

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
)

const maxReplyBytes = 1 << 20

type httpAuthority struct {
	url    string
	token  string
	client *http.Client
}

// HTTP posts {"questions": [...]} to the endpoint with the bearer token, and expects 200 with
// {"allowed": [true, false, null]} in the same order. Redirects are not followed.
func HTTP(endpoint, token string) (Authority, error) {
	if u, err := url.Parse(endpoint); err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" {
		return nil, errors.New("authority url must be an absolute http or https URL")
	}
	return httpAuthority{endpoint, token, &http.Client{
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: 32},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

func (a httpAuthority) Check(ctx context.Context, questions []Question) ([]Verdict, error) {
	if questions == nil {
		questions = []Question{} // [] on the wire, not null
	}
	body, err := json.Marshal(map[string][]Question{"questions": questions})
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, a.url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if a.token != "" {
		request.Header.Set("Authorization", "Bearer "+a.token)
	}
	response, err := a.client.Do(request)
	if err != nil {
		// The outer error quotes the URL, which may hold a secret.
		return nil, fmt.Errorf("authority endpoint: %w", errors.Unwrap(err))
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("authority endpoint answered %d, want 200", response.StatusCode)
	}
	var reply struct {
		Allowed []*bool `json:"allowed"`
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, maxReplyBytes)).Decode(&reply); err != nil {
		return nil, fmt.Errorf(`authority endpoint must answer {"allowed": [true, false, null]}: %w`, err)
	}
	return verdictsOf(reply.Allowed), nil
}
