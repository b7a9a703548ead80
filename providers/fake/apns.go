package fake

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/x509"
	"encoding/hex"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// APNs imitates the Apple Push Notification service for one app. It takes either credential.
type APNs struct {
	*Server
	Topic, KeyID, TeamID string
	// KeyPEM is the content of a .p8 file.
	KeyPEM []byte
	// CertificatePEM is a client certificate and its private key.
	CertificatePEM []byte

	key *ecdsa.PrivateKey
	// issuedAt holds the time of each JWT verified so far.
	issuedAt sync.Map
}

// NewAPNs starts a fake APNs.
func NewAPNs(options Options) (*APNs, error) {
	a := &APNs{Server: &Server{}, Topic: "com.example.notes", KeyID: "FAKEKEY123", TeamID: "FAKETEAM12"}
	client, err := newIdentity("Apple Push Services: "+a.Topic, x509.ExtKeyUsageClientAuth)
	if err != nil {
		return nil, err
	}
	a.CertificatePEM = client.pem
	if a.key, a.KeyPEM, err = newP256(); err != nil {
		return nil, err
	}
	options.MaxStreams = cmp.Or(options.MaxStreams, 1000)
	return a, a.start(a, options, client.roots)
}

func (a *APNs) newToken() string { return hex.EncodeToString(randomBytes(32)) }

var apnsFailures = map[kind]failure{
	deadToken:      {http.StatusGone, "Unregistered"},
	throttled:      {http.StatusTooManyRequests, "TooManyRequests"},
	rejected:       {http.StatusRequestEntityTooLarge, "PayloadTooLarge"},
	badCredentials: {http.StatusForbidden, "InvalidProviderToken"},
	unavailable:    {http.StatusServiceUnavailable, "ServiceUnavailable"},
}

func (a *APNs) translate(reply Reply) Reply { return reply.translated(apnsFailures) }

var (
	hexToken      = regexp.MustCompile(`^([0-9a-f]{2})+$`)
	canonicalUUID = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
)

func (a *APNs) read(r *request, lean bool) (got reading) {
	token, found := strings.CutPrefix(r.path, "/3/device/")
	if !found {
		return got.refuse(Error(http.StatusNotFound, "BadPath"), "unknown path")
	}
	got.pushes = []Submission{{Token: strings.ToLower(token), ID: r.header("apns-id"), Credential: r.header("authorization")}}
	if lean {
		return got
	}
	push := &got.pushes[0]
	expiration, expirationErr := strconv.ParseInt(r.header("apns-expiration"), 10, 64)
	push.TTL = time.Until(time.Unix(expiration, 0))
	bad := func(code, violation string) reading { return got.refuse(Error(http.StatusBadRequest, code), violation) }
	switch code := a.authenticate(r); {
	case r.method != http.MethodPost || !r.http2:
		return got.refuse(Error(http.StatusMethodNotAllowed, "MethodNotAllowed"), "not a POST over HTTP/2")
	case code != "":
		return got.refuse(Error(http.StatusForbidden, code), "credential: "+code)
	case !hexToken.MatchString(push.Token):
		return bad("BadDeviceToken", "the token is not hexadecimal")
	case r.header("apns-topic") == "":
		return bad("MissingTopic", "no apns-topic")
	case r.header("apns-topic") != a.Topic:
		return bad("DeviceTokenNotForTopic", "apns-topic is another app's")
	case r.header("apns-push-type") != "background":
		return bad("InvalidPushType", "apns-push-type is not background")
	case r.header("apns-priority") != "5":
		return bad("BadPriority", "apns-priority is not 5")
	case expirationErr != nil:
		return bad("BadExpirationDate", "apns-expiration is not a Unix time")
	case push.ID != "" && !canonicalUUID.MatchString(push.ID):
		return bad("BadMessageId", "apns-id is not a lower-case UUID")
	case r.header("apns-collapse-id") != "sync":
		return bad("BadCollapseId", "apns-collapse-id is not the constant")
	case !sameJSON(r.body, `{"aps":{"content-available":1},`+hintJSON[1:]):
		return bad("PayloadEmpty", "the payload is not exactly the hint")
	}
	return got
}

// authenticate returns Apple's reason for refusing the credential, if any.
func (a *APNs) authenticate(r *request) string {
	bearer, found := strings.CutPrefix(r.header("authorization"), "bearer ")
	if !found {
		if r.certified {
			return ""
		}
		return "MissingProviderToken"
	}
	issuedAt, known := a.issuedAt.Load(bearer)
	if !known {
		token, err := verifyJWT(bearer, "ES256", a.key.Public(), jwt.WithIssuer(a.TeamID))
		if err != nil || token.Header["kid"] != a.KeyID {
			return "InvalidProviderToken"
		}
		claim, _ := token.Claims.GetIssuedAt()
		if claim == nil {
			return "InvalidProviderToken"
		}
		issuedAt = claim.Time
		a.issuedAt.Store(bearer, issuedAt)
	}
	if time.Since(issuedAt.(time.Time)) > time.Hour {
		return "ExpiredProviderToken"
	}
	return ""
}

func (a *APNs) write(pushes []Submission) response {
	push, answer := &pushes[0], response{status: http.StatusOK}
	if push.Reply.kind != accept {
		body := object{"reason": push.Reply.Code}
		if push.Reply.Status == http.StatusGone {
			body["timestamp"] = push.At.UnixMilli()
		}
		answer = jsonResponse(push.Reply.Status, body)
	}
	if push.ID != "" {
		answer.header = append(answer.header, field{Name: "apns-id", Value: push.ID, Sensitive: true}) // not worth indexing
	}
	return answer
}
