package providers

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/netip"
	"syscall"
	"time"
)

const (
	dialTimeout = 10 * time.Second
	// pingAfter finds a silently dead connection, on which every push would be uncertain.
	pingAfter = 15 * time.Second
	// idleTimeout is long because Apple asks that connections be kept for hours.
	idleTimeout = 6 * time.Hour
	// maxHeaderBytes bounds the headers of a reply.
	maxHeaderBytes = 64 << 10
)

// dial returns a connection that is ready for a request, and whether it speaks HTTP/2.
func dial(ctx context.Context, config TransportConfig, address string) (client *http.ClientConn, multiplexed bool, err error) {
	secured, err := dialTLS(ctx, config, address)
	if err != nil {
		return nil, false, err
	}
	multiplexed = secured.ConnectionState().NegotiatedProtocol == "h2"
	conn := gather(secured)

	// Writes must be gathered above TLS to share a record, so net/http is given the secured
	// connection as if it were a plain one.
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(multiplexed)
	protocols.SetHTTP1(!multiplexed)
	client, err = (&http.Transport{
		DialContext:            func(context.Context, string, string) (net.Conn, error) { return conn, nil },
		Protocols:              &protocols,
		HTTP2:                  &http.HTTP2Config{SendPingTimeout: pingAfter},
		IdleConnTimeout:        idleTimeout,
		DisableCompression:     true,
		MaxResponseHeaderBytes: maxHeaderBytes,
	}).NewClientConn(ctx, "http", address)
	if err == nil && multiplexed {
		// Until the server's SETTINGS come, its stream limit is a guess, and under TLS 1.3 it may yet
		// reject our certificate. A push written before then could be lost to either.
		select {
		case err = <-conn.greeted:
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	if err == nil && client.Available() == 0 {
		err = net.ErrClosed // greeted with a GOAWAY
	}
	if err != nil {
		_ = conn.Close()
		return nil, false, err
	}
	return client, multiplexed, nil
}

func dialTLS(ctx context.Context, config TransportConfig, address string) (*tls.Conn, error) {
	dialer := tls.Dialer{
		NetDialer: &net.Dialer{},
		Config:    &tls.Config{RootCAs: config.RootCAs, MinVersion: tls.VersionTLS12, NextProtos: []string{"h2", "http/1.1"}},
	}
	if config.Certificate != nil {
		dialer.Config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return config.Certificate, nil
		}
	}
	if config.CheckAddress != nil {
		dialer.NetDialer.Control = func(_, resolved string, _ syscall.RawConn) error {
			target, err := netip.ParseAddrPort(resolved)
			if err != nil {
				return err
			}
			return config.CheckAddress(target.Addr())
		}
	}
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return conn.(*tls.Conn), nil
}
