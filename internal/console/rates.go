package console

import (
	"slices"
	"sync"
	"time"
)

const (
	// rateWindow is the longest that a rate is averaged over.
	rateWindow = 15 * time.Second
	// sampleGap bounds the samples that many open pages can add.
	sampleGap = time.Second
)

// rates turns the deployment's counters into rates. Only pages take samples, so a console that
// nobody looks at costs nothing, and the first page shows no rate. The zero value is ready, and is
// safe for concurrent use.
type rates struct {
	mu      sync.Mutex
	samples map[string][]sample
}

type sample struct {
	at    time.Time
	count uint64
}

// of adds a sample of a counter, and returns its rise per second if that is known.
func (r *rates) of(counter string, now sample) (rate float64, known bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.samples == nil {
		r.samples = map[string][]sample{}
	}
	kept := slices.DeleteFunc(r.samples[counter], func(s sample) bool {
		return now.at.Sub(s.at) > rateWindow || s.count > now.count // a recreated consumer starts again
	})
	if len(kept) == 0 || now.at.Sub(kept[len(kept)-1].at) >= sampleGap {
		kept = append(kept, now)
	}
	r.samples[counter] = kept
	if over := now.at.Sub(kept[0].at); over >= sampleGap {
		return float64(now.count-kept[0].count) / over.Seconds(), true
	}
	return 0, false
}
