//go:build linux

package main

import (
	"context"
	"encoding/json"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/synchint/synchint/authority"
)

// outage is how the authority is failing.
type outage int32

const (
	authorityUp outage = iota
	authorityErrs
	authorityStalls
	authorityShrugs
	outages
)

// productAuthority is the product's HTTP authority. Since it sees every live check, it is the
// checker's witness of when each was made.
type productAuthority struct {
	token    string
	outage   atomic.Int32
	workload *atomic.Pointer[workload]
}

func (a *productAuthority) ServeHTTP(response http.ResponseWriter, request *http.Request) {
	var asked struct{ Questions []authority.Question }
	if json.NewDecoder(request.Body).Decode(&asked) != nil || request.Header.Get("Authorization") != "Bearer "+a.token {
		response.WriteHeader(http.StatusBadRequest)
		return
	}
	allowed := make([]*bool, len(asked.Questions))
	switch outage(a.outage.Load()) {
	case authorityErrs:
		response.WriteHeader(http.StatusServiceUnavailable)
		return
	case authorityStalls:
		await(patience, request.Context().Done())
		return
	case authorityUp:
		a.workload.Load().answer(asked.Questions, allowed)
	}
	_ = json.NewEncoder(response).Encode(map[string][]*bool{"allowed": allowed}) // the asker may have been killed
}

// answer gives each device one answer for all its topics, and records it once.
func (w *workload) answer(questions []authority.Question, allowed []*bool) {
	var (
		asked    []*device
		removals []<-chan struct{}
	)
	w.update(func() {
		for _, q := range questions {
			d := w.devices[deviceName{q.Tenant, q.Recipient, q.Device}]
			if asked = append(asked, d); w.fates[d] == isRemovedBetweenChecks {
				w.fates[d] = stays
				removals = append(removals, w.background(func(ctx context.Context) error { return w.remove(ctx, d) }))
			}
		}
	})
	await(250*time.Millisecond, removals...)
	w.update(func() {
		answers := map[*device]bool{nil: false}
		for i, d := range asked {
			if _, answered := answers[d]; !answered {
				if answers[d] = !d.revoked; !d.revoked {
					d.allowed = append(d.allowed, time.Now())
				}
				d.revoked = d.revoked || w.fates[d] == isRevokedBetweenChecks
			}
			allowed[i] = new(answers[d])
		}
	})
}

// await waits for all the channels to close, up to a limit.
func await(limit time.Duration, channels ...<-chan struct{}) {
	timeout := time.After(limit)
	for _, channel := range channels {
		select {
		case <-channel:
		case <-timeout:
			return
		}
	}
}
