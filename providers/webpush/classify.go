package webpush

import (
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"strings"

	"github.com/synchint/synchint/providers"
)

const idleTimeout = "IdleTimeout"

var appleReasons = []string{
	"BadTtl", "BadUrgency", "BadWebPushTopic", "BadWebPushRequest", "BadPath", "MethodNotAllowed", "PayloadTooLarge",
	"BadJwtToken", "BadAuthorizationHeader", "BadVapidPublicKey", "VapidPkHashMismatch", "TooManyRequests", idleTimeout,
}

// classify goes by status, since each service has its own bodies. It also reports whether the host
// asks for less traffic.
func classify(reply providers.Reply) (outcome providers.Outcome, throttled bool) {
	if errors.Is(reply.Err, errNotPublic) {
		return providers.Outcome{Class: providers.RefusedFinal, Reason: providers.ReasonNotPublic}, false
	}
	// A client can make up a name below an allowed domain. That must not open the slot's breaker.
	if lookup, is := errors.AsType[*net.DNSError](reply.Err); is && lookup.IsNotFound {
		return providers.Outcome{Class: providers.Refused, Reason: providers.ReasonUnknownHost}, false
	}
	if outcome, settled := reply.Settled(); settled {
		return outcome, false
	}
	switch reply.Status {
	case http.StatusOK:
		if len(reply.Body) > 0 && strings.HasPrefix(http.DetectContentType(reply.Body), "text/html") {
			return providers.Outcome{Reason: providers.ReasonMalformedReply}, false // a proxy's page
		}
		fallthrough
	case http.StatusCreated, http.StatusAccepted:
		return providers.Outcome{Class: providers.Accepted}, false
	}

	var apple struct {
		Reason string `json:"reason"`
	}
	_ = json.Unmarshal(reply.Body, &apple) // the other services give no reason
	outcome.Reason, outcome.RetryAfter = providers.KnownCode(apple.Reason, reply.StatusReason(), appleReasons...), reply.RetryAfter()
	switch reply.Status {
	case http.StatusNotFound, http.StatusGone:
		if outcome.Class = providers.TokenDead; apple.Reason == "BadPath" {
			outcome.Class = providers.RefusedFinal
		}
	case http.StatusBadRequest, http.StatusMethodNotAllowed, http.StatusRequestEntityTooLarge:
		if outcome.Class = providers.RefusedFinal; apple.Reason == idleTimeout {
			outcome.Class = providers.Refused
		}
	case http.StatusUnauthorized, http.StatusForbidden:
		// A mismatch is one subscription made with another key.
		outcome.Class, outcome.SlotWide = providers.RefusedFinal, apple.Reason != "VapidPkHashMismatch"
	case http.StatusTooManyRequests, http.StatusNotAcceptable: // Microsoft throttles with 406
		outcome.Class, throttled = providers.Refused, true
	}
	return outcome, throttled
}
