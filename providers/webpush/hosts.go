package webpush

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// DefaultHosts returns the push services of Chrome, Firefox, Safari and Edge.
func DefaultHosts() []string {
	return []string{"fcm.googleapis.com", "updates.push.services.mozilla.com", "*.push.apple.com", "*.notify.windows.com"}
}

var errNotPublic = errors.New("webpush: the endpoint's address is not public")

// allowList decides where a client's endpoint may make us connect.
type allowList struct {
	// names are "host:port", or ".domain:port" for any host below a domain.
	names     []string
	addresses []netip.Addr
}

var hostPattern = regexp.MustCompile(`^(\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*(:\d{1,5})?$`)

func newAllowList(hosts []string) (allowList, error) {
	if len(hosts) == 0 {
		hosts = DefaultHosts()
	}
	var list allowList
	for i, host := range hosts {
		host = strings.ToLower(host)
		name, port, _ := strings.Cut(host, ":")
		_, notAddress := netip.ParseAddr(name)
		if address, err := netip.ParseAddr(strings.Trim(host, "[]")); err == nil {
			list.addresses = append(list.addresses, address.Unmap())
		} else if hostPattern.MatchString(host) && notAddress != nil {
			list.names = append(list.names, strings.TrimPrefix(name, "*")+":"+cmp.Or(port, "443"))
		} else {
			return allowList{}, fmt.Errorf("allowed hosts: entry %d must be like push.example.com, *.example.com, push.example.com:8443, or an IP address with no port", i+1)
		}
	}
	return list, nil
}

func (l allowList) admits(endpoint *url.URL) bool {
	if address, err := netip.ParseAddr(endpoint.Hostname()); err == nil {
		return slices.Contains(l.addresses, address.Unmap())
	}
	host := strings.ToLower(endpoint.Hostname()) + ":" + cmp.Or(endpoint.Port(), "443")
	return slices.ContainsFunc(l.names, func(name string) bool {
		return host[0] != '.' && (host == name || name[0] == '.' && strings.HasSuffix(host, name))
	})
}

// checkAddress runs on the address about to be dialled, so DNS cannot change its answer afterwards.
func (l allowList) checkAddress(address netip.Addr) error {
	if address = address.Unmap(); isPublic(address) || slices.Contains(l.addresses, address) {
		return nil
	}
	return errNotPublic
}

var (
	globalIPv6 = netip.MustParsePrefix("2000::/3")
	nat64      = netip.MustParsePrefix("64:ff9b::/96")
	// reserved holds the special-purpose ranges that netip has no method for.
	reserved = []netip.Prefix{
		netip.MustParsePrefix("0.0.0.0/8"),
		netip.MustParsePrefix("100.64.0.0/10"), // carrier-grade NAT
		netip.MustParsePrefix("192.0.0.0/24"),
		netip.MustParsePrefix("192.0.2.0/24"),
		netip.MustParsePrefix("192.88.99.0/24"),
		netip.MustParsePrefix("198.18.0.0/15"),
		netip.MustParsePrefix("198.51.100.0/24"),
		netip.MustParsePrefix("203.0.113.0/24"),
		netip.MustParsePrefix("240.0.0.0/4"),
		netip.MustParsePrefix("2001::/23"), // includes Teredo
		netip.MustParsePrefix("2001:db8::/32"),
		netip.MustParsePrefix("2002::/16"), // 6to4
		netip.MustParsePrefix("3fff::/20"),
	}
)

func isPublic(address netip.Addr) bool {
	if nat64.Contains(address) { // how an IPv6-only network reaches an IPv4 host
		address = netip.AddrFrom4([4]byte(address.AsSlice()[12:]))
	}
	return address.IsGlobalUnicast() && !address.IsPrivate() && (address.Is4() || globalIPv6.Contains(address)) &&
		!slices.ContainsFunc(reserved, func(prefix netip.Prefix) bool { return prefix.Contains(address) })
}
