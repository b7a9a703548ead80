package fake

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// identity is a certificate for loopback, and the root made to sign it.
type identity struct {
	certificate tls.Certificate
	// pem is the certificate and its key.
	pem     []byte
	rootPEM []byte
	roots   *x509.CertPool
}

func newIdentity(name string, usage x509.ExtKeyUsage) (identity, error) {
	root, _, err := issue(&x509.Certificate{Subject: pkix.Name{CommonName: name + " root"},
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}, nil)
	if err != nil {
		return identity{}, err
	}
	leaf, keyPEM, err := issue(&x509.Certificate{Subject: pkix.Name{CommonName: name},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{usage},
		DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}, &root)
	if err != nil {
		return identity{}, err
	}
	roots := x509.NewCertPool()
	roots.AddCert(root.Leaf)
	return identity{certificate: leaf, pem: append(certificatePEM(leaf), keyPEM...), rootPEM: certificatePEM(root), roots: roots}, nil
}

// issue signs a certificate for a new key. With no issuer it signs itself.
func issue(template *x509.Certificate, issuer *tls.Certificate) (certificate tls.Certificate, keyPEM []byte, err error) {
	key, keyPEM, err := newP256()
	if err != nil {
		return certificate, nil, err
	}
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0)
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	if err != nil {
		return certificate, nil, err
	}
	leaf, err := x509.ParseCertificate(der)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, keyPEM, err
}

func certificatePEM(certificate tls.Certificate) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Leaf.Raw})
}

func newP256() (key *ecdsa.PrivateKey, keyPEM []byte, err error) {
	if key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
		return nil, nil, err
	}
	keyPEM, err = privatePEM(key)
	return key, keyPEM, err
}

func privatePEM(key crypto.PrivateKey) ([]byte, error) {
	der, err := x509.MarshalPKCS8PrivateKey(key)
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), err
}

// verifyJWT checks the signature, the algorithm and whatever claims the options name.
func verifyJWT(text, algorithm string, key crypto.PublicKey, options ...jwt.ParserOption) (*jwt.Token, error) {
	options = append(options, jwt.WithValidMethods([]string{algorithm}), jwt.WithIssuedAt(), jwt.WithLeeway(time.Minute))
	return jwt.Parse(text, func(*jwt.Token) (any, error) { return key, nil }, options...)
}
