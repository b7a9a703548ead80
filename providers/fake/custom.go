package fake

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"net/http"
	"net/url"
)

// Custom describes a push service of the product's own that takes one push a request. Its fake has
// the scripts, records and transport faults of the others, so its provider can run providertest.
type Custom struct {
	// NewToken returns a valid token that has not been used before.
	NewToken func() string
	// Read returns the token that a request is for. An error is a violation, and is answered as Rejected.
	Read func(*http.Request) (token string, err error)
	// The service's answers, each made with Raw.
	Accept, DeadToken, Throttled, Rejected, BadCredentials Reply
}

// NewCustom starts a fake of a service of the product's own.
func NewCustom(custom Custom, options Options) (*Server, error) {
	if custom.NewToken == nil || custom.Read == nil {
		return nil, errors.New("fake: Custom needs NewToken and Read")
	}
	for _, answer := range custom.answers() {
		if answer.kind != raw {
			return nil, errors.New("fake: Custom needs Accept, DeadToken, Throttled, Rejected and BadCredentials, each made with Raw")
		}
	}
	s := &Server{}
	return s, s.start(custom, options, nil)
}

func (c Custom) answers() map[kind]Reply {
	return map[kind]Reply{accept: c.Accept, deadToken: c.DeadToken, throttled: c.Throttled, rejected: c.Rejected,
		badCredentials: c.BadCredentials, unavailable: Raw(http.StatusServiceUnavailable, "")}
}

func (c Custom) newToken() string { return c.NewToken() }

func (c Custom) translate(reply Reply) Reply {
	if own, named := c.answers()[reply.kind]; named && reply.kind != accept {
		reply.kind, reply.Status, reply.Body = raw, own.Status, own.Body
	}
	return reply
}

func (c Custom) read(r *request, _ bool) (got reading) {
	target, err := url.ParseRequestURI(r.path)
	if err != nil {
		return got.refuse(Rejected, "the path is malformed")
	}
	parsed := &http.Request{Method: r.method, URL: target, Header: http.Header{}, Body: io.NopCloser(bytes.NewReader(r.body))}
	for _, f := range r.fields {
		parsed.Header.Add(f.Name, f.Value)
	}
	token, err := c.Read(parsed)
	got.pushes = []Submission{{Token: token, Credential: r.header("authorization")}}
	if err != nil {
		return got.refuse(Rejected, err.Error())
	}
	return got
}

// write answers an Error with its code as the body.
func (c Custom) write(pushes []Submission) response {
	reply := pushes[0].Reply
	if reply.kind == accept {
		reply = c.Accept
	}
	return response{status: reply.Status, body: cmp.Or(reply.Body, reply.Code)}
}
