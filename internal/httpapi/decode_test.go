package httpapi

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/internal/store"
)

func FuzzDecodeAgreesWithEncodingJSON(f *testing.F) {
	f.Add([]byte(`{"topic": "t", "revision": "7", "recipients": ["a", "\u00e9"], "origin": {"recipient": "a", "device": "d"}}`))
	f.Add([]byte(`{"recipients": ["a", null, ["b"]]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		var got change
		if err := decode(data, &got); err != nil {
			require.Less(t, len(err.Error()), 300)
			return
		}
		var want struct {
			Topic      string
			Recipients []string
		}
		require.True(t, utf8.Valid(data))
		require.NoError(t, json.Unmarshal(data, &want))
		require.Equal(t, want.Topic, got.Topic)
		require.True(t, slices.Equal(want.Recipients, got.Recipients))
	})
}

func TestDecodingStopsAtTheFirstRecipientTooMany(t *testing.T) {
	t.Parallel()
	var got change
	err := decode([]byte(`{"recipients": [`+strings.Repeat(`"",`, store.MaxRecipients+10)+`""]}`), &got)
	require.ErrorContains(t, err, "recipients must be a list of at most 5000000")
	require.Equal(t, store.MaxRecipients, len(got.Recipients))
}
