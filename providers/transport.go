package providers

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"sync"
)

var errNotHTTPS = errors.New("providers: only https is spoken")

// TransportConfig configures a Transport. The zero value is valid.
type TransportConfig struct {
	// RootCAs replaces the system's roots.
	RootCAs *x509.CertPool
	// Certificate is presented to a server that asks for one.
	Certificate *tls.Certificate
	// CheckAddress can refuse an address after DNS has answered and before it is dialled.
	CheckAddress func(netip.Addr) error
}

// Transport is an HTTPS client transport for pushes. Unlike http.Transport, it never repeats a
// request, reads no proxy setting, opens connections one at a time and only when those it has are
// full, and gathers the writes of concurrent requests.
type Transport struct {
	config TransportConfig

	mu    sync.Mutex
	pools map[string]*pool
}

// NewTransport returns a Transport. It does no I/O.
func NewTransport(config TransportConfig) *Transport {
	return &Transport{config: config, pools: map[string]*pool{}}
}

// RoundTrip implements http.RoundTripper.
func (t *Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, _, err := t.roundTrip(request, func() bool { return false })
	if err != nil && request.Body != nil {
		_ = request.Body.Close()
	}
	return response, err
}

func (t *Transport) roundTrip(request *http.Request, stale func() bool) (*http.Response, *connection, error) {
	if request.URL.Scheme != "https" {
		return nil, nil, errNotHTTPS
	}
	for {
		conn, err := t.reserve(request)
		if err != nil {
			return nil, nil, err
		}
		// The gate checks again, but by then the headers, which hold the token, have left.
		if stale() {
			conn.Release()
			return nil, nil, errStale
		}
		response, err := conn.RoundTrip(request)
		// The connection was shut or shrunk after the reservation, and before any of the request was written.
		if err != nil && err.Error() == "http2: client conn not usable" {
			continue
		}
		return response, conn, err
	}
}

func (t *Transport) reserve(request *http.Request) (*connection, error) {
	t.mu.Lock()
	p := t.pools[request.URL.Host]
	if p == nil {
		// Web Push hosts come from clients, so a pool lasts only as long as it is of use.
		maps.DeleteFunc(t.pools, func(_ string, p *pool) bool { return p.unused() })
		p = newPool(t.config, net.JoinHostPort(request.URL.Hostname(), cmp.Or(request.URL.Port(), "443")))
		t.pools[request.URL.Host] = p
	}
	p.users.Add(1)
	t.mu.Unlock()
	defer p.users.Add(-1)
	return p.reserve(request.Context())
}

// Close closes each connection once its requests have ended. A later request opens a new one.
func (t *Transport) Close() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.pools {
		p.close()
	}
	return nil
}
