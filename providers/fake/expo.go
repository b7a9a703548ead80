package fake

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"sync"
	"time"

	"github.com/google/uuid"
)

const (
	// ExpoProject owns every token that SetProject has not moved.
	ExpoProject = "@example/notes"
	// ReceiptPending, given to SetReceipt, keeps a token's receipts back.
	ReceiptPending = "pending"

	mixedProjects = "PUSH_TOO_MANY_EXPERIENCE_IDS"
)

// Expo imitates Expo's push service, with push security switched on. It does not limit the rate.
type Expo struct {
	*Server
	AccessToken string

	// Each maps a string to a string.
	projects, receipts, tokenByTicket sync.Map
}

// NewExpo starts a fake Expo.
func NewExpo(options Options) (*Expo, error) {
	e := &Expo{Server: &Server{}, AccessToken: rand.Text()}
	e.routes = map[string]func(*request) response{"/--/api/v2/push/getReceipts": e.getReceipts}
	return e, e.start(e, options, nil)
}

// SetProject moves a token to a project. A request that mixes projects is refused.
func (e *Expo) SetProject(token, project string) { e.projects.Store(token, project) }

// SetReceipt sets what the receipts of a token's pushes say, past ones too: an error code such as
// "DeviceNotRegistered", ReceiptPending, or "" for ok. A lean fake's receipts are all ok.
func (e *Expo) SetReceipt(token, code string) { e.receipts.Store(token, code) }

func lookUp(m *sync.Map, key string) string {
	value, _ := m.Load(key)
	text, _ := value.(string)
	return text
}

func (e *Expo) newToken() string { return "ExponentPushToken[" + rand.Text()[:22] + "]" }

var (
	expoFailures = map[kind]failure{
		deadToken:      {http.StatusOK, "DeviceNotRegistered"},
		throttled:      {http.StatusOK, "MessageRateExceeded"},
		rejected:       {http.StatusOK, "MessageTooBig"},
		badCredentials: {http.StatusUnauthorized, "UNAUTHORIZED"},
		unavailable:    {http.StatusServiceUnavailable, "INTERNAL_SERVER_ERROR"},
	}
	// expoRefusals are the ticket errors which prove that the push was not taken.
	expoRefusals = map[string]bool{"DeviceNotRegistered": true, "MessageRateExceeded": true, "MessageTooBig": true,
		"InvalidCredentials": true, "MismatchSenderId": true, "DeveloperError": true}
	expoToken = regexp.MustCompile(`^(Expo(nent)?PushToken\[.+\]|\w{8}(-\w{4}){3}-\w{12})$`)
)

func (e *Expo) translate(reply Reply) Reply {
	if reply.kind == throttled && reply.RetryAfter != "" {
		return reply.translated(map[kind]failure{throttled: {http.StatusTooManyRequests, "TOO_MANY_REQUESTS"}})
	}
	return reply.translated(expoFailures)
}

func (e *Expo) authorized(r *request) bool {
	return r.header("authorization") == "Bearer "+e.AccessToken
}

func (e *Expo) read(r *request, lean bool) (got reading) {
	invalid := Error(http.StatusBadRequest, "VALIDATION_ERROR")
	var messages []struct {
		To  string
		TTL int
	}
	if json.Unmarshal(r.body, &messages) != nil || len(messages) == 0 {
		return got.refuse(invalid, "the body is not an array of messages with one recipient each")
	}
	got.pushes = make([]Submission, len(messages))
	for i, m := range messages {
		got.pushes[i] = Submission{Token: m.To, TTL: time.Duration(m.TTL) * time.Second, Credential: r.header("authorization")}
	}
	switch {
	case lean:
		return got
	case r.method != http.MethodPost || r.path != "/--/api/v2/push/send":
		return got.refuse(Error(http.StatusNotFound, "NOT_FOUND"), "not a POST to the send path")
	case !e.authorized(r):
		return got.refuse(BadCredentials, "credential: not the access token")
	case !r.isJSON() || r.header("accept") != "application/json":
		return got.refuse(invalid, "content-type or accept is not JSON")
	case len(messages) > 100:
		return got.refuse(Error(http.StatusBadRequest, "PUSH_TOO_MANY_NOTIFICATIONS"), "more than 100 messages")
	}
	var texts []json.RawMessage
	_ = json.Unmarshal(r.body, &texts) // parsed once already
	for i, m := range messages {
		if !expoToken.MatchString(m.To) || !sameJSON(texts[i], fmt.Sprintf(expoMessage, quote(m.To), m.TTL)) {
			return got.refuse(invalid, "a message is not exactly the hint, at normal priority, to an Expo token")
		}
	}
	if len(e.byProject(got.pushes)) > 1 {
		return got.refuse(Error(http.StatusBadRequest, mixedProjects), "") // a sender cannot know beforehand
	}
	return got
}

const expoMessage = `{"to":%s,"data":` + hintJSON + `,"contentAvailable":true,"priority":"normal","ttl":%d,"collapseId":"sync"}`

func (e *Expo) byProject(pushes []Submission) map[string][]string {
	tokens := map[string][]string{}
	for _, push := range pushes {
		project := cmp.Or(lookUp(&e.projects, push.Token), ExpoProject)
		tokens[project] = append(tokens[project], push.Token)
	}
	return tokens
}

func (e *Expo) write(pushes []Submission) response {
	if first := pushes[0]; !first.Reply.ticket() {
		problem := object{"code": first.Reply.Code, "message": "Cannot send to " + first.Token}
		if first.Reply.Code == mixedProjects {
			problem["details"] = e.byProject(pushes)
		}
		return jsonResponse(first.Reply.Status, object{"errors": []object{problem}})
	}
	tickets := make([]expoVerdict, len(pushes))
	for i, push := range pushes {
		if push.Reply.kind != accept {
			tickets[i] = expoError(push.Token, push.Reply.Code)
			continue
		}
		if tickets[i] = (expoVerdict{Status: "ok", ID: uuid.NewString()}); !e.options.Lean {
			e.tokenByTicket.Store(tickets[i].ID, push.Token)
		}
	}
	return jsonResponse(http.StatusOK, object{"data": tickets})
}

// expoVerdict is a ticket or a receipt.
type expoVerdict struct {
	Status  string `json:"status"`
	ID      string `json:"id,omitempty"`
	Message string `json:"message,omitempty"`
	Details object `json:"details,omitempty"`
}

func expoError(token, code string) expoVerdict {
	return expoVerdict{Status: "error", Message: "Cannot send to " + token, Details: object{"error": code, "expoPushToken": token}}
}

func (e *Expo) getReceipts(r *request) response {
	refuse := func(reply Reply) response { return e.write([]Submission{{Reply: e.translate(reply)}}) }
	var query struct{ IDs []string }
	switch {
	case !e.options.Lean && !e.authorized(r):
		return refuse(BadCredentials)
	case r.method != http.MethodPost || !r.isJSON() || json.Unmarshal(r.body, &query) != nil:
		return refuse(Error(http.StatusBadRequest, "VALIDATION_ERROR"))
	case len(query.IDs) > 1000:
		return refuse(Error(http.StatusBadRequest, "PUSH_TOO_MANY_RECEIPTS"))
	}
	receipts := map[string]expoVerdict{}
	for _, id := range query.IDs {
		token := lookUp(&e.tokenByTicket, id)
		switch code := lookUp(&e.receipts, token); {
		case token == "" && !e.options.Lean, code == ReceiptPending:
		case code == "":
			receipts[id] = expoVerdict{Status: "ok"}
		default:
			receipts[id] = expoError(token, code)
		}
	}
	return jsonResponse(http.StatusOK, object{"data": receipts})
}
