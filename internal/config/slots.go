package config

import (
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/synchint/synchint/pipeline"
	"github.com/synchint/synchint/providers"
	"github.com/synchint/synchint/providers/apns"
	"github.com/synchint/synchint/providers/expo"
	"github.com/synchint/synchint/providers/fcm"
	"github.com/synchint/synchint/providers/webpush"
)

// BuildSlots reads every slot's credentials. It reaches no provider.
func (f *File) BuildSlots() (map[string]pipeline.Slot, error) {
	slots := map[string]pipeline.Slot{}
	var problems []error
	for _, name := range slices.Sorted(maps.Keys(f.Slots)) {
		slot, err := f.BuildSlot(name)
		slots[name], problems = slot, append(problems, err)
	}
	return slots, errors.Join(problems...)
}

// BuildSlot builds one of the file's slots.
func (f *File) BuildSlot(name string) (pipeline.Slot, error) {
	s := f.Slots[name]
	provider, err := s.provider()
	slot := pipeline.Slot{Provider: provider, Concurrency: s.Concurrency, TTL: s.TTL, Pace: pipeline.Pace(s.Pace), SharedTokens: s.SharedTokens}
	if err == nil {
		err = slot.Check()
	}
	if err != nil {
		return pipeline.Slot{}, fmt.Errorf("slots.%s: %w", name, err)
	}
	return slot, nil
}

// CloseSlots closes the connections of built slots.
func CloseSlots(slots map[string]pipeline.Slot) {
	for _, slot := range slots {
		if provider, ok := slot.Provider.(io.Closer); ok {
			_ = provider.Close() // nothing is in flight any more
		}
	}
}

var providerBuilders = map[string]func(Slot, *x509.CertPool) (providers.Provider, error){
	"apns": Slot.apns, "fcm": Slot.fcm, "expo": Slot.expo, "webpush": Slot.webpush,
}

func (s Slot) provider() (providers.Provider, error) {
	kind := strings.ToLower(s.Provider)
	build, known := providerBuilders[kind]
	if !known {
		return nil, fmt.Errorf("provider must be apns, fcm, expo or webpush, got %q", s.Provider)
	}
	for field, value := range reflect.ValueOf(s).Fields() {
		if owner := field.Tag.Get("for"); owner != "" && owner != kind && !value.IsZero() {
			return nil, fmt.Errorf("%s is a key of provider %s, not of %s; remove it", field.Tag.Get("yaml"), owner, kind)
		}
	}
	roots, err := s.CAFile.roots("ca_file")
	if err != nil {
		return nil, err
	}
	return build(s, roots)
}

// roots returns nil, which means the system's, for an empty path.
func (p Path) roots(field string) (*x509.CertPool, error) {
	pem, err := p.read(field)
	if pem == nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s: %s holds no PEM certificate", field, p)
	}
	return roots, nil
}

func (s Slot) apns(roots *x509.CertPool) (providers.Provider, error) {
	key, keyErr := s.KeyFile.read("key_file")
	certificate, err := s.CertFile.read("cert_file")
	if err = errors.Join(keyErr, err); err != nil {
		return nil, err
	}
	return apns.New(apns.Config{Topic: s.Topic, Environment: apns.Environment(strings.ToLower(s.Environment)), Key: key, KeyID: s.KeyID, TeamID: s.TeamID,
		Certificate: certificate, CertificatePassword: s.CertPassword, Endpoint: s.Endpoint, RootCAs: roots})
}

func (s Slot) fcm(roots *x509.CertPool) (providers.Provider, error) {
	credentials, err := s.CredentialsFile.read("credentials_file")
	if err != nil {
		return nil, err
	}
	return fcm.New(fcm.Config{Credentials: credentials, DefaultCredentials: s.DefaultCredentials, ProjectID: s.ProjectID,
		Endpoint: s.Endpoint, RootCAs: roots})
}

func (s Slot) expo(roots *x509.CertPool) (providers.Provider, error) {
	return expo.New(expo.Config{AccessToken: s.AccessToken, ReceiptDelay: s.ReceiptDelay, Endpoint: s.Endpoint, RootCAs: roots})
}

func (s Slot) webpush(roots *x509.CertPool) (providers.Provider, error) {
	key, err := s.VAPIDKeyFile.read("vapid_key_file")
	if err != nil {
		return nil, err
	}
	return webpush.New(webpush.Config{VAPIDKey: key, Subject: s.Subject, AllowedHosts: s.AllowedHosts, Endpoint: s.Endpoint, RootCAs: roots})
}

// GenerateVAPIDKey returns a new key for vapid_key_file, and the public key that browsers subscribe with.
func GenerateVAPIDKey() (pem []byte, publicKey string, err error) {
	if pem, err = webpush.GenerateKey(); err != nil {
		return nil, "", err
	}
	publicKey, err = webpush.PublicKey(pem)
	return pem, publicKey, err
}
