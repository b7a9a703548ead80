package webpush

import (
	"net"
	"net/netip"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/providers"
	"github.com/synchint/synchint/providers/fake"
)

func TestAllowList(t *testing.T) {
	list, err := newAllowList(append(DefaultHosts(), "Push.Example.com:8443", "10.0.0.7", "::1"))
	require.NoError(t, err)
	for want, hosts := range map[bool][]string{
		true: {"fcm.googleapis.com", "FCM.googleapis.com:443", "web.push.apple.com", "a.b.notify.windows.com", "push.example.com:8443", "10.0.0.7:1", "[::1]:9"},
		false: {"fcm.googleapis.com:81", "x.fcm.googleapis.com", "fcm.googleapis.com.example.com", "push.apple.com", ".push.apple.com",
			"notpush.apple.com", "push.example.com", "10.0.0.8", "127.0.0.1", "localhost"},
	} {
		for _, host := range hosts {
			assert.Equal(t, want, list.admits(&url.URL{Host: host}), host)
		}
	}
}

func TestCheckAddress(t *testing.T) {
	list, err := newAllowList([]string{"10.0.0.7"})
	require.NoError(t, err)
	for _, address := range []string{"17.188.0.1", "::ffff:17.188.0.1", "2607:f8b0::1", "64:ff9b::17.188.0.1", "10.0.0.7"} {
		assert.NoError(t, list.checkAddress(netip.MustParseAddr(address)), address)
	}
	for _, address := range []string{"0.0.0.0", "0.1.2.3", "10.0.0.8", "100.64.0.1", "127.0.0.1", "169.254.1.1", "172.16.0.1", "192.168.0.1",
		"198.18.0.1", "224.0.0.1", "255.255.255.255", "::", "::1", "::ffff:127.0.0.1", "::10.0.0.8", "64:ff9b::10.0.0.8", "2001::1",
		"2002:a00:1::", "fc00::1", "fe80::1%eth0", "ff02::1"} {
		assert.ErrorIs(t, list.checkAddress(netip.MustParseAddr(address)), errNotPublic, address)
	}
}

func TestNothingIsDialledOutsideTheList(t *testing.T) {
	server, config := startFake(t, fake.Options{})
	name := strings.Replace(server.URL, "https://127.0.0.1", "localhost", 1)
	config.AllowedHosts = []string{name}
	p, token := open(t, config), server.NewToken()

	assert.ErrorContains(t, p.CheckToken(token), "allowed host")
	assert.Equal(t, providers.Outcome{Class: providers.RefusedFinal, Reason: providers.ReasonHostNotAllowed}, send(t, p, token))

	token = strings.Replace(token, "127.0.0.1", "localhost", 1)
	require.NoError(t, p.CheckToken(token))
	assert.Equal(t, providers.Outcome{Class: providers.RefusedFinal, Reason: providers.ReasonNotPublic}, send(t, p, token))
	assert.Zero(t, server.Connections())
}

func TestAMadeUpHostIsNotTheSlotsFault(t *testing.T) {
	outcome, _ := classify(providers.Reply{Err: &net.OpError{Op: "dial", Err: &net.DNSError{IsNotFound: true}}})
	assert.Equal(t, providers.Outcome{Class: providers.Refused, Reason: providers.ReasonUnknownHost}, outcome)
	outcome, _ = classify(providers.Reply{Err: &net.OpError{Op: "dial", Err: &net.DNSError{IsTimeout: true}}})
	assert.Equal(t, providers.Unsent(providers.ReasonUnknownHost), outcome)
}
