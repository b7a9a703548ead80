// Package nats keeps a deployment's stream and consumers in being, and moves parcels through them.
//
// The stream is not trusted: it may be wiped, lose acknowledged writes or repeat messages, and a
// consumer may vanish or run ahead of it. A Broker repairs the stream and its consumers; the
// sweeper compares their State with Postgres and re-drives what was lost.
package nats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	wmnats "github.com/ThreeDotsLabs/watermill-nats/v2/pkg/nats"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synchint/synchint/invalidation"
	"github.com/synchint/synchint/pipeline"
)

// requestTimeout bounds each request to JetStream, so that a lost leader is noticed soon.
const requestTimeout = 2 * time.Second

// Config describes one deployment's use of a NATS account.
type Config struct {
	// Namespace starts every subject and names the stream. Default "synchint".
	Namespace string
	// Replicas is how many servers store the stream. Default 3 on a cluster that has them, else 1.
	Replicas int
	// MaxBytes bounds the stream, which drops its oldest parcels first. Default 1 GiB.
	MaxBytes int64
	// MaxAge bounds how long the stream keeps a parcel. Default 24 hours.
	MaxAge time.Duration
	// OwnsLimits makes this process apply the limits above to a stream that already exists.
	OwnsLimits bool
	// Follower waits for the stream instead of creating it, as a process that does not know the limits must.
	Follower bool
	Logger   *slog.Logger
}

// Broker is one deployment's view of NATS. It is safe for concurrent use.
type Broker struct {
	config          Config
	conn            *nats.Conn
	js              jetstream.JetStream
	repair          pipeline.Signal
	builtIn, custom []pipeline.Stage
	// state is the last State that Ensure saw, and nil while the broker is not usable.
	state         atomic.Pointer[State]
	limitsApplied atomic.Bool
}

// Options are the connection options that let a pipeline outlive any outage of NATS.
func Options() []nats.Option {
	return []nats.Option{
		nats.Name("synchint"),
		nats.RetryOnFailedConnect(true),
		nats.MaxReconnects(-1),
		nats.ReconnectWait(250 * time.Millisecond),
		nats.IgnoreAuthErrorAbort(),
		nats.PingInterval(2 * time.Second),
		nats.MaxPingsOutstanding(3),
	}
}

// New does no I/O. The Broker never closes conn.
func New(conn *nats.Conn, config Config) (*Broker, error) {
	config.Namespace = cmp.Or(config.Namespace, invalidation.DefaultNamespace)
	config.MaxBytes = cmp.Or(config.MaxBytes, 1<<30)
	config.MaxAge = cmp.Or(config.MaxAge, 24*time.Hour)
	config.Logger = cmp.Or(config.Logger, slog.Default())
	switch {
	case conn == nil:
		return nil, errors.New("a NATS connection is required")
	case config.Replicas < 0 || config.Replicas > 5:
		return nil, fmt.Errorf("nats replicas must be 1 to 5, got %d", config.Replicas)
	case config.MaxBytes < 1<<20:
		return nil, fmt.Errorf("nats max_bytes must be at least 1048576, got %d", config.MaxBytes)
	}
	if err := pipeline.CheckName("namespace", config.Namespace); err != nil {
		return nil, err
	}
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(requestTimeout))
	if err != nil {
		return nil, err
	}
	return &Broker{config: config, conn: conn, js: js, repair: pipeline.NewSignal()}, nil
}

// Declare names the stages whose consumers Ensure keeps. Call it once, before Ensure or Watch.
//
// A built-in stage gets its consumer whether or not this process runs it, so that none misses a
// parcel by starting late; a missing one is recreated near the end of the stream. A custom stage's
// starts at the beginning.
func (b *Broker) Declare(builtIn, custom []pipeline.Stage) { b.builtIn, b.custom = builtIn, custom }

// Namespace starts every subject of the deployment, and is the name of its stream.
func (b *Broker) Namespace() string { return b.config.Namespace }

func (b *Broker) feedSubject(subject string) string { return b.config.Namespace + ".work." + subject }

// ErrUnavailable means that NATS cannot be reached, or that the stream is not in place yet.
var ErrUnavailable = errors.New("NATS JetStream is not available")

// Publish implements pipeline.Publisher. It uses Watermill's marshaler but not its publisher,
// which takes no deadline and discards the sequence that tells a lost parcel from a queued one.
func (b *Broker) Publish(ctx context.Context, subject, id string, payload []byte) (pipeline.Position, error) {
	state, err := b.State()
	if err != nil {
		return pipeline.Position{}, err
	}
	msg, err := new(wmnats.NATSMarshaler).Marshal(b.feedSubject(subject), message.NewMessage(id, payload))
	if err != nil {
		return pipeline.Position{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	ack, err := b.js.PublishMsg(ctx, msg, jetstream.WithMsgID(id))
	if err != nil {
		b.repair.Send()
		return pipeline.Position{}, fmt.Errorf("publish to %s: %w", subject, err)
	}
	return pipeline.Position{Stream: state.Stream, Sequence: ack.Sequence}, nil
}
