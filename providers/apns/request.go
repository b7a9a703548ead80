package apns

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/sideshow/apns2"
	"github.com/sideshow/apns2/token"

	"github.com/synchint/synchint/providers"
)

const payload = `{"aps":{"content-available":1},` + providers.HintFields + `}`

// model is the request that apns2 builds for a push, less its token and id. All else is the same
// for a second at a time, and building it for each push would be a fifth of the cost of sending.
type model struct {
	jwt        *token.Token // nil with a certificate
	expiration int64
	request    *http.Request
}

var errModelOnly = errors.New("apns: a model is not sent")

func (p *Provider) modelFor(jwt *token.Token, expiration time.Time) *model {
	if m := p.model.Load(); m != nil && m.jwt == jwt && m.expiration == expiration.Unix() {
		return m
	}
	m := &model{jwt: jwt, expiration: expiration.Unix()}
	client := apns2.Client{Host: p.endpoint, Token: jwt, HTTPClient: &http.Client{Transport: m}}
	_, _ = client.Push(&apns2.Notification{ // the endpoint has been checked, so this gets as far as RoundTrip
		CollapseID: providers.CollapseKey,
		Topic:      p.topic,
		Expiration: expiration,
		Priority:   apns2.PriorityLow,
		PushType:   apns2.PushTypeBackground,
		Payload:    payload,
	})
	p.model.Store(m)
	return m
}

// RoundTrip keeps the request. Its header names go in lower case, as HTTP/2 would make them each time.
func (m *model) RoundTrip(request *http.Request) (*http.Response, error) {
	m.request = &http.Request{Method: request.Method, URL: request.URL, Header: http.Header{}, ContentLength: int64(len(payload))}
	for name, values := range request.Header {
		m.request.Header[strings.ToLower(name)] = values
	}
	return nil, errModelOnly
}

func (m *model) requestFor(ctx context.Context, push providers.Push) *http.Request {
	request := m.request.WithContext(ctx)
	request.URL, request.Header = new(*request.URL), maps.Clone(request.Header)
	request.URL.Path += push.Token.Reveal()
	request.Header["apns-id"] = []string{push.ID.String()}
	request.Body = io.NopCloser(strings.NewReader(payload))
	return request
}
