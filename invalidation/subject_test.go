package invalidation_test

import (
	"encoding/json"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/invalidation"
)

func TestSubjectVectors(t *testing.T) {
	file, err := os.ReadFile("testdata/subjects.json")
	require.NoError(t, err)
	var vectors struct {
		Escaped []struct{ ID, Token string }
		Refused []string
	}
	require.NoError(t, json.Unmarshal(file, &vectors))
	require.NotEmpty(t, vectors.Escaped)

	for _, vector := range vectors.Escaped {
		assert.NoError(t, invalidation.CheckID("topic", vector.ID))
		assert.Equal(t, vector.Token, invalidation.Escape(vector.ID))
	}
	for _, id := range append(vectors.Refused, "\xff") {
		assert.ErrorContains(t, invalidation.CheckID("topic", id), "topic must be")
	}
}

func TestSubject(t *testing.T) {
	assert.Equal(t, "ns.inv.a%2Eb.%2A.%3E", invalidation.Subject("ns", "a.b", "*", ">"))

	longest := strings.Repeat(".", invalidation.MaxIDBytes)
	assert.Less(t, len(invalidation.Subject(invalidation.DefaultNamespace, longest, longest, longest)), 4000,
		"a subject must fit the control line of NATS")
}

func FuzzEscape(f *testing.F) {
	safeToken := regexp.MustCompile(`^([A-Za-z0-9_-]|%[0-9A-F]{2})*$`)
	for _, id := range []string{"alice", "a.b", "a%2Eb", "* >\r\n", "\xff\x00", "日本"} {
		f.Add(id)
	}
	f.Fuzz(func(t *testing.T, id string) {
		token := invalidation.Escape(id)
		require.Regexp(t, safeToken, token)
		decoded, err := url.PathUnescape(token)
		require.NoError(t, err)
		require.Equal(t, id, decoded, "an inverse exists, so no two ids share a token")
	})
}
