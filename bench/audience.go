package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/bench/load"
	"github.com/synchint/synchint/bench/results"
	"github.com/synchint/synchint/invalidation/revsync"
)

// audience is a set of started handles, spread over clients that each have a WebSocket to the edge.
// A timed commit has a handle to itself, so that no refresh is shared with another.
type audience struct {
	b       *bench
	tenant  string
	clients []*revsync.NATS
	// appliedAt is by handle, in Unix nanoseconds, and zero until a change has been applied.
	appliedAt []atomic.Int64
}

// connect starts handles on clients of their own recipients, who have no push device.
func (b *bench) connect(s *server, tenant string, clients, handles int) *audience {
	a := b.newAudience(s, tenant, clients)
	a.start(handles)
	return a
}

func (b *bench) newAudience(s *server, tenant string, clients int) *audience {
	a := &audience{b: b, tenant: tenant, clients: make([]*revsync.NATS, clients)}
	for i := range clients {
		a.clients[i] = must(revsync.NewNATS(revsync.NATSOptions{Grant: func(ctx context.Context) (grant revsync.Grant, err error) {
			reply, err := s.call(ctx, http.MethodPost, recipientPath(tenant, a.recipient(i))+"/edge-token", nil)
			if err != nil {
				return grant, err
			}
			return grant, json.Unmarshal(reply, &grant)
		}}))
		b.onExit(a.clients[i].Close)
	}
	return a
}

// start gives the audience so many new handles. Their snapshots come from memory.
func (a *audience) start(count int) {
	appliedAt, handles := make([]atomic.Int64, count), make([]*revsync.Handle[None], count)
	for i := range handles {
		handles[i] = must(revsync.New(revsync.Options[None]{
			Topic:      a.topic(i),
			Subscriber: a.clients[i%len(a.clients)],
			Provider: func(_ context.Context, request revsync.Request) (revsync.Snapshot[None], error) {
				return revsync.Snapshot[None]{Revision: revsync.FormatRevision(max(request.MinRevision, 1))}, nil
			},
			Applier: func(_ context.Context, revision uint64, _ None) error {
				if revision > 1 {
					appliedAt[i].Store(time.Now().UnixNano())
				}
				return nil
			},
		}))
		a.b.onExit(handles[i].Stop)
	}
	a.appliedAt = appliedAt
	check(load.Closed(a.b.ctx, 8, count, func(ctx context.Context, i int) error { return handles[i].Start(ctx) }))
}

func (a *audience) recipient(handle int) string {
	return "watcher-" + strconv.Itoa(handle%len(a.clients))
}

func (a *audience) topic(handle int) string { return topic(handle / len(a.clients)) }

// change returns an intent that reaches one handle.
func (a *audience) change(handle int) synchint.Intent {
	return a.b.change(a.tenant, a.topic(handle), a.recipient(handle))
}

// await returns when each of the first handles applied a change, and readies them for another.
func (a *audience) await(handles int) []time.Time {
	times := make([]time.Time, 0, handles)
	check(load.Drain(a.b.ctx, fmt.Sprint(handles, " invalidations"), 10*time.Millisecond, func() (int, error) {
		for len(times) < handles && a.appliedAt[len(times)].Load() != 0 {
			times = append(times, time.Unix(0, a.appliedAt[len(times)].Swap(0)))
		}
		return handles - len(times), nil
	}))
	return times
}

// watch commits changes at a fixed rate and records the latency of count of them, after the
// warm-up. It returns the p99 and the rate achieved.
func (a *audience) watch(subject string, db *database, perSecond float64, count int) (p99, achieved float64) {
	writes := db.steady(perSecond, warmUp(perSecond)+count, a.change)
	a.b.Add(subject, commitRate, writes.achieved)
	p99 = a.b.addLatencies(subject, latencies(writes.sent, a.await(len(writes.sent)))[warmUp(perSecond):])
	a.b.Add(subject, "the COMMIT's own p99 ms", results.Percentile(latencies(writes.sent, writes.answered)[warmUp(perSecond):], 99))
	return p99, writes.achieved
}
