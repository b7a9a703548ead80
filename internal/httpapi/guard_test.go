package httpapi

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"
)

func TestEveryRouteNeedsAKeyForItsTenant(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	paths := parse[struct{ Paths map[string]map[string]any }](t, r.expect(200, "GET", "/openapi.json", "")).Paths
	require.NotEmpty(t, paths)
	for pattern, methods := range paths {
		for method := range methods {
			status := func(key, tenant string) int {
				path := strings.NewReplacer("{tenant}", tenant, "{", "", "}", "").Replace(pattern)
				return r.send(key, strings.ToUpper(method), path, strings.NewReader("{")).status
			}
			require.Equal(t, 401, status("", "acme"), pattern)
			require.Equal(t, 401, status(acmeKey+"x", "acme"), pattern)
			require.Equal(t, 403, status(acmeKey, "globex"), pattern)
			require.Equal(t, 403, status(acmeKey, "acme%2Fglobex"), pattern)
			require.NotContains(t, []int{401, 403}, status(acmeKey, "%61cme"), pattern)
			require.NotContains(t, []int{401, 403}, status(adminKey, "globex"), pattern)
		}
	}
}

func TestARefusalDoesNotWaitForTheBody(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for _, c := range []struct {
		key            string
		length, status int
	}{{"wrong", 1 << 20, 401}, {adminKey, maxChangeBytes + 1, 413}} {
		conn, err := net.Dial("tcp", r.server.Listener.Addr().String())
		require.NoError(t, err)
		defer conn.Close()
		require.NoError(t, conn.SetDeadline(time.Now().Add(30*time.Second)))
		fmt.Fprintf(conn, "POST %s/changes HTTP/1.1\r\nHost: test\r\nAuthorization: bearer %s\r\nContent-Length: %d\r\n\r\n", acme, c.key, c.length)
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		require.Equal(t, c.status, response.StatusCode)
	}
}

// chunked hides a body's length.
func chunked(text string) io.Reader { return io.MultiReader(strings.NewReader(text)) }

func TestASmallRouteRefusesALargeBody(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	body := `{"slot": "ios", "token": "` + strings.Repeat("a", maxBodyBytes) + `"}`
	for _, reader := range []io.Reader{strings.NewReader(body), chunked(body)} {
		got := r.send(adminKey, "PUT", phone, reader)
		require.Equal(t, 413, got.status)
		require.Contains(t, got.body, "at most 65536 bytes")
	}
}

func TestEachKeyHasARateOfItsOwn(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.api.limiters[1] = rate.NewLimiter(rate.Every(time.Hour), 1)
	require.Equal(t, 204, r.send(acmeKey, "DELETE", phone, nil).status)
	got := r.send(acmeKey, "DELETE", phone, nil)
	require.Equal(t, 429, got.status)
	require.Equal(t, "1", got.header.Get("Retry-After"))
	r.expect(204, "DELETE", phone, "")
}

func TestLargeChangesTakeTurnsAndSmallOnesPass(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for range maxLargeBodies {
		r.api.largeBodies <- struct{}{}
	}
	const small = `{"topic": "notes", "revision": "1", "recipients": ["ann"]}`
	large := small + strings.Repeat(" ", largeBodyBytes)
	statuses := make(chan int)
	for _, body := range []io.Reader{strings.NewReader(large), chunked(large)} {
		go func() { statuses <- r.send(adminKey, "POST", acme+"/changes", body).status }()
	}
	require.Equal(t, 202, r.send(adminKey, "POST", acme+"/changes", chunked(small)).status)
	select {
	case status := <-statuses:
		t.Fatalf("a large change got %d out of turn", status)
	case <-time.After(300 * time.Millisecond):
	}
	<-r.api.largeBodies
	require.Equal(t, []int{202, 202}, []int{<-statuses, <-statuses})
}
