package apns

import (
	"bytes"
	"cmp"
	"crypto/elliptic"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/sideshow/apns2"
	"github.com/sideshow/apns2/certificate"
	"github.com/sideshow/apns2/token"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/synchint/synchint/providers"
)

// Environment is the APNs environment that an app's build registers with.
type Environment string

// A token works only in the environment that issued it.
const (
	Production Environment = "production"
	Sandbox    Environment = "sandbox"
)

// Config names an app and holds its credential: Key with KeyID and TeamID, or Certificate.
type Config struct {
	// Topic is the app's bundle id. Required.
	Topic string
	// Environment is required, since a wrong guess would get every token refused.
	Environment Environment
	// Key is the content of a .p8 file.
	Key           []byte
	KeyID, TeamID string
	// Certificate is the content of a .p12 file, or a certificate and its private key in PEM.
	Certificate         []byte
	CertificatePassword string
	// Endpoint replaces the environment's scheme and host.
	Endpoint string
	// RootCAs replaces the system's roots.
	RootCAs *x509.CertPool
}

var (
	hosts    = map[Environment]string{Production: apns2.HostProduction, Sandbox: apns2.HostDevelopment}
	bundleID = regexp.MustCompile(`^[\w.-]+$`)
)

func (c Config) build() (*Provider, error) {
	switch {
	case !bundleID.MatchString(c.Topic):
		return nil, errors.New("topic must be the app's bundle id, such as com.example.notes")
	case hosts[c.Environment] == "":
		return nil, errors.New(`environment must be "production" (App Store, TestFlight) or "sandbox" (development builds)`)
	case (len(c.Key) == 0) == (len(c.Certificate) == 0):
		return nil, errors.New("give exactly one credential: a key (.p8) with its key id and team id, or a certificate")
	}
	endpoint, err := providers.ParseEndpoint(cmp.Or(c.Endpoint, hosts[c.Environment]))
	if err != nil {
		return nil, err
	}
	p := &Provider{topic: c.Topic, environment: c.Environment, endpoint: endpoint}
	transport := providers.TransportConfig{RootCAs: c.RootCAs}
	if len(c.Key) > 0 {
		if p.signer, err = c.signer(); err != nil {
			return nil, err
		}
	} else {
		loaded, err := c.certificate()
		if err != nil {
			return nil, fmt.Errorf("certificate must be a .p12 file with its password, or PEM with the certificate and its private key: %w", err)
		}
		transport.Certificate, p.notAfter = &loaded, loaded.Leaf.NotAfter
	}
	p.guard = providers.NewGuard(transport)
	return p, nil
}

func (c Config) signer() (*signer, error) {
	switch {
	case c.KeyID == "":
		return nil, errors.New("key id is required with a key; it is in the file's name, AuthKey_<key id>.p8")
	case c.TeamID == "":
		return nil, errors.New("team id is required with a key; it is on the Apple developer account's membership page")
	}
	key, err := token.AuthKeyFromBytes(c.Key)
	if err != nil || key.Curve != elliptic.P256() {
		return nil, errors.New("key must be the .p8 file from Apple: a P-256 private key in PKCS #8 PEM")
	}
	return &signer{key: key, keyID: c.KeyID, teamID: c.TeamID, now: time.Now}, nil
}

func (c Config) certificate() (tls.Certificate, error) {
	if bytes.Contains(c.Certificate, []byte("-----BEGIN ")) {
		loaded, err := certificate.FromPemBytes(c.Certificate, c.CertificatePassword)
		if err == nil && loaded.Leaf == nil {
			err = certificate.ErrFailedToParseCertificate
		}
		return loaded, err
	}
	// apns2's own reader takes neither a chain nor the AES encryption that OpenSSL 3 writes.
	key, leaf, chain, err := pkcs12.DecodeChain(c.Certificate, c.CertificatePassword)
	if err != nil {
		return tls.Certificate{}, err
	}
	loaded := tls.Certificate{Certificate: [][]byte{leaf.Raw}, PrivateKey: key, Leaf: leaf}
	for _, issuer := range chain {
		loaded.Certificate = append(loaded.Certificate, issuer.Raw)
	}
	return loaded, nil
}
