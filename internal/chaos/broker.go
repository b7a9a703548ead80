//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synchint/synchint/invalidation"
	synchintnats "github.com/synchint/synchint/nats"
)

const (
	namespace = invalidation.DefaultNamespace
	natsNodes = 3
)

// broker is a JetStream cluster of separate processes, and a tap on all that passes through it.
type broker struct {
	nodes  []*process
	stores []string
	url    string
	// routes[from][to] carries the route that one node dials to another.
	routes [natsNodes][natsNodes]*proxy
	conn   *nats.Conn
	js     jetstream.JetStream

	// copied is how far the tap has read the stream that was created at createdAt.
	copied    uint64
	createdAt time.Time
	mu        sync.Mutex
	tapped    []message
}

func (l *lane) startBroker(ctx context.Context) error {
	b, routePassword := &l.broker, l.secret()
	var urls, routeAddresses []string
	for range natsNodes {
		routeAddresses = append(routeAddresses, l.ports.next())
	}
	// Nodes advertise a dead end, or they would find each other around the proxies.
	deadEnd := l.ports.ip + ":1"
	for i := range natsNodes {
		name, listen := fmt.Sprintf("nats-%d", i+1), l.ports.next()
		var routes []string
		for to, address := range routeAddresses {
			if to == i {
				continue
			}
			route, err := newProxy(ctx, l.ports.ip, address)
			if err != nil {
				return err
			}
			b.routes[i][to] = route
			routes = append(routes, strconv.Quote("nats://route:"+routePassword+"@"+route.address()))
		}
		urls, b.stores = append(urls, "nats://"+listen), append(b.stores, filepath.Join(l.dir, name))
		// One thread each, or nine nodes spend a small machine on waking each other.
		env := []string{"GOMAXPROCS=1", "NATS_ROUTES=[" + strings.Join(routes, ", ") + "]"}
		for key, value := range map[string]string{"NATS_NAME": name, "NATS_LISTEN": listen, "NATS_MONITOR": l.ports.next(),
			"NATS_STORE": b.stores[i], "NATS_PASSWORD": l.natsPassword, "NATS_ROUTE_PASSWORD": routePassword,
			"NATS_ROUTE_LISTEN": routeAddresses[i], "NATS_ROUTE_ADVERTISE": deadEnd} {
			env = append(env, key+"="+strconv.Quote(value))
		}
		b.nodes = append(b.nodes, l.newProcess(name, env, l.build.nats, "--config", l.build.deployed("nats.conf")))
	}
	b.url = strings.Join(urls, ",")
	err := errors.Join(l.ports.release(), startAll(b.nodes))
	if err != nil {
		return err
	}
	quiet := nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}) // lost connections are the point
	if b.conn, err = nats.Connect(b.url, append(synchintnats.Options(), quiet, nats.UserInfo("synchint", l.natsPassword))...); err != nil {
		return err
	}
	if b.js, err = jetstream.New(b.conn); err != nil {
		return err
	}
	// Not the stream's subjects: a subscriber there would hide "no responders" from publishers.
	_, err = b.conn.Subscribe(namespace+".inv.>", func(msg *nats.Msg) { b.tap(message{msg.Subject, msg.Header, msg.Data}) })
	return err
}

func startAll(processes []*process) (err error) {
	for _, p := range processes {
		err = errors.Join(err, p.start())
	}
	return err
}

func (b *broker) tap(msg message) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.tapped = append(b.tapped, msg)
}

// messages returns what the tap has seen of this seed.
func (b *broker) messages() []message {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.tapped)
}

func (b *broker) clearTap() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.tapped = nil
}

// withStream retries use until it succeeds.
func (b *broker) withStream(ctx context.Context, use func(context.Context, jetstream.Stream) error) error {
	return eventually(ctx, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, 3*time.Second) // a request made during an election is never answered
		defer cancel()
		stream, err := b.js.Stream(ctx, namespace)
		if err != nil {
			return err
		}
		return use(ctx, stream)
	})
}

// copyStream taps what the stream has stored since the last call.
func (b *broker) copyStream(ctx context.Context) error {
	return b.withStream(ctx, func(ctx context.Context, stream jetstream.Stream) error {
		info := stream.CachedInfo()
		if !info.Created.Equal(b.createdAt) {
			b.createdAt, b.copied = info.Created, 0
		}
		reader, err := stream.CreateConsumer(ctx, jetstream.ConsumerConfig{AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true,
			DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: b.copied + 1})
		for err == nil && b.copied < info.State.LastSeq {
			var batch jetstream.MessageBatch
			if batch, err = reader.Fetch(int(min(info.State.LastSeq-b.copied, 1000)), jetstream.FetchContext(ctx)); err != nil {
				break
			}
			for msg := range batch.Messages() {
				if meta, err := msg.Metadata(); err == nil && meta.Sequence.Stream == b.copied+1 {
					b.copied++
					b.tap(message{msg.Subject(), msg.Headers(), msg.Data()})
				}
			}
			err = errors.Join(batch.Error(), ctx.Err())
		}
		return err
	})
}

// leader returns the index of the node that leads the stream.
func (b *broker) leader(ctx context.Context) (index int, err error) {
	err = b.withStream(ctx, func(_ context.Context, stream jetstream.Stream) error {
		index = slices.IndexFunc(b.nodes, func(node *process) bool { return node.name == stream.CachedInfo().Cluster.Leader })
		if index < 0 {
			return errors.New("the stream has no leader")
		}
		return nil
	})
	return index, err
}

// awaitWhole waits until every node holds the stream, so that the next fault meets a healthy cluster.
func (b *broker) awaitWhole(ctx context.Context) error {
	return b.withStream(ctx, func(_ context.Context, stream jetstream.Stream) error {
		followers := stream.CachedInfo().Cluster.Replicas
		if len(followers) != natsNodes-1 || slices.ContainsFunc(followers, func(peer *jetstream.PeerInfo) bool { return !peer.Current }) {
			return errors.New("a node of the stream is not current")
		}
		return nil
	})
}
