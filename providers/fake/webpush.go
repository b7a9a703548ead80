package fake

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/ecdh"
	"crypto/ecdsa"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// WebPush imitates a push service and the browsers behind it, so it decrypts what it is sent.
// NewToken returns a subscription as JSON.
type WebPush struct {
	*Server
	// VAPIDKeyPEM is the key that every subscription is bound to.
	VAPIDKeyPEM []byte
	// Subject is a valid VAPID subject, and Host what the sender's allow-list needs.
	Subject, Host string

	key       *ecdsa.PublicKey
	publicKey string
	// browserKey is shared by the subscriptions, each of which has its own auth secret.
	browserKey    *ecdh.PrivateKey
	subscriptions sync.Map // path to subscription
}

type subscription struct {
	token string
	auth  []byte
}

var base64URL = base64.RawURLEncoding.EncodeToString

// NewWebPush starts a fake push service.
func NewWebPush(options Options) (*WebPush, error) {
	key, keyPEM, err := newP256()
	if err != nil {
		return nil, err
	}
	point, err := key.PublicKey.Bytes()
	if err != nil {
		return nil, err
	}
	w := &WebPush{Server: &Server{}, VAPIDKeyPEM: keyPEM, Subject: "mailto:ops@example.com", Host: "127.0.0.1",
		key: &key.PublicKey, publicKey: base64URL(point)}
	if w.browserKey, err = ecdh.P256().GenerateKey(rand.Reader); err != nil {
		return nil, err
	}
	return w, w.start(w, options, nil)
}

func (w *WebPush) newToken() string {
	path, auth := "/push/"+rand.Text(), randomBytes(16)
	token := fmt.Sprintf(`{"endpoint":%q,"expirationTime":null,"keys":{"p256dh":%q,"auth":%q}}`,
		w.URL+path, base64URL(w.browserKey.PublicKey().Bytes()), base64URL(auth))
	w.subscriptions.Store(path, subscription{token: token, auth: auth})
	return token
}

var webPushFailures = map[kind]failure{
	deadToken:      {http.StatusGone, "Unregistered"},
	throttled:      {http.StatusTooManyRequests, "TooManyRequests"},
	rejected:       {http.StatusRequestEntityTooLarge, "PayloadTooLarge"},
	badCredentials: {http.StatusForbidden, "BadJwtToken"},
	unavailable:    {http.StatusServiceUnavailable, "ServiceUnavailable"},
}

func (w *WebPush) translate(reply Reply) Reply { return reply.translated(webPushFailures) }

func (w *WebPush) read(r *request, lean bool) (got reading) {
	stored, found := w.subscriptions.Load(r.path)
	if !found {
		return got.refuse(Error(http.StatusNotFound, "NotFound"), "no such subscription")
	}
	target := stored.(subscription)
	ttl, ttlErr := strconv.Atoi(r.header("ttl"))
	got.pushes = []Submission{{Token: target.token, TTL: time.Duration(ttl) * time.Second, Credential: r.header("authorization")}}
	if lean {
		return got
	}
	bad := func(code, violation string) reading { return got.refuse(Error(http.StatusBadRequest, code), violation) }
	switch code := w.authenticate(r.header("authorization")); {
	case r.method != http.MethodPost:
		return got.refuse(Error(http.StatusMethodNotAllowed, "MethodNotAllowed"), "not a POST")
	case code != "":
		return got.refuse(Error(http.StatusForbidden, code), "credential: "+code)
	case ttlErr != nil || ttl < 1:
		return bad("BadTtl", "TTL is not at least 1")
	case !slices.Contains([]string{"", "very-low", "low", "normal"}, r.header("urgency")):
		return bad("BadUrgency", "Urgency is unknown or high")
	case r.header("topic") != "" && r.header("topic") != "sync":
		return bad("BadWebPushTopic", "Topic is not the constant")
	case r.header("content-encoding") != "aes128gcm" || len(r.body) > 4096:
		return bad("BadWebPushRequest", "the body is not aes128gcm of at most 4096 bytes")
	case !sameJSON(w.decrypt(r.body, target.auth), hintJSON):
		// A real service would accept this, and the browser would drop it.
		return bad("BadWebPushRequest", "the body does not decrypt to exactly the hint")
	}
	return got
}

var vapidHeader = regexp.MustCompile(`^vapid t=([\w.-]+), ?k=([\w-]+)$`)

// authenticate returns Apple's reason for refusing the credential, if any.
func (w *WebPush) authenticate(header string) string {
	parts := vapidHeader.FindStringSubmatch(header)
	if parts == nil {
		return "BadAuthorizationHeader"
	}
	if parts[2] != w.publicKey {
		return "VapidPkHashMismatch"
	}
	token, err := verifyJWT(parts[1], "ES256", w.key, jwt.WithAudience(w.URL), jwt.WithExpirationRequired())
	if err != nil {
		return "BadJwtToken"
	}
	expiry, _ := token.Claims.GetExpirationTime()
	subject, _ := token.Claims.GetSubject()
	address, isMail := strings.CutPrefix(subject, "mailto:")
	contact := isMail && !strings.Contains(address, ":") || strings.HasPrefix(subject, "https://")
	if !contact || time.Until(expiry.Time) > 24*time.Hour {
		return "BadJwtToken"
	}
	return ""
}

// decrypt does the browser's part of RFC 8291. It returns nil for a body that a browser would drop.
func (w *WebPush) decrypt(body, auth []byte) []byte {
	const headerBytes = 16 + 4 + 1 + 65
	if len(body) < headerBytes || body[20] != 65 || int(binary.BigEndian.Uint32(body[16:])) < len(body)-headerBytes {
		return nil
	}
	salt, senderPoint := body[:16], body[21:headerBytes]
	sender, err := ecdh.P256().NewPublicKey(senderPoint)
	if err != nil {
		return nil
	}
	shared, err := w.browserKey.ECDH(sender)
	if err != nil {
		return nil
	}
	info := slices.Concat([]byte("WebPush: info\x00"), w.browserKey.PublicKey().Bytes(), senderPoint, []byte{1})
	secret := mac(salt, mac(mac(auth, shared), info))
	block, _ := aes.NewCipher(mac(secret, []byte("Content-Encoding: aes128gcm\x00\x01"))[:16]) // the key's size is right
	gcm, _ := cipher.NewGCM(block)
	record, err := gcm.Open(nil, mac(secret, []byte("Content-Encoding: nonce\x00\x01"))[:12], body[headerBytes:], nil)
	plain, last := bytes.CutSuffix(bytes.TrimRight(record, "\x00"), []byte{2})
	if err != nil || !last {
		return nil
	}
	return plain
}

func mac(key, data []byte) []byte {
	h := hmac.New(sha256.New, key)
	h.Write(data)
	return h.Sum(nil)
}

func (w *WebPush) write(pushes []Submission) response {
	if reply := pushes[0].Reply; reply.kind != accept {
		return jsonResponse(reply.Status, object{"reason": reply.Code})
	}
	return response{status: http.StatusCreated}
}
