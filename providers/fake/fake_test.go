package fake

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The providers' tests show that good requests pass. These show that bad ones do not.

type sample struct {
	path, body string
	header     map[string]string
}

// post sends the sample with one text replaced, wherever it occurs.
func (s sample) post(t *testing.T, server *Server, transport *http.Transport, from, to string) int {
	change := func(text string) string { return strings.ReplaceAll(text, from, to) }
	request, err := http.NewRequest(http.MethodPost, server.URL+change(s.path), strings.NewReader(change(s.body)))
	require.NoError(t, err)
	for name, value := range s.header {
		request.Header.Set(change(name), change(value))
	}
	response, err := transport.RoundTrip(request)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	return response.StatusCode
}

func (s sample) check(t *testing.T, server *Server, certificates []tls.Certificate, changes ...[2]string) {
	defer server.Close()
	transport := &http.Transport{ForceAttemptHTTP2: true, TLSClientConfig: &tls.Config{RootCAs: server.RootCAs, Certificates: certificates}}
	require.Equal(t, http.StatusOK, s.post(t, server, transport, "", ""), server.Violations())
	for i, change := range append(changes, [2]string{`"version":"1"`, `"version":"1","topic":"notes"`}) {
		assert.Equal(t, 4, s.post(t, server, transport, change[0], change[1])/100, change)
		assert.Len(t, server.Violations(), i+1, change)
	}
}

func TestAPNsIsStrict(t *testing.T) {
	a, err := NewAPNs(Options{})
	require.NoError(t, err)
	certificate, err := tls.X509KeyPair(a.CertificatePEM, a.CertificatePEM)
	require.NoError(t, err)
	assert.Equal(t, "MissingProviderToken", a.authenticate(&request{}))
	sample{"/3/device/abcdef", `{"aps":{"content-available":1},` + hintJSON[1:], map[string]string{"apns-topic": a.Topic,
		"apns-push-type": "background", "apns-priority": "5", "apns-expiration": "0", "apns-collapse-id": "sync", "spare": "bearer x"},
	}.check(t, a.Server, []tls.Certificate{certificate}, [2]string{"abcdef", "abcdeg"}, [2]string{"/3/", "/2/"}, [2]string{"background", "alert"},
		[2]string{"5", "10"}, [2]string{a.Topic, "other"}, [2]string{"expiration", "x"}, [2]string{"spare", "authorization"},
		[2]string{"spare", "apns-id"}, [2]string{`available":1`, `available":1,"badge":1`})
}

func TestFCMIsStrict(t *testing.T) {
	f, err := NewFCM(Options{})
	require.NoError(t, err)
	assert.Equal(t, http.StatusBadRequest, f.exchange(&request{body: []byte("grant_type=urn:ietf:params:oauth:grant-type:jwt-bearer&assertion=a.b.c")}).status)
	f.accessTokens.Store("Bearer good", true)
	sample{"/v1/projects/example-notes/messages:send", fmt.Sprintf(fcmMessage, `"token":"t"`, `"900s"`, 1),
		map[string]string{"authorization": "Bearer good", "content-type": "application/json"},
	}.check(t, f.Server, nil, [2]string{"good", "bad"}, [2]string{"example-notes", "other"}, [2]string{"normal", "high"},
		[2]string{"900s", "9000000s"}, [2]string{`"t"`, `"t","notification":{}`}, [2]string{`"t"`, `"fid:t"`})
}

func TestExpoIsStrict(t *testing.T) {
	e, err := NewExpo(Options{})
	require.NoError(t, err)
	message := fmt.Sprintf(expoMessage, quote(e.NewToken()), 900)
	sample{"/--/api/v2/push/send", "[" + message + "]",
		map[string]string{"authorization": "Bearer " + e.AccessToken, "content-type": "application/json", "accept": "application/json"},
	}.check(t, e.Server, nil, [2]string{"Bearer ", "Bearer x"}, [2]string{"normal", "high"}, [2]string{`"ttl"`, `"title":"x","ttl"`},
		[2]string{"Exponent", "Other"}, [2]string{message, strings.Repeat(message+",", 100) + message})
}

func TestWebPushIsStrict(t *testing.T) {
	w, err := NewWebPush(Options{})
	require.NoError(t, err)
	defer w.Close()
	assert.Equal(t, "BadAuthorizationHeader", w.authenticate("Bearer x"))
	assert.Equal(t, "VapidPkHashMismatch", w.authenticate("vapid t=a.b.c, k=other"))
	assert.Equal(t, "BadJwtToken", w.authenticate("vapid t=a.b.c, k="+w.publicKey))
	header := append(append(make([]byte, 16), 0, 0, 16, 0, 65), w.browserKey.PublicKey().Bytes()...)
	assert.Nil(t, w.decrypt(append(header, hintJSON+"\x02"...), make([]byte, 16)))
}

func TestScriptsAndRecords(t *testing.T) {
	e, err := NewExpo(Options{})
	require.NoError(t, err)
	defer e.Close()
	var hooked []string
	e.OnSubmission(func(s Submission) { hooked = append(hooked, fmt.Sprint(s.Token, s.Number, " ", s.Reply.Name)) })
	e.Script("a", Throttled, LostResponse)
	for round := range 3 {
		if round == 2 {
			e.SetDefault(func(Submission) Reply { return DeadToken })
		}
		e.decide(reading{pushes: []Submission{{Token: "a"}, {Token: "b"}}})
	}
	assert.Equal(t, []string{"a1 throttled", "b1 accept", "a2 lost_response", "b2 lost_response", "a3 dead_token", "b3 dead_token"}, hooked)
	var verdicts [][2]bool
	for _, s := range e.Submissions("b") {
		verdicts = append(verdicts, [2]bool{s.Accepted, s.Refused})
	}
	assert.Equal(t, [][2]bool{{true, false}, {false, false}, {false, true}}, verdicts)
	assert.Equal(t, 6, e.Total())
}
