package webpush

import (
	"crypto/ecdh"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/url"
	"strings"
)

const authBytes = 16

// subscription is a browser's PushSubscription. All of it is secret, so no error quotes it.
type subscription struct {
	endpoint string
	url      *url.URL
	key      *ecdh.PublicKey
	auth     []byte
}

func parseSubscription(token string) (subscription, error) {
	var wire struct {
		Endpoint string `json:"endpoint"`
		Keys     struct {
			P256DH string `json:"p256dh"`
			Auth   string `json:"auth"`
		} `json:"keys"`
	}
	if json.Unmarshal([]byte(token), &wire) != nil {
		return subscription{}, errors.New("a Web Push token is the browser's subscription as JSON, with endpoint, keys.p256dh and keys.auth")
	}
	s := subscription{endpoint: wire.Endpoint, auth: decodeKey(wire.Keys.Auth)}
	var err error
	if s.url, err = url.Parse(s.endpoint); err != nil || s.url.Scheme != "https" || s.url.Hostname() == "" || s.url.User != nil {
		return subscription{}, errors.New("the subscription's endpoint must be an https URL with no user name")
	}
	if s.key, err = ecdh.P256().NewPublicKey(decodeKey(wire.Keys.P256DH)); err != nil {
		return subscription{}, errors.New("the subscription's keys.p256dh must be a 65-byte P-256 point in base64url")
	}
	if len(s.auth) != authBytes {
		return subscription{}, errors.New("the subscription's keys.auth must be 16 bytes in base64url")
	}
	return s, nil
}

var toURLAlphabet = strings.NewReplacer("+", "-", "/", "_")

// decodeKey also takes the padded and standard base64 that btoa gives. It returns nil for bad text.
func decodeKey(text string) []byte {
	key, err := base64.RawURLEncoding.DecodeString(toURLAlphabet.Replace(strings.TrimRight(text, "=")))
	if err != nil {
		return nil
	}
	return key
}

// origin is serialised as RFC 6454 has it, for the JWT's audience.
func (s subscription) origin() string {
	return "https://" + strings.TrimSuffix(strings.ToLower(s.url.Host), ":443")
}
