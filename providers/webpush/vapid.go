package webpush

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"regexp"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// jwtLifetime is half of RFC 8292's limit, which leaves room for a wrong clock.
const jwtLifetime = 12 * time.Hour

// GenerateKey returns a new VAPID key: P-256, in PKCS #8 PEM.
func GenerateKey() ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), nil
}

// PublicKey returns a VAPID key's public half in base64url: the browser's applicationServerKey.
func PublicKey(keyPEM []byte) (string, error) {
	_, public, err := parseKey(keyPEM)
	return public, err
}

// parseKey takes PKCS #8 or SEC 1, and skips the parameters that "openssl ecparam" writes first.
func parseKey(keyPEM []byte) (key *ecdsa.PrivateKey, public string, err error) {
	for block, rest := pem.Decode(keyPEM); block != nil; block, rest = pem.Decode(rest) {
		if key, err := jwt.ParseECPrivateKeyFromPEM(pem.EncodeToMemory(block)); err == nil && key.Curve == elliptic.P256() {
			point, err := key.PublicKey.Bytes()
			return key, base64.RawURLEncoding.EncodeToString(point), err
		}
	}
	return nil, "", errors.New("VAPID key must be a P-256 private key in PEM; \"synchint keygen --vapid\" makes one")
}

type vapid struct {
	key       *ecdsa.PrivateKey
	publicKey string
	subject   string
}

var subjectShape = regexp.MustCompile(`^(mailto:[^\s:@]+@\S+|https://\S+)$`)

func newVAPID(keyPEM []byte, subject string) (*vapid, error) {
	key, public, err := parseKey(keyPEM)
	if err != nil {
		return nil, err
	}
	if !subjectShape.MatchString(subject) {
		return nil, errors.New("subject must be a mailto: or https: URL, such as mailto:ops@example.com")
	}
	return &vapid{key: key, publicKey: public, subject: subject}, nil
}

// sign returns an Authorization header for one origin.
func (v *vapid) sign(origin string, now time.Time) (string, error) {
	claims := jwt.MapClaims{"aud": origin, "exp": now.Add(jwtLifetime).Unix(), "sub": v.subject}
	signed, err := jwt.NewWithClaims(jwt.SigningMethodES256, claims).SignedString(v.key)
	return "vapid t=" + signed + ", k=" + v.publicKey, err
}
