package fcm

import (
	"cmp"
	"encoding/json"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/synchint/synchint/providers"
)

const (
	fcmErrorType    = "type.googleapis.com/google.firebase.fcm.v1.FcmError"
	unauthenticated = "UNAUTHENTICATED"
	// quotaWait is the least wait that Google asks for after a 429 with no Retry-After.
	quotaWait = time.Minute
)

type answer struct {
	Name  string `json:"name"`
	Error struct {
		Status  string `json:"status"`
		Details []struct {
			Type            string `json:"@type"`
			ErrorCode       string `json:"errorCode"`
			FieldViolations []struct {
				Field string `json:"field"`
			} `json:"fieldViolations"`
		} `json:"details"`
	} `json:"error"`
}

// details returns FCM's own error code, if any, and whether the error names the target.
func (a *answer) details() (code string, namesTarget bool) {
	for _, detail := range a.Error.Details {
		if detail.Type == fcmErrorType {
			code = detail.ErrorCode
		}
		for _, violation := range detail.FieldViolations {
			namesTarget = namesTarget || violation.Field == "message.token" || violation.Field == "message.fid"
		}
	}
	return code, namesTarget
}

func classify(reply providers.Reply) providers.Outcome {
	if outcome, settled := reply.Settled(); settled {
		return outcome
	}
	var a answer
	parsed := json.Unmarshal(reply.Body, &a) == nil
	if parsed && reply.Status == http.StatusOK && a.Name != "" {
		return providers.Outcome{Class: providers.Accepted}
	}
	own, namesTarget := a.details()
	code := cmp.Or(own, a.Error.Status)
	if !parsed || reply.Status < http.StatusBadRequest || code == "" {
		return providers.Outcome{Reason: providers.ReasonMalformedReply}
	}

	outcome := providers.Outcome{Class: providers.RefusedFinal, Reason: code, RetryAfter: reply.RetryAfter()}
	switch status := reply.Status; {
	case status == http.StatusNotFound && own == "UNREGISTERED":
		outcome.Class = providers.TokenDead
	case status == http.StatusNotFound && own == "": // a wrong project or path
		outcome.Reason, outcome.SlotWide = "NOT_FOUND", true
	case status == http.StatusBadRequest && code == "INVALID_ARGUMENT":
		outcome.PauseTarget = namesTarget
	case status == http.StatusForbidden && code == "SENDER_ID_MISMATCH":
		// Not paused: wrong credentials would pause every token.
	case status == http.StatusForbidden && code == "PERMISSION_DENIED":
		outcome.SlotWide = true
	case status == http.StatusUnauthorized && (code == "THIRD_PARTY_AUTH_ERROR" || code == "APNS_AUTH_ERROR"):
		// Not slot-wide: Android is unaffected.
	case status == http.StatusUnauthorized && code == unauthenticated:
		outcome.Class, outcome.SlotWide = providers.Refused, true
	case status == http.StatusTooManyRequests && (code == "QUOTA_EXCEEDED" || code == "RESOURCE_EXHAUSTED"):
		outcome.Class, outcome.RetryAfter = providers.Refused, cmp.Or(outcome.RetryAfter, quotaWait+rand.N(quotaWait/4))
	default:
		outcome.Class, outcome.Reason = providers.Uncertain, providers.KnownCode(code, reply.StatusReason(), "UNSPECIFIED_ERROR")
	}
	return outcome
}
