package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/synchint/synchint/internal/config"
	"github.com/synchint/synchint/providers"
	"github.com/synchint/synchint/providers/fake"
)

// Fake is one fake provider, and the slot that reaches it.
type Fake struct {
	*fake.Server
	Slot     config.Slot
	Platform providers.Platform
	// Expo is set for that provider alone, whose receipts can be scripted.
	Expo *fake.Expo
}

// Keys returns the keys that the slot sets, to go between a configuration file's braces.
func (f Fake) Keys() string {
	var keys []string
	for field, value := range reflect.ValueOf(f.Slot).Fields() {
		if !value.IsZero() {
			keys = append(keys, fmt.Sprintf("%s: %q", field.Tag.Get("yaml"), value)) // text, a duration or a list of one
		}
	}
	return strings.Join(keys, ", ")
}

// Fakes holds a fake of each provider, under the slot names ios, android, expo and web.
type Fakes map[string]Fake

// StartFakes starts them, and writes their credentials into folder.
func StartFakes(folder string, options fake.Options) (Fakes, error) {
	apns, apnsErr := fake.NewAPNs(options)
	fcm, fcmErr := fake.NewFCM(options)
	expo, expoErr := fake.NewExpo(options)
	web, err := fake.NewWebPush(options)
	if err = errors.Join(apnsErr, fcmErr, expoErr, err); err != nil {
		return nil, err
	}
	save := func(name string, content []byte) config.Path {
		path := filepath.Join(folder, name)
		err = errors.Join(err, os.WriteFile(path, content, 0o600))
		return config.Path(path)
	}
	fakes := Fakes{
		"ios": {apns.Server, config.Slot{Provider: "apns", Endpoint: apns.URL, CAFile: save("apns-ca.pem", apns.CAPEM), Topic: apns.Topic,
			Environment: "production", KeyFile: save("apns.p8", apns.KeyPEM), KeyID: apns.KeyID, TeamID: apns.TeamID}, providers.IOS, nil},
		"android": {fcm.Server, config.Slot{Provider: "fcm", Endpoint: fcm.URL, CAFile: save("fcm-ca.pem", fcm.CAPEM),
			CredentialsFile: save("fcm.json", fcm.ServiceAccountJSON), ProjectID: fcm.ProjectID}, providers.Android, nil},
		"expo": {expo.Server, config.Slot{Provider: "expo", Endpoint: expo.URL, CAFile: save("expo-ca.pem", expo.CAPEM),
			AccessToken: expo.AccessToken}, providers.Android, expo},
		"web": {web.Server, config.Slot{Provider: "webpush", CAFile: save("web-ca.pem", web.CAPEM),
			VAPIDKeyFile: save("vapid.pem", web.VAPIDKeyPEM), Subject: web.Subject, AllowedHosts: []string{web.Host}}, providers.Web, nil},
	}
	return fakes, err
}

// Slots returns a configuration's slots, all with this pace.
func (f Fakes) Slots(pace config.Pace) map[string]config.Slot {
	slots := map[string]config.Slot{}
	for name, each := range f {
		each.Slot.Pace = pace
		slots[name] = each.Slot
	}
	return slots
}

// Close stops them all.
func (f Fakes) Close() {
	for _, each := range f {
		each.Close()
	}
}
