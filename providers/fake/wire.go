package fake

import (
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"net"
	"reflect"
	"strings"

	"golang.org/x/net/http2/hpack"
)

const (
	maxRequestBytes = 1 << 20
	cutOffBody      = `{"name":"proj`
	// hintJSON is the only content that a push may have (P7).
	hintJSON = `{"kind":"sync-required","version":"1"}`
)

// field is a header, with its name in lower case.
type field = hpack.HeaderField

type request struct {
	method, path string
	fields       []field
	body         []byte
	http2        bool
	// certified says that the client showed a certificate, which TLS has verified.
	certified bool
}

// header joins repeated headers, so that a check of the value fails on them.
func (r *request) header(name string) (value string) {
	for _, f := range r.fields {
		if f.Name == name && value == "" {
			value = f.Value
		} else if f.Name == name {
			value += ", " + f.Value
		}
	}
	return value
}

func (r *request) isJSON() bool {
	return strings.HasPrefix(r.header("content-type"), "application/json")
}

type response struct {
	status int
	header []field
	body   string
}

func (r response) with(reply Reply) response {
	if reply.RetryAfter != "" {
		r.header = append(r.header, field{Name: "retry-after", Value: reply.RetryAfter})
	}
	return r
}

// object is a JSON object in an answer.
type object = map[string]any

func jsonResponse(status int, body object) response {
	text, _ := json.Marshal(body) // only strings and numbers
	return response{status: status, header: []field{{Name: "content-type", Value: "application/json"}}, body: string(text)}
}

// responder is one request's way back, in either version of HTTP.
type responder interface {
	respond(response)
	// fail acts out a fault of the transport.
	fail(Reply)
}

// sameJSON ignores only the order of members and white space, so nothing can ride along.
func sameJSON(got []byte, want string) bool {
	var a, b any
	return json.Unmarshal(got, &a) == nil && json.Unmarshal([]byte(want), &b) == nil && reflect.DeepEqual(a, b)
}

func quote(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}

func randomBytes(count int) []byte {
	b := make([]byte, count)
	_, _ = rand.Read(b) // never fails
	return b
}

func certified(conn *tls.Conn) bool { return len(conn.ConnectionState().VerifiedChains) > 0 }

func resetTCP(conn *tls.Conn) {
	tcp := conn.NetConn().(*net.TCPConn)
	_ = tcp.SetLinger(0)
	_ = tcp.Close()
}
