package providers

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// The reasons that every provider shares. An answer with no known code is "http_" and its status.
const (
	// ReasonNotSent is a push held back because its SendBy had passed.
	ReasonNotSent = "not_sent"
	// ReasonNoRequest is a push for which no request could be built.
	ReasonNoRequest = "no_request"
	// ReasonNoCredential is a push for which no credential could be signed or fetched.
	ReasonNoCredential = "no_credential"
	// ReasonInvalidToken is a push whose token CheckToken refuses.
	ReasonInvalidToken = "invalid_token"
	// ReasonHostNotAllowed is a push whose own endpoint is not on the slot's allow-list.
	ReasonHostNotAllowed = "host_not_allowed"
	// ReasonNotPublic is a push whose own endpoint resolves to an address that is not public.
	ReasonNotPublic = "address_not_public"
	// ReasonHostThrottled is a push held back because its own endpoint's host asked for less traffic.
	ReasonHostThrottled = "host_throttled"
	// ReasonNoConnection is a push that was never written, for want of a working connection.
	ReasonNoConnection = "no_connection"
	// ReasonUnknownHost is ReasonNoConnection caused by DNS.
	ReasonUnknownHost = "unknown_host"
	// ReasonUntrustedServer is ReasonNoConnection caused by the server's certificate.
	ReasonUntrustedServer = "untrusted_server"
	// ReasonStreamRefused is HTTP/2's promise that a request was not processed (RFC 9113 section 8.7).
	ReasonStreamRefused = "stream_refused"
	// ReasonTimeout is a push that was written and not answered in time.
	ReasonTimeout = "timeout"
	// ReasonLostResponse is a push that was written and whose stream or connection then failed.
	ReasonLostResponse = "lost_response"
	// ReasonMalformedReply is an answer that is cut off, or not in the service's format.
	ReasonMalformedReply = "malformed_reply"
)

// maxRetryAfter keeps an absurd Retry-After from overflowing.
const maxRetryAfter = 30 * 24 * time.Hour

// Reply is the Guard's record of one try.
type Reply struct {
	// Status is zero if no answer came.
	Status int
	Header http.Header
	// Body may quote tokens.
	Body []byte
	// Err is why there is no whole answer. It may name the host, so it is for errors.Is, not for logs.
	Err error

	written bool
	conn    *connection
}

// Settled returns the outcome when it does not depend on the service's format: no whole answer, a
// redirect or a 5xx. Otherwise the status is 2xx or 4xx, and the provider reads the answer.
func (r Reply) Settled() (outcome Outcome, settled bool) {
	switch kind := r.Status / 100; {
	case r.Status == 0:
		return r.unanswered(), true
	case kind != 2 && kind != 4:
		return Outcome{Reason: r.StatusReason(), RetryAfter: r.RetryAfter()}, true
	case r.Err != nil:
		return Outcome{Reason: ReasonMalformedReply}, true
	}
	return Outcome{}, false
}

func (r Reply) unanswered() Outcome {
	switch {
	case !r.written && errors.Is(r.Err, errStale):
		return Outcome{Class: Refused, Reason: ReasonNotSent, Uncharged: true}
	case unprocessed(r.Err):
		return Outcome{Class: Refused, Reason: ReasonStreamRefused}
	case !r.written:
		return Unsent(unsentReason(r.Err))
	case errors.Is(r.Err, context.DeadlineExceeded):
		return Outcome{Reason: ReasonTimeout}
	}
	return Outcome{Reason: ReasonLostResponse}
}

// Unsent is the outcome of a push that never left the process, for a cause that the slot's other
// pushes share.
func Unsent(reason string) Outcome {
	return Outcome{Class: Refused, Reason: reason, Uncharged: true, SlotWide: true}
}

func unsentReason(err error) string {
	if errors.Is(err, errNoRequest) || errors.Is(err, errNoBody) {
		return ReasonNoRequest
	}
	if _, is := errors.AsType[*net.DNSError](err); is {
		return ReasonUnknownHost
	}
	if _, is := errors.AsType[*tls.CertificateVerificationError](err); is {
		return ReasonUntrustedServer
	}
	return ReasonNoConnection
}

// unprocessed recognises REFUSED_STREAM, and a GOAWAY below the request's stream. net/http exports
// neither error, so tests pin the text; should it change, these become uncertain, which is safe.
// The match is anchored because other errors quote the server's debug data.
func unprocessed(err error) bool {
	text := err.Error()
	return text == "http2: Transport received Server's graceful shutdown GOAWAY" ||
		strings.HasPrefix(text, "stream error: ") && strings.HasSuffix(text, "; REFUSED_STREAM; received from peer")
}

// StatusReason returns the Reason for an answer known only by its status, such as "http_503".
func (r Reply) StatusReason() string { return "http_" + strconv.Itoa(r.Status) }

// RetryAfter returns the wait that the answer asks for, or zero.
func (r Reply) RetryAfter() time.Duration {
	return ParseRetryAfter(r.Header.Get("Retry-After"), time.Now())
}

// DropConnection sends nothing more on the connection that gave this answer. Requests already on
// it are left to finish.
func (r Reply) DropConnection() {
	if r.conn != nil {
		r.conn.retire()
	}
}

// ParseRetryAfter reads seconds or an HTTP date. Anything else, or a time in the past, gives zero.
func ParseRetryAfter(value string, now time.Time) time.Duration {
	value = strings.TrimSpace(value)
	if seconds, err := strconv.ParseUint(value, 10, 64); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(min(seconds, uint64(maxRetryAfter/time.Second))) * time.Second
	}
	if date, err := http.ParseTime(value); err == nil {
		return min(max(date.Sub(now), 0), maxRetryAfter)
	}
	return 0
}
