package fake

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

const (
	fcmScope           = "https://www.googleapis.com/auth/firebase.messaging"
	installationPrefix = "fid:"
)

// FCM imitates Firebase Cloud Messaging for one project, and Google's token server. A push to an
// installation id is recorded and scripted as "fid:" and the id.
type FCM struct {
	*Server
	ProjectID string
	// ServiceAccountJSON is a key file whose token_uri is on this server.
	ServiceAccountJSON []byte

	email        string
	key          *rsa.PrivateKey
	accessTokens sync.Map
	exchanges    atomic.Int64
	refusing     atomic.Bool
}

// rsaKey is shared because it is slow to make. Each fake has an account name of its own.
var rsaKey = sync.OnceValues(func() (*rsa.PrivateKey, error) { return rsa.GenerateKey(rand.Reader, 2048) })

// NewFCM starts a fake FCM.
func NewFCM(options Options) (*FCM, error) {
	key, err := rsaKey()
	if err != nil {
		return nil, err
	}
	keyPEM, err := privatePEM(key)
	if err != nil {
		return nil, err
	}
	f := &FCM{Server: &Server{}, ProjectID: "example-notes", email: strings.ToLower(rand.Text()) + "@example.com", key: key}
	f.routes = map[string]func(*request) response{"/token": f.exchange}
	if err := f.start(f, options, nil); err != nil {
		return nil, err
	}
	f.ServiceAccountJSON, err = json.Marshal(object{"type": "service_account", "project_id": f.ProjectID,
		"private_key_id": "fake", "private_key": string(keyPEM), "client_email": f.email, "token_uri": f.URL + "/token"})
	return f, err
}

// Exchanges returns how many times an access token has been asked for.
func (f *FCM) Exchanges() int { return int(f.exchanges.Load()) }

// RefuseExchanges makes the token server refuse the service account, or take it again.
func (f *FCM) RefuseExchanges(refuse bool) { f.refusing.Store(refuse) }

func (f *FCM) exchange(r *request) response {
	f.exchanges.Add(1)
	form, _ := url.ParseQuery(string(r.body))
	assertion, err := verifyJWT(form.Get("assertion"), "RS256", f.key.Public(),
		jwt.WithIssuer(f.email), jwt.WithAudience(f.URL+"/token"), jwt.WithExpirationRequired())
	if err != nil || f.refusing.Load() || form.Get("grant_type") != "urn:ietf:params:oauth:grant-type:jwt-bearer" {
		// The echo catches a sender that logs the answer.
		return jsonResponse(http.StatusBadRequest, object{"error": "invalid_grant", "error_description": "Invalid JWT: " + form.Get("assertion")})
	}
	if scopes, _ := assertion.Claims.(jwt.MapClaims)["scope"].(string); !slices.ContainsFunc(strings.Fields(scopes), func(scope string) bool {
		return scope == fcmScope || scope == "https://www.googleapis.com/auth/cloud-platform"
	}) {
		return jsonResponse(http.StatusBadRequest, object{"error": "invalid_scope"})
	}
	token := "ya29." + rand.Text()
	f.accessTokens.Store("Bearer "+token, true)
	return jsonResponse(http.StatusOK, object{"access_token": token, "token_type": "Bearer", "expires_in": 3599})
}

func (f *FCM) newToken() string {
	text := base64.RawURLEncoding.EncodeToString(randomBytes(117))
	return text[:22] + ":APA91b" + text[22:]
}

var fcmFailures = map[kind]failure{
	deadToken:      {http.StatusNotFound, "UNREGISTERED"},
	throttled:      {http.StatusTooManyRequests, "QUOTA_EXCEEDED"},
	rejected:       {http.StatusBadRequest, "INVALID_ARGUMENT"},
	badCredentials: {http.StatusForbidden, "PERMISSION_DENIED"},
	unavailable:    {http.StatusServiceUnavailable, "UNAVAILABLE"},
}

func (f *FCM) translate(reply Reply) Reply { return reply.translated(fcmFailures) }

func (f *FCM) read(r *request, lean bool) (got reading) {
	if _, rest, found := bytes.Cut(r.body, []byte(`"token":"`)); lean && found {
		token, _, _ := bytes.Cut(rest, []byte(`"`))
		return reading{pushes: []Submission{{Token: string(token)}}}
	}
	var body struct {
		Message struct {
			Token, Fid    string
			Android       struct{ TTL string }
			APNS, Webpush struct{ Headers map[string]string }
		}
	}
	invalid := Error(http.StatusBadRequest, "INVALID_ARGUMENT")
	m := &body.Message
	if json.Unmarshal(r.body, &body) != nil || m.Token+m.Fid == "" {
		return got.refuse(invalid, "the body is not a message with a target")
	}
	ttl, ttlErr := time.ParseDuration(m.Android.TTL)
	expiration, expirationErr := strconv.ParseInt(m.APNS.Headers["apns-expiration"], 10, 64)
	got.pushes = []Submission{{Token: cmp.Or(m.Token, installationPrefix+m.Fid), TTL: ttl, Credential: r.header("authorization")}}

	members := `"token":` + quote(m.Token)
	if m.Token == "" {
		members = `"fid":` + quote(m.Fid)
	}
	if m.Webpush.Headers != nil {
		members += fmt.Sprintf(`,"webpush":{"headers":{"TTL":"%.0f"}}`, ttl.Seconds())
	}
	switch _, authorized := f.accessTokens.Load(r.header("authorization")); {
	case lean:
	case !authorized:
		return got.refuse(Error(http.StatusUnauthorized, "UNAUTHENTICATED"), "credential: not an access token from this server")
	case r.method != http.MethodPost || r.path != "/v1/projects/"+f.ProjectID+"/messages:send":
		return got.refuse(Error(http.StatusNotFound, "NOT_FOUND"), "not a POST to this project")
	case !r.isJSON() || strings.HasPrefix(m.Token, installationPrefix):
		return got.refuse(invalid, "wrong content-type, or an installation id sent as a token")
	case ttlErr != nil || expirationErr != nil || ttl < 0 || ttl > 28*24*time.Hour:
		return got.refuse(invalid, "ttl or apns-expiration is missing or out of range")
	case !sameJSON(r.body, fmt.Sprintf(fcmMessage, members, quote(m.Android.TTL), expiration)):
		return got.refuse(invalid, "the message is not exactly the hint, at normal and background priority")
	}
	return got
}

const fcmMessage = `{"message":{%s,"data":` + hintJSON + `,"android":{"priority":"normal","ttl":%s,"collapse_key":"sync"},
	"apns":{"headers":{"apns-push-type":"background","apns-priority":"5","apns-expiration":"%d","apns-collapse-id":"sync"},
	"payload":{"aps":{"content-available":1}}}}}`

// fcmStatuses holds the codes that come as an FcmError detail, with the status beside each. Any
// other code is a bare status, as from Google's front end.
var fcmStatuses = map[string]string{
	"UNREGISTERED": "NOT_FOUND", "INVALID_ARGUMENT": "INVALID_ARGUMENT", "SENDER_ID_MISMATCH": "PERMISSION_DENIED",
	"QUOTA_EXCEEDED": "RESOURCE_EXHAUSTED", "THIRD_PARTY_AUTH_ERROR": "UNAUTHENTICATED", "APNS_AUTH_ERROR": "UNAUTHENTICATED",
	"UNAVAILABLE": "UNAVAILABLE", "INTERNAL": "INTERNAL", "UNSPECIFIED_ERROR": "UNKNOWN",
}

func (f *FCM) write(pushes []Submission) response {
	push := &pushes[0]
	if push.Reply.kind == accept {
		return response{status: http.StatusOK, body: `{"name":"projects/` + f.ProjectID + `/messages/0:` + strconv.FormatInt(push.At.UnixMicro(), 10) + `"}`}
	}
	code := push.Reply.Code
	problem := object{"code": push.Reply.Status, "message": "Cannot send to " + push.Token, "status": cmp.Or(fcmStatuses[code], code)}
	if fcmStatuses[code] != "" {
		problem["details"] = []object{{"@type": "type.googleapis.com/google.firebase.fcm.v1.FcmError", "errorCode": code}}
	}
	return jsonResponse(push.Reply.Status, object{"error": problem})
}
