package fake

import (
	"net/http"
	"strconv"
	"time"

	"golang.org/x/net/http2"
)

type kind uint8

const (
	accept kind = iota
	// A service translates these into a serviceError.
	deadToken
	throttled
	rejected
	badCredentials
	unavailable

	serviceError
	raw
	redirect
	silence
	resetStream
	resetConnection
	goAwayBefore
	goAwayAfter
	cutOff
)

// Reply says how to answer a push. The zero Reply accepts it.
//
// An Expo request holds many pushes. A reply that is not a ticket answers the whole request, and
// is recorded for every push in it.
type Reply struct {
	// Name labels the reply in records.
	Name string
	// Status, Code and Body are as given to Error or Raw, or as the service translated a named reply.
	Status int
	Code   string
	Body   string
	// RetryAfter is the text of the Retry-After header.
	RetryAfter string
	// Hold, unless nil, keeps the answer back until it is closed. The push is recorded first.
	Hold <-chan struct{}
	// Delay comes after Hold.
	Delay time.Duration

	kind  kind
	reset http2.ErrCode
}

// Replies that mean the same on every fake.
var (
	// Accept takes the push.
	Accept = Reply{Name: "accept"}
	// DeadToken is the service's proof that the token is dead.
	DeadToken = Reply{Name: "dead_token", kind: deadToken}
	// Throttled refuses the push for now. Expo says so in its ticket, or, with a RetryAfter, in a 429.
	Throttled = Reply{Name: "throttled", kind: throttled}
	// Rejected refuses the push for good, and says nothing against the token.
	Rejected = Reply{Name: "rejected", kind: rejected}
	// BadCredentials refuses the push for good, as any other from this sender would be.
	BadCredentials = Reply{Name: "bad_credentials", kind: badCredentials}
	// Unavailable is a 503.
	Unavailable = Reply{Name: "unavailable", kind: unavailable}
	// LostResponse resets the stream in place of an answer. Other requests are not disturbed.
	LostResponse = Reply{Name: "lost_response", kind: resetStream, reset: http2.ErrCodeInternal}
	// Silence never answers.
	Silence = Reply{Name: "silence", kind: silence}
	// TCPReset resets the connection, and so loses every answer owed on it.
	TCPReset = Reply{Name: "tcp_reset", kind: resetConnection}
	// RefusedStream is HTTP/2's promise that the request was not processed.
	RefusedStream = Reply{Name: "refused_stream", kind: resetStream, reset: http2.ErrCodeRefusedStream}
	// GoAwayBefore makes the same promise with a GOAWAY below the request's stream. If a later stream
	// has been processed, that would be a lie, so this stream is refused and the GOAWAY is above it.
	GoAwayBefore = Reply{Name: "goaway_before", kind: goAwayBefore}
	// GoAwayAfter sends a GOAWAY that covers the request, and closes the connection.
	GoAwayAfter = Reply{Name: "goaway_after", kind: goAwayAfter}
	// CutOff starts a 200 and breaks off in its body.
	CutOff = Reply{Name: "cut_off", kind: cutOff}
	// ProxyPage is a 200 with a page of HTML.
	ProxyPage = Reply{Name: "proxy_page", kind: raw, Status: http.StatusOK, Body: "<html><body>Please sign in</body></html>"}
)

// Error answers with an error code in the service's own format. For Expo, status 200 makes it a ticket.
func Error(status int, code string) Reply {
	return Reply{Name: strconv.Itoa(status) + " " + code, kind: serviceError, Status: status, Code: code}
}

// Raw answers with exactly this status and body.
func Raw(status int, body string) Reply {
	return Reply{Name: "raw " + strconv.Itoa(status), kind: raw, Status: status, Body: body}
}

// Redirect answers with a 3xx status that points back at the request's own URL.
func Redirect(status int) Reply {
	return Reply{Name: "redirect " + strconv.Itoa(status), kind: redirect, Status: status}
}

// ResetStream answers with RST_STREAM and this code.
func ResetStream(code http2.ErrCode) Reply {
	return Reply{Name: "reset " + code.String(), kind: resetStream, reset: code}
}

// After returns the reply with a Delay.
func (r Reply) After(delay time.Duration) Reply {
	r.Delay = delay
	return r
}

// HeldUntil returns the reply with a Hold.
func (r Reply) HeldUntil(released <-chan struct{}) Reply {
	r.Hold = released
	return r
}

// WithRetryAfter returns the reply with a Retry-After header: seconds, a date or any other text.
func (r Reply) WithRetryAfter(value string) Reply {
	r.RetryAfter = value
	return r
}

// failure is a status and code of one service.
type failure struct {
	status int
	code   string
}

// translated returns a named reply as the service's own error.
func (r Reply) translated(failures map[kind]failure) Reply {
	if own, named := failures[r.kind]; named {
		r.kind, r.Status, r.Code = serviceError, own.status, own.code
	}
	return r
}

// ticket reports whether the reply can concern one push of several.
func (r Reply) ticket() bool {
	return r.kind == accept || r.kind == serviceError && r.Status == http.StatusOK
}

// refuses reports whether a translated reply tells the sender that the push was not taken.
func (r Reply) refuses() bool {
	switch r.kind {
	case serviceError, raw:
		return r.Status/100 == 4 || r.ticket() && expoRefusals[r.Code]
	case resetStream:
		return r.reset == http2.ErrCodeRefusedStream
	}
	return r.kind == goAwayBefore
}
