package expo

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"regexp"

	"github.com/synchint/synchint/providers"
)

const mixedProjects = "PUSH_TOO_MANY_EXPERIENCE_IDS"

// verdict is a ticket or a receipt. Its message quotes the token, so it is never read.
type verdict struct {
	Status  string `json:"status"`
	ID      string `json:"id"`
	Details struct {
		Error string `json:"error"`
	} `json:"details"`
}

type requestError struct {
	Code    string          `json:"code"`
	Details json.RawMessage `json:"details"`
}

var classes = map[string]providers.Class{
	"DeviceNotRegistered": providers.TokenDead,
	"MessageRateExceeded": providers.Refused,
	"MessageTooBig":       providers.RefusedFinal,
	"InvalidCredentials":  providers.RefusedFinal,
	"MismatchSenderId":    providers.RefusedFinal,
	"DeveloperError":      providers.RefusedFinal,
	"ExpoError":           providers.Uncertain,
	"ProviderError":       providers.Uncertain,
}

func (v verdict) outcome() providers.Outcome {
	class, known := classes[v.Details.Error]
	switch {
	case v.Status == "ok":
		return providers.Outcome{Class: providers.Accepted, Ticket: v.ID}
	case v.Status != "error":
		return providers.Outcome{Reason: providers.ReasonMalformedReply}
	case !known:
		return providers.Outcome{Reason: "unknown_error"}
	}
	return providers.Outcome{Class: class, Reason: v.Details.Error}
}

func classify(reply providers.Reply, pushes []providers.Push) []providers.Outcome {
	if outcome, settled := reply.Settled(); settled {
		return all(pushes, outcome)
	}
	var answer struct {
		Data   []verdict      `json:"data"`
		Errors []requestError `json:"errors"`
	}
	malformed := providers.Outcome{Reason: providers.ReasonMalformedReply}
	switch {
	case json.Unmarshal(reply.Body, &answer) != nil:
		return all(pushes, malformed)
	case reply.Status >= http.StatusBadRequest && len(answer.Data) == 0 && len(answer.Errors) > 0 && answer.Errors[0].Code != "":
		return refusal(reply, answer.Errors[0], pushes)
	case reply.Status != http.StatusOK || len(answer.Errors) > 0 || len(answer.Data) != len(pushes):
		return all(pushes, malformed)
	}
	outcomes := make([]providers.Outcome, len(pushes))
	for i, ticket := range answer.Data {
		if outcomes[i] = ticket.outcome(); ticket.Status == "ok" && ticket.ID == "" {
			outcomes[i] = malformed
		}
	}
	return outcomes
}

// refusal classes the failure of a whole request.
func refusal(reply providers.Reply, failure requestError, pushes []providers.Push) []providers.Outcome {
	outcome := providers.Outcome{Class: providers.RefusedFinal, RetryAfter: reply.RetryAfter()}
	outcome.Reason = providers.KnownCode(failure.Code, reply.StatusReason(),
		"TOO_MANY_REQUESTS", "UNAUTHORIZED", "VALIDATION_ERROR", "PUSH_TOO_MANY_NOTIFICATIONS", "PUSH_TOO_MANY_RECEIPTS")
	switch {
	case failure.Code == mixedProjects:
		return regroup(failure.Details, pushes)
	case reply.Status == http.StatusTooManyRequests:
		outcome.Class, outcome.SlotWide = providers.Refused, true
	case failure.Code == "UNAUTHORIZED":
		outcome.SlotWide = true
	}
	return all(pushes, outcome)
}

// regroup tells each push its project, so that its next try travels with that project's alone.
// The try is free only if the answer moves a push, since otherwise the same request would recur.
func regroup(details json.RawMessage, pushes []providers.Push) []providers.Outcome {
	var tokensByProject map[string][]string
	_ = json.Unmarshal(details, &tokensByProject) // without them the try is charged
	groups := map[string]string{}
	for project, tokens := range tokensByProject {
		for _, token := range tokens {
			groups[token] = max(groups[token], groupName(project)) // the same choice each time, if listed twice
		}
	}
	outcomes, moved := all(pushes, providers.Outcome{Class: providers.Refused, Reason: mixedProjects}), false
	for i, push := range pushes {
		outcomes[i].Group = push.Group
		if group, listed := groups[push.Token.Reveal()]; listed && group != push.Group {
			outcomes[i].Group, moved = group, true
		}
	}
	for i := range outcomes {
		outcomes[i].Uncharged = moved
	}
	return outcomes
}

var projectName = regexp.MustCompile(`^@[\w.-]{1,100}/[\w.-]{1,100}$`)

// groupName keeps "@owner/slug", and hashes any other text, which is not known to be safe to store.
func groupName(project string) string {
	if projectName.MatchString(project) {
		return project
	}
	sum := sha256.Sum256([]byte(project))
	return hex.EncodeToString(sum[:16])
}
