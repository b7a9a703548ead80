package promises

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/devices"
	"github.com/synchint/synchint/providers"
	"github.com/synchint/synchint/providers/apns"
	"github.com/synchint/synchint/providers/expo"
	"github.com/synchint/synchint/providers/fake"
	"github.com/synchint/synchint/providers/fcm"
)

// pushServices holds a fake for each slot in use: APNs for "ios", FCM for "android", and "expo".
type pushServices struct {
	test    *testing.T
	servers map[string]*fake.Server
	apns    *fake.APNs
	expo    *fake.Expo
	// enrolled holds each device's latest enrollment.
	enrolled map[devices.Name]devices.Enrollment
}

func newPushServices(t *testing.T) *pushServices {
	return &pushServices{test: t, servers: map[string]*fake.Server{}, enrolled: map[devices.Name]devices.Enrollment{}}
}

// provider starts the slot's fake, and returns the real provider pointed at it.
func (p *pushServices) provider(slot string) (provider providers.Provider) {
	var err error
	switch slot {
	case "ios":
		p.apns, err = fake.NewAPNs(fake.Options{})
		require.NoError(p.test, err)
		p.servers[slot], provider = p.apns.Server, p.apnsIn(apns.Production)
	case "android":
		google, startErr := fake.NewFCM(fake.Options{})
		require.NoError(p.test, startErr)
		p.servers[slot] = google.Server
		provider, err = fcm.New(fcm.Config{Credentials: google.ServiceAccountJSON, ProjectID: google.ProjectID, Endpoint: google.URL, RootCAs: google.RootCAs})
	case "expo":
		p.expo, err = fake.NewExpo(fake.Options{})
		require.NoError(p.test, err)
		p.servers[slot] = p.expo.Server
		provider, err = expo.New(expo.Config{AccessToken: p.expo.AccessToken, Endpoint: p.expo.URL, RootCAs: p.expo.RootCAs})
	}
	server := p.servers[slot]
	p.test.Cleanup(func() {
		server.Close()
		assert.Empty(p.test, server.Violations(), "every push of every test is exactly the hint (P7)")
	})
	require.NoError(p.test, err)
	return provider
}

func (p *pushServices) apnsIn(environment apns.Environment) providers.Provider {
	provider, err := apns.New(apns.Config{Topic: p.apns.Topic, Environment: environment, Key: p.apns.KeyPEM,
		KeyID: p.apns.KeyID, TeamID: p.apns.TeamID, Endpoint: p.apns.URL, RootCAs: p.apns.RootCAs})
	require.NoError(p.test, err)
	return provider
}

// enrollment gives the device a new token.
func (p *pushServices) enrollment(slot string, name devices.Name) devices.Enrollment {
	p.enrolled[name] = devices.Enrollment{Name: name, Slot: slot, Platform: providers.IOS, Token: providers.NewToken(p.servers[slot].NewToken())}
	return p.enrolled[name]
}

func (p *pushServices) tokenOf(recipient string) string {
	return p.enrolled[phoneOf(recipient)].Token.Reveal()
}

func (p *pushServices) serverOf(recipient string) *fake.Server {
	return p.servers[p.enrolled[phoneOf(recipient)].Slot]
}

// script sets the answers to the next pushes to a recipient's phone.
func (p *pushServices) script(recipient string, replies ...fake.Reply) {
	p.serverOf(recipient).Script(p.tokenOf(recipient), replies...)
}

// sentTo counts the network submissions to the latest token of each recipient's phone.
func (p *pushServices) sentTo(recipients ...string) (counts []int) {
	for _, recipient := range recipients {
		counts = append(counts, p.serverOf(recipient).Count(p.tokenOf(recipient)))
	}
	return counts
}

// submissions counts all network submissions.
func (p *pushServices) submissions() (total int) {
	for _, server := range p.servers {
		total += server.Total()
	}
	return total
}

// answerAll has APNs give every push this answer until end is called.
func (p *pushServices) answerAll(reply fake.Reply) (end func()) {
	p.apns.SetDefault(func(fake.Submission) fake.Reply { return reply })
	return func() { p.apns.SetDefault(nil) }
}

func throttledFor(wait time.Duration) fake.Reply {
	return fake.Throttled.WithRetryAfter(strconv.Itoa(int(wait.Seconds())))
}
