package console

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"strconv"
	"strings"
	"time"

	"github.com/synchint/synchint/devices"
	"github.com/synchint/synchint/internal/httpapi"
)

const sessionLife = 8 * time.Hour

// sessions signs an expiry together with an API key, under the keyset. Any replica can check the
// result with no shared state, removing the API key ends its sessions, and a session that leaks
// is no help in guessing the key.
type sessions struct {
	keys   []httpapi.Key
	keyset *devices.Keyset
}

func (s sessions) issue(key httpapi.Key, now time.Time) string {
	return sign(s.keyset.ConsoleSecrets()[0], key, now.Add(sessionLife).Unix())
}

// check returns the key that a session was issued to.
func (s sessions) check(session string, now time.Time) (httpapi.Key, bool) {
	stated, _, _ := strings.Cut(session, ".")
	if expiry, err := strconv.ParseInt(stated, 10, 64); err == nil && now.Unix() < expiry {
		for _, secret := range s.keyset.ConsoleSecrets() {
			for _, key := range s.keys {
				if hmac.Equal([]byte(session), []byte(sign(secret, key, expiry))) {
					return key, true
				}
			}
		}
	}
	return httpapi.Key{}, false
}

func sign(secret []byte, key httpapi.Key, expiry int64) string {
	prefix := strconv.FormatInt(expiry, 10) + "."
	mac := hmac.New(sha256.New, secret)
	mac.Write([]byte(prefix + key.Secret))
	return prefix + base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}
