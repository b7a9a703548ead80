package webpush

import (
	"sync"
	"time"
)

const (
	// maxOrigins is far above the few hundred hosts that the browsers' services use between them.
	maxOrigins = 4096
	// A throttle lasts as long as the host asks, within these bounds.
	minThrottle = time.Second
	maxThrottle = time.Hour
)

// origins remembers a JWT and a throttle for each push service.
type origins struct {
	mu     sync.Mutex
	byName map[string]*origin
}

func (o *origins) get(name string) *origin {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.byName[name] == nil {
		if o.byName == nil || len(o.byName) >= maxOrigins {
			o.byName = map[string]*origin{} // all of it can be learnt again
		}
		o.byName[name] = &origin{name: name}
	}
	return o.byName[name]
}

type origin struct {
	name string

	mu             sync.Mutex
	header         string
	renewAt        time.Time
	throttledUntil time.Time
}

func (o *origin) authorization(v *vapid, now time.Time) (string, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !now.Before(o.renewAt) {
		header, err := v.sign(o.name, now)
		if err != nil {
			return "", err
		}
		o.header, o.renewAt = header, now.Round(0).Add(jwtLifetime/2) // on the wall clock, as the JWT is
	}
	return o.header, nil
}

func (o *origin) throttle(now time.Time, asked time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if until := now.Add(min(max(asked, minThrottle), maxThrottle)); until.After(o.throttledUntil) {
		o.throttledUntil = until
	}
}

func (o *origin) throttledFor(now time.Time) time.Duration {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.throttledUntil.Sub(now)
}
