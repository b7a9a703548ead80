package demo

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheStoryIsWhatWasRecorded(t *testing.T) {
	t.Parallel()
	var out, log strings.Builder
	require.NoError(t, Tell(t.Context(), &out, &log))
	require.Empty(t, log.String())

	var got []string
	for _, match := range regexp.MustCompile(`(?m)open app: (\d+)|^   \w+/\w+ +\w+ +(\d+) +(\S+)`).FindAllStringSubmatch(out.String(), -1) {
		got = append(got, match[1]+match[2]+match[3])
	}
	// For each scene: the invalidations, then each device's pushes and record.
	require.Equal(t, strings.Fields(`
		10  0- 1accepted    1accepted 1accepted 1accepted 1accepted
		1   0- 1accepted    1accepted 1accepted 1accepted 0denied
		1   0- 1quarantined 1accepted 1rejected 1accepted 0-
		0   0- 0-           0-        0-        0-        0-
		1   0- 1accepted    1accepted 0-        1accepted 0-`), got, out.String())
}

func TestServeKeepsAWorkloadRunning(t *testing.T) {
	t.Parallel()
	ctx, stop := context.WithCancel(t.Context())
	printed, out := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer out.Close()
		assert.NoError(t, Serve(ctx, "", out, t.Output()))
	}()
	defer func() { stop(); <-done }()

	lines := bufio.NewScanner(printed)
	value := func() string {
		require.True(t, lines.Scan())
		_, text, _ := strings.Cut(lines.Text(), ": ")
		return text
	}
	url, key := strings.TrimSuffix(value(), "/console"), value()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url+"/v1/tenants/acme/attempts", nil)
	require.NoError(t, err)
	request.Header.Set("Authorization", "Bearer "+key)
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		assert.Contains(t, string(body), `"state":"accepted"`)
	}, time.Minute, 200*time.Millisecond)
}
