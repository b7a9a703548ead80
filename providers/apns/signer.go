package apns

import (
	"crypto/ecdsa"
	"fmt"
	"sync"
	"time"

	"github.com/sideshow/apns2/token"
)

// Apple wants a JWT renewed no sooner than 20 minutes and no later than 60. apns2 would renew it
// at 50 and swallow a failure, so we do it first.
const (
	minJWTAge = 20 * time.Minute
	maxJWTAge = 45 * time.Minute
)

// signer keeps the one JWT that all sends share.
type signer struct {
	key           *ecdsa.PrivateKey
	keyID, teamID string
	now           func() time.Time

	mu      sync.Mutex
	current *token.Token
	// signedAt and forcedAt are on the wall clock, which Apple goes by and which runs during suspension.
	signedAt time.Time
	forcedAt time.Time
}

func (s *signer) bearer() (*token.Token, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if now := s.now().Round(0); s.current == nil || now.Sub(s.signedAt) >= maxJWTAge {
		fresh := &token.Token{AuthKey: s.key, KeyID: s.keyID, TeamID: s.teamID}
		if _, err := fresh.Generate(); err != nil {
			return nil, fmt.Errorf("apns: sign the provider token: %w", err)
		}
		s.current, s.signedAt = fresh, now
	}
	return s.current, nil
}

// expired notes that Apple called a JWT expired, and reports whether the next send has another.
// A replacement that is rejected too points to the clock, and signing more would be throttled.
func (s *signer) expired(rejected *token.Token) (replaced bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if now := s.now().Round(0); s.current == rejected && now.Sub(s.forcedAt) >= minJWTAge {
		s.current, s.forcedAt = nil, now
	}
	return s.current != rejected
}
