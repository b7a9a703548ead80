package edgeauth

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

const minSecretBytes = 32

var (
	errNoToken        = errors.New("no edge token")
	errOtherNamespace = errors.New("the edge token is for another namespace")
	errSignature      = errors.New("the edge token was altered, or its key is not in the keyset")
	errExpired        = errors.New("the edge token has expired")
)

// A pass is what a token says. The token is "<subject prefix>.<expiry>.<HMAC of those>", so the
// subjects that are granted are the very bytes that were signed, escaped once and never decoded.
type pass struct {
	prefix  string
	expires int64 // Unix seconds
}

func (p pass) sign(secrets [][]byte) (string, error) {
	if len(secrets) == 0 || len(secrets[0]) < minSecretBytes {
		return "", fmt.Errorf("edgeauth: Secrets must return a key of at least %d bytes", minSecretBytes)
	}
	body := p.prefix + "." + strconv.FormatInt(p.expires, 10)
	return body + "." + signature(secrets[0], body), nil
}

func verify(token, namespace string, secrets [][]byte, now time.Time) (pass, error) {
	fields := strings.SplitN(token, ".", 7) // namespace, inv, tenant, recipient, expiry, signature
	if len(fields) != 6 {
		return pass{}, errNoToken
	}
	if fields[0] != namespace {
		return pass{}, errOtherNamespace
	}
	body := strings.Join(fields[:5], ".")
	if !slices.ContainsFunc(secrets, func(secret []byte) bool {
		return len(secret) >= minSecretBytes && hmac.Equal([]byte(fields[5]), []byte(signature(secret, body)))
	}) {
		return pass{}, errSignature
	}
	expires, err := strconv.ParseInt(fields[4], 10, 64)
	if err != nil || expires <= now.Unix() {
		return pass{}, errExpired
	}
	return pass{strings.Join(fields[:4], "."), expires}, nil
}

func signature(secret []byte, body string) string {
	mac := hmac.New(sha256.New, secret)
	mac.Write([]byte("synchint edge token\x00" + body))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}
