// Package fake holds strict loopback imitations of APNs, FCM, Expo and a Web Push service, for
// tests, the demo and benchmarks. Each speaks real TLS and HTTP/2, makes its own credentials, checks
// every request, and answers with its service's own errors. All four embed a Server, which scripts
// the answers and records the submissions.
//
// The package shares no code with the providers, so that it cannot share their mistakes.
package fake

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// Options configures a fake. The zero value is a strict fake that answers at once.
type Options struct {
	// Lean skips the checks and keeps only counts, so that a benchmark measures the sender.
	// Scripts and hooks still work.
	Lean bool
	// Latency delays every answer to a push.
	Latency time.Duration
	// MaxStreams is the limit of requests on one connection. Zero means 1000 for APNs, and otherwise 100.
	MaxStreams int
	// ColdStart allows a connection one stream until it has had a push accepted, as APNs does.
	ColdStart bool
	// HTTP1 offers only HTTP/1.1, where every fault of a stream closes the connection.
	HTTP1 bool
}

// service is what differs between the fakes.
type service interface {
	newToken() string
	// read returns the pushes in a request; unless lean, it checks them too.
	read(r *request, lean bool) reading
	// translate turns a named reply into the service's own.
	translate(Reply) Reply
	// write returns the response, given one translated reply for each push.
	write(pushes []Submission) response
}

// reading is what a service makes of a request.
type reading struct {
	pushes []Submission
	// refusal, unless zero, answers the whole request in place of any script.
	refusal   Reply
	violation string
}

func (r reading) refuse(reply Reply, violation string) reading {
	r.refusal, r.violation = reply, violation
	return r
}

// Server is the part common to the fakes. Its methods are safe for concurrent use.
type Server struct {
	// URL is the scheme and host, such as https://127.0.0.1:40123.
	URL string
	// CAPEM and RootCAs hold the root that signed the server's certificate.
	CAPEM   []byte
	RootCAs *x509.CertPool

	options Options
	service service
	// routes are the paths that take no pushes.
	routes   map[string]func(*request) response
	listener net.Listener
	closed   chan struct{}
	close    func()
	running  sync.WaitGroup

	connections, requests atomic.Int64
	ledger
}

// start serves on loopback. clientCAs, if any, verify the certificates that clients offer.
func (s *Server) start(service service, options Options, clientCAs *x509.CertPool) error {
	identity, err := newIdentity("synchint fake", x509.ExtKeyUsageServerAuth)
	if err != nil {
		return err
	}
	config := &tls.Config{Certificates: []tls.Certificate{identity.certificate}, NextProtos: []string{"h2", "http/1.1"}}
	if options.HTTP1 {
		config.NextProtos = []string{"http/1.1"}
	}
	if clientCAs != nil {
		config.ClientCAs, config.ClientAuth = clientCAs, tls.VerifyClientCertIfGiven
	}
	if s.listener, err = tls.Listen("tcp", "127.0.0.1:0", config); err != nil {
		return err
	}
	options.MaxStreams = cmp.Or(options.MaxStreams, 100)
	s.URL, s.CAPEM, s.RootCAs = "https://"+s.listener.Addr().String(), identity.rootPEM, identity.roots
	s.options, s.service, s.closed = options, service, make(chan struct{})
	s.close = sync.OnceFunc(func() {
		close(s.closed)
		_ = s.listener.Close()
	})
	s.counts, s.byToken, s.scripts = map[string]int{}, map[string][]int{}, map[string][]Reply{}
	s.running.Go(s.accept)
	return nil
}

// NewToken returns a valid token that has not been used before.
func (s *Server) NewToken() string { return s.service.newToken() }

// Connections returns how many connections have been accepted.
func (s *Server) Connections() int { return int(s.connections.Load()) }

// Requests returns how many whole requests have come, not counting those for access tokens or receipts.
func (s *Server) Requests() int { return int(s.requests.Load()) }

// Close drops every connection and stops listening. It may be called again.
func (s *Server) Close() {
	s.close()
	s.running.Wait()
}

func (s *Server) accept() {
	for {
		conn, err := s.listener.Accept()
		if err != nil {
			return
		}
		s.connections.Add(1)
		s.running.Go(func() { s.serve(conn.(*tls.Conn)) })
	}
}

func (s *Server) serve(conn *tls.Conn) {
	ended := make(chan struct{})
	defer close(ended)
	s.running.Go(func() {
		select {
		case <-s.closed:
		case <-ended:
		}
		_ = conn.NetConn().Close()
	})
	switch {
	case conn.Handshake() != nil:
	case conn.ConnectionState().NegotiatedProtocol == "h2":
		s.serveHTTP2(conn, ended)
	default:
		s.serveHTTP1(conn)
	}
}

// handle answers one whole request. gone is closed when no answer could arrive any more.
func (s *Server) handle(r *request, w responder, gone <-chan struct{}) {
	if route := s.routes[r.path]; route != nil {
		w.respond(route(r))
		return
	}
	s.requests.Add(1)
	pushes, whole := s.decide(s.service.read(r, s.options.Lean))
	delay := whole.Delay
	for _, push := range pushes {
		delay = max(delay, push.Reply.Delay)
		if push.Reply.Hold != nil && !await(push.Reply.Hold, gone) {
			return
		}
	}
	if delay += s.options.Latency; delay > 0 && !await(time.After(delay), gone) {
		return
	}
	switch whole.kind {
	case accept, serviceError:
		if len(pushes) == 0 {
			pushes = []Submission{{Reply: whole}}
		}
		w.respond(s.service.write(pushes).with(whole))
	case raw:
		w.respond(response{status: whole.Status, body: whole.Body}.with(whole))
	case redirect:
		w.respond(response{status: whole.Status, header: []field{{Name: "location", Value: s.URL + r.path}}})
	case silence:
	default:
		w.fail(whole)
	}
}

func await[T any](event <-chan T, gone <-chan struct{}) bool {
	select {
	case <-event:
		return true
	case <-gone:
		return false
	}
}
