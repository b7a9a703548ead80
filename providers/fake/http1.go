package fake

import (
	"bufio"
	"crypto/tls"
	"io"
	"net/http"
	"strings"
)

func (s *Server) serveHTTP1(conn *tls.Conn) {
	for reader := bufio.NewReader(conn); ; {
		parsed, err := http.ReadRequest(reader)
		if err != nil {
			return
		}
		r := &request{method: parsed.Method, path: parsed.RequestURI, certified: certified(conn)}
		if r.body, err = io.ReadAll(io.LimitReader(parsed.Body, maxRequestBytes)); err != nil {
			return
		}
		for name, values := range parsed.Header {
			for _, value := range values {
				r.fields = append(r.fields, field{Name: strings.ToLower(name), Value: value})
			}
		}
		s.handle(r, http1Responder{conn}, s.closed)
	}
}

type http1Responder struct{ conn *tls.Conn }

func (w http1Responder) respond(r response) { w.write(r, len(r.body)) }

func (w http1Responder) write(r response, length int) {
	header := http.Header{}
	for _, f := range r.header {
		header.Add(f.Name, f.Value)
	}
	_ = (&http.Response{StatusCode: r.status, ProtoMajor: 1, ProtoMinor: 1, Header: header,
		ContentLength: int64(length), Body: io.NopCloser(strings.NewReader(r.body))}).Write(w.conn)
}

func (w http1Responder) fail(reply Reply) {
	if reply.kind == cutOff {
		w.write(response{status: http.StatusOK, body: cutOffBody}, 2*len(cutOffBody))
		_ = w.conn.Close()
		return
	}
	resetTCP(w.conn)
}
