package revsync

import (
	"encoding/json"
	"math/big"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func load[T any](t *testing.T, name string) (value T) {
	t.Helper()
	file, err := os.ReadFile("../testdata/" + name)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(file, &value))
	return value
}

func TestRevisionVectors(t *testing.T) {
	vectors := load[struct{ Ascending, Refused []RawRevision }](t, "revisions.json")
	var parsed []uint64
	for _, raw := range vectors.Ascending {
		revision, err := raw.Parse()
		require.NoError(t, err)
		parsed = append(parsed, revision)
	}
	require.NotEmpty(t, parsed)
	assert.IsIncreasing(t, parsed)
	for _, raw := range vectors.Refused {
		_, err := raw.Parse()
		assert.ErrorContains(t, err, "non-canonical", raw)
	}
}

func FuzzParseRevision(f *testing.F) {
	digits := regexp.MustCompile(`^(0|[1-9][0-9]*)$`)
	for _, text := range []string{"0", "01", "+1", "18446744073709551615", "18446744073709551616"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		revision, err := RawRevision(text).Parse()
		if want, _ := new(big.Int).SetString(text, 10); digits.MatchString(text) && want.IsUint64() {
			require.NoError(t, err)
			require.Equal(t, want.Uint64(), revision)
		} else {
			require.Error(t, err)
		}
	})
}

func FuzzParseEvent(f *testing.F) {
	for _, payload := range []string{
		`{"topic":"a","revision":"7","sourceId":"b","timestampMs":1}`, `{"topic":"a","revision":7}`, `null`, `{`,
	} {
		f.Add([]byte(payload))
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		event, err := parseEvent(payload)
		if err != nil {
			return
		}
		require.NotEmpty(t, strings.TrimSpace(event.Topic))
		published, err := json.Marshal(event)
		require.NoError(t, err)
		again, err := parseEvent(published)
		require.NoError(t, err)
		require.Equal(t, event, again)
	})
}
