package providers

import "time"

// The hint is all that a push ever carries (P7).
const (
	HintKind    = "sync-required"
	HintVersion = "1"
	// HintFields are the hint's JSON members, for a payload that puts them beside the service's own.
	HintFields = `"kind":"` + HintKind + `","version":"` + HintVersion + `"`
	// HintJSON is the hint as a JSON object.
	HintJSON = "{" + HintFields + "}"
	// CollapseKey lets a service replace a hint that it still holds with a newer one.
	CollapseKey = "sync"
)

// maxTTL is FCM's limit, the lowest of the services'.
const maxTTL = 28 * 24 * time.Hour

// WireTTL returns the push's TTL as every service takes it: whole seconds, from one to 28 days.
func (p Push) WireTTL() time.Duration {
	return min(max(p.TTL, time.Second), maxTTL).Truncate(time.Second)
}
