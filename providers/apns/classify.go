package apns

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/synchint/synchint/providers"
)

type rule struct {
	status int
	providers.Outcome
	reconnect bool
}

var (
	final      = providers.Outcome{Class: providers.RefusedFinal}
	finalSlot  = providers.Outcome{Class: providers.RefusedFinal, SlotWide: true}
	badRequest = rule{status: http.StatusBadRequest, Outcome: final}
	badTopic   = rule{status: http.StatusBadRequest, Outcome: finalSlot}
	forbidden  = rule{status: http.StatusForbidden, Outcome: finalSlot, reconnect: true}
	gone       = rule{status: http.StatusGone, Outcome: providers.Outcome{Class: providers.TokenDead}}
)

// rules holds Apple's reasons. Each counts only with the status that Apple documents for it.
var rules = map[string]rule{
	"Unregistered": gone,
	"ExpiredToken": gone,
	// Also the answer to a good token sent to the wrong environment, so it proves nothing.
	"BadDeviceToken":         {status: http.StatusBadRequest, Outcome: providers.Outcome{Class: providers.RefusedFinal, PauseTarget: true}},
	"DeviceTokenNotForTopic": badRequest,
	"TopicDisallowed":        badTopic,
	"BadTopic":               badTopic,
	"MissingTopic":           badTopic,

	"BadCollapseId":      badRequest,
	"BadExpirationDate":  badRequest,
	"BadMessageId":       badRequest,
	"BadPriority":        badRequest,
	"DuplicateHeaders":   badRequest,
	"InvalidPushType":    badRequest,
	"MissingDeviceToken": badRequest,
	"PayloadEmpty":       badRequest,
	"BadPath":            {status: http.StatusNotFound, Outcome: final},
	"MethodNotAllowed":   {status: http.StatusMethodNotAllowed, Outcome: final},
	"PayloadTooLarge":    {status: http.StatusRequestEntityTooLarge, Outcome: final},

	"InvalidProviderToken":       forbidden,
	"MissingProviderToken":       forbidden,
	"BadCertificate":             forbidden,
	"BadCertificateEnvironment":  forbidden,
	"Forbidden":                  forbidden,
	"UnrelatedKeyIdInToken":      forbidden,
	"BadEnvironmentKeyIdInToken": forbidden,
	"BadEnvironmentKeyInToken":   forbidden,

	"IdleTimeout":                 {status: http.StatusBadRequest, Outcome: providers.Outcome{Class: providers.Refused}, reconnect: true},
	"ExpiredProviderToken":        {status: http.StatusForbidden, Outcome: providers.Outcome{Class: providers.Refused}},
	"TooManyRequests":             {status: http.StatusTooManyRequests, Outcome: providers.Outcome{Class: providers.Refused}},
	"TooManyProviderTokenUpdates": {status: http.StatusTooManyRequests, Outcome: providers.Outcome{Class: providers.Refused, SlotWide: true}, reconnect: true},
}

// classify also reports whether the connection is of no more use.
func classify(reply providers.Reply, enrolledAt, sentAt time.Time) (outcome providers.Outcome, reconnect bool) {
	if outcome, settled := reply.Settled(); settled {
		return outcome, false
	}
	if reply.Status == http.StatusOK && len(reply.Body) == 0 {
		return providers.Outcome{Class: providers.Accepted}, false
	}
	var answer struct {
		Reason    string `json:"reason"`
		Timestamp int64  `json:"timestamp"`
	}
	if reply.Status < http.StatusBadRequest || json.Unmarshal(reply.Body, &answer) != nil || answer.Reason == "" {
		return providers.Outcome{Reason: providers.ReasonMalformedReply}, false
	}
	rule := rules[answer.Reason]
	if rule.status != reply.Status {
		return providers.Outcome{Class: providers.RefusedFinal, Reason: reply.StatusReason()}, false
	}
	outcome = rule.Outcome
	outcome.Reason, outcome.RetryAfter = answer.Reason, reply.RetryAfter()
	if outcome.Class == providers.TokenDead {
		deadAt := sentAt
		if answer.Timestamp > 0 {
			deadAt = time.UnixMilli(answer.Timestamp)
		}
		// A token registered after Apple saw it die has come back to life (P9).
		if enrolledAt.Truncate(time.Millisecond).After(deadAt) {
			outcome.Class = providers.RefusedFinal
		}
	}
	return outcome, rule.reconnect
}
