package console

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/devices"
	"github.com/synchint/synchint/internal/httpapi"
)

func TestSessions(t *testing.T) {
	keyset, err := devices.GenerateKeyset()
	require.NoError(t, err)
	s, now := sessions{[]httpapi.Key{{Secret: "one"}, {Secret: "two"}}, keyset}, time.Now()
	session := s.issue(s.keys[1], now)
	valid := func(session string, at time.Time) bool {
		key, ok := s.check(session, at)
		assert.Equal(t, ok, key.Secret == "two")
		return ok
	}

	assert.True(t, valid(session, now.Add(sessionLife-time.Second)))
	assert.False(t, valid(session, now.Add(sessionLife)))
	for i := range session {
		assert.False(t, valid(session[:i], now))
		assert.False(t, valid(session[:i]+string(session[i]^1)+session[i+1:], now))
	}

	added, err := keyset.Add()
	require.NoError(t, err)
	rotated, err := added.Promote(added.IDs()[1])
	require.NoError(t, err)
	keyset.Replace(rotated)
	assert.True(t, valid(session, now), "a rotation signs nobody out")
	pruned, err := rotated.Remove(added.IDs()[0])
	require.NoError(t, err)
	keyset.Replace(pruned)
	assert.False(t, valid(session, now))
}
