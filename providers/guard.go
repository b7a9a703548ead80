package providers

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"
)

// maxReplyBytes is far above the largest real reply, Expo's to 100 messages.
const maxReplyBytes = 1 << 20

var (
	errUnguarded  = errors.New("providers: a guarded client takes only requests made with the context that Submit gave")
	errSecondTry  = errors.New("providers: this try has made its one submission")
	errNoRequest  = errors.New("providers: no request was made")
	errNoBody     = errors.New("providers: a guarded request needs a body of known length")
	errStale      = errors.New("providers: the push was not written by its SendBy")
	errSealed     = errors.New("providers: the request was abandoned")
	errLargeReply = errors.New("providers: the reply is too large")
)

// Guard holds a try to one network submission, whatever an SDK or net/http would repeat, and keeps
// the evidence that SDKs lose. It is safe for concurrent use.
//
// The SDK only builds the request. It is always told "204 No Content", which leaves it nothing to
// retry or follow; what really happened is in the Reply.
type Guard struct {
	transport *Transport
	client    *http.Client
}

// NewGuard returns a Guard with a Transport of its own. It does no I/O.
func NewGuard(config TransportConfig) *Guard {
	g := &Guard{transport: NewTransport(config)}
	g.client = &http.Client{Transport: g}
	return g
}

// Client returns the client to give an SDK. It works only inside Submit.
func (g *Guard) Client() *http.Client { return g.client }

// Unguarded returns a client on the same connections, for requests that are safe to repeat, such as
// fetching a credential or a receipt. It follows no redirect.
func (g *Guard) Unguarded() *http.Client {
	return &http.Client{
		Transport:     g.transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// Close closes each connection once its requests have ended.
func (g *Guard) Close() error { return g.transport.Close() }

// Submit runs one try. send makes the request through Client, with the context that it is given,
// and returns when the request has. Nothing is submitted after sendBy, unless that is zero.
func (g *Guard) Submit(ctx context.Context, sendBy time.Time, send func(context.Context)) Reply {
	t := &try{Context: ctx, gate: gate{sendBy: sendBy}, reply: Reply{Err: errNoRequest}}
	send(t)
	return t.reply
}

// Post is Submit for a provider without an SDK. It keeps header, and does not change it.
func (g *Guard) Post(ctx context.Context, sendBy time.Time, url string, header http.Header, body io.Reader) Reply {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, body)
	if err != nil {
		return Reply{Err: errNoRequest} // err quotes the URL
	}
	request.Header = header
	return g.Do(sendBy, request)
}

// Do is Post for a request that is already built.
func (g *Guard) Do(sendBy time.Time, request *http.Request) Reply {
	return g.exchange(request, &gate{sendBy: sendBy})
}

// try is the record of one Submit, and the context that carries it through the SDK.
type try struct {
	context.Context
	used  atomic.Bool
	gate  gate
	reply Reply
}

type tryKey struct{}

func (t *try) Value(key any) any {
	if key == (tryKey{}) {
		return t
	}
	return t.Context.Value(key)
}

// RoundTrip implements http.RoundTripper, for a client that must wrap the Guard in its own.
func (g *Guard) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Body != nil {
		defer request.Body.Close()
	}
	t, guarded := request.Context().Value(tryKey{}).(*try)
	if !guarded {
		return nil, errUnguarded
	}
	if t.used.Swap(true) {
		return nil, errSecondTry
	}
	t.reply = g.exchange(request, &t.gate)
	return &http.Response{StatusCode: http.StatusNoContent, Body: http.NoBody, Request: request}, nil
}

func (g *Guard) exchange(request *http.Request, gate *gate) Reply {
	// The headers alone would be a whole request, which the gate could not hold back.
	if request.Body == nil || request.ContentLength <= 0 {
		return Reply{Err: errNoBody}
	}
	if gate.stale() {
		return Reply{Err: errStale}
	}
	gated := *request
	gate.body, gated.Body, gated.GetBody = request.Body, gate, nil
	response, conn, err := g.transport.roundTrip(&gated, gate.stale)
	if err != nil {
		return Reply{Err: err, written: !gate.seal()}
	}
	defer response.Body.Close()
	reply := Reply{Status: response.StatusCode, Header: response.Header, written: true, conn: conn}
	if response.ContentLength != 0 {
		reply.Body, reply.Err = io.ReadAll(io.LimitReader(response.Body, maxReplyBytes+1))
		if len(reply.Body) > maxReplyBytes {
			reply.Body, reply.Err = nil, errLargeReply
		}
	}
	gate.seal() // a service may answer on the headers alone
	return reply
}
