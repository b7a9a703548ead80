package nats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/synchint/synchint/pipeline"
)

const (
	// ackWait is how long a killed replica's parcels wait before another replica gets them.
	ackWait = 6 * time.Second
	// lookBack is how much a recreated built-in consumer replays. Anything older is re-driven.
	lookBack      = 30 * time.Second
	watchInterval = 2 * time.Second
	identityKey   = "synchint.identity"
)

// State is the stream and its consumers, as they stood no earlier than SeenAt.
type State struct {
	SeenAt time.Time
	// Stream identifies this life of the stream.
	Stream        string
	FirstSequence uint64
	LastSequence  uint64
	// Consumers are by stage name.
	Consumers map[string]Lag
}

// Lag is how far one stage has got.
type Lag struct {
	Subject string
	// Waiting counts the parcels that the stage has not acknowledged.
	Waiting uint64
	// Taken counts the parcels given to the stage, repeats included, since its consumer was created.
	Taken uint64
	// Floor is the sequence up to which the stage will be given nothing more.
	Floor uint64
}

// State returns what Ensure last saw, or ErrUnavailable.
func (b *Broker) State() (*State, error) {
	if state := b.state.Load(); state != nil && b.conn.IsConnected() {
		return state, nil
	}
	return nil, ErrUnavailable
}

// Watch runs Ensure every few seconds, and at once after a failure, until ctx ends.
func (b *Broker) Watch(ctx context.Context) {
	pipeline.Loop{Name: "broker", Wake: b.repair, Rest: 250 * time.Millisecond, Logger: b.config.Logger,
		Pass: func(context.Context) (time.Duration, error) {
			// Its own context, because a stop need not wait for a repair.
			if _, err := b.Ensure(ctx); err != nil && ctx.Err() == nil {
				return 0, err
			}
			return watchInterval, nil
		}}.Run(ctx)
}

// Ensure creates or repairs the stream and the consumers, and returns their State.
func (b *Broker) Ensure(ctx context.Context) (*State, error) {
	state, err := b.ensure(ctx)
	b.state.Store(state)
	return state, err
}

func (b *Broker) ensure(ctx context.Context) (*State, error) {
	if !b.conn.IsConnected() {
		return nil, errors.Join(ErrUnavailable, b.conn.LastError())
	}
	state := &State{SeenAt: time.Now(), Consumers: map[string]Lag{}}
	stream, err := b.ensureStream(ctx)
	if err != nil {
		return nil, fmt.Errorf("stream %s: %w", b.config.Namespace, err)
	}
	info := stream.CachedInfo()
	state.Stream, state.FirstSequence, state.LastSequence = info.Config.Metadata[identityKey], info.State.FirstSeq, info.State.LastSeq

	stages := slices.Concat(b.builtIn, b.custom)
	consumers, err := b.ensureConsumers(ctx, stream, stages)
	if err != nil {
		return nil, err
	}
	for i, stage := range stages {
		consumer := consumers[i]
		lag := Lag{Subject: stage.Subject(), Floor: consumer.AckFloor.Stream, Taken: consumer.Delivered.Consumer,
			Waiting: consumer.NumPending + uint64(consumer.NumAckPending)}
		if lag.Waiting == 0 {
			lag.Floor = max(lag.Floor, state.LastSequence)
		}
		state.Consumers[stage.Name()] = lag
	}
	return state, nil
}

func (b *Broker) ensureStream(ctx context.Context) (jetstream.Stream, error) {
	want := jetstream.StreamConfig{
		Name:     b.config.Namespace,
		Subjects: []string{b.feedSubject(">")},
		// Limits and DiscardOld, so that any stage can join and a stuck one blocks no other.
		Retention:  jetstream.LimitsPolicy,
		Discard:    jetstream.DiscardOld,
		Storage:    jetstream.FileStorage,
		MaxBytes:   b.config.MaxBytes,
		MaxAge:     b.config.MaxAge,
		Duplicates: min(30*time.Second, b.config.MaxAge),
		Replicas:   b.config.Replicas,
		Metadata:   map[string]string{identityKey: uuid.NewString()},
	}
	stream, err := b.js.Stream(ctx, want.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) && !b.config.Follower {
		if want.Replicas == 0 && b.conn.ConnectedClusterName() != "" && len(b.conn.Servers()) >= 3 {
			want.Replicas = 3
		}
		if stream, err = b.js.CreateStream(ctx, want); errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
			return b.js.Stream(ctx, want.Name) // another replica was first
		}
		return stream, err
	}
	if err != nil {
		return nil, err
	}
	have := stream.CachedInfo().Config
	if have.Metadata[identityKey] == "" {
		return nil, errors.New("it exists and synchint did not create it; choose another namespace")
	}
	if b.config.OwnsLimits && !b.limitsApplied.Load() {
		want.Metadata, want.Replicas = have.Metadata, cmp.Or(want.Replicas, have.Replicas)
		if stream, err = b.js.UpdateStream(ctx, want); err != nil {
			return nil, err
		}
		b.limitsApplied.Store(true)
	}
	return stream, nil
}

// ensureConsumers works on several at once, since on a cluster each new one waits for an election.
func (b *Broker) ensureConsumers(ctx context.Context, stream jetstream.Stream, stages []pipeline.Stage) ([]*jetstream.ConsumerInfo, error) {
	consumers := make([]*jetstream.ConsumerInfo, len(stages))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for i, stage := range stages {
		group.Go(func() (err error) {
			if consumers[i], err = b.ensureConsumer(ctx, stream, stage, i < len(b.builtIn)); err != nil {
				return fmt.Errorf("consumer %s: %w", stage.Name(), err)
			}
			return nil
		})
	}
	return consumers, group.Wait()
}

func (b *Broker) ensureConsumer(ctx context.Context, stream jetstream.Stream, stage pipeline.Stage, builtIn bool) (*jetstream.ConsumerInfo, error) {
	want := jetstream.ConsumerConfig{
		Durable:       stage.Name(),
		FilterSubject: b.feedSubject(stage.Subject()),
		AckPolicy:     jetstream.AckExplicitPolicy,
		AckWait:       ackWait,
		MaxDeliver:    -1,
		MaxAckPending: 20_000,
		MaxWaiting:    4096,
	}
	if builtIn {
		want.DeliverPolicy, want.OptStartTime = jetstream.DeliverByStartTimePolicy, new(time.Now().Add(-lookBack))
	}
	consumer, err := stream.Consumer(ctx, want.Durable)
	if err == nil {
		info := consumer.CachedInfo()
		ahead, err := b.aheadOfStream(ctx, stream, info)
		if err != nil || !ahead && info.Config.FilterSubject == want.FilterSubject {
			return info, err
		}
		b.config.Logger.Warn("recreating a consumer that is ahead of the stream or on another feed", "stage", want.Durable)
		if err := stream.DeleteConsumer(ctx, want.Durable); err != nil {
			return nil, err
		}
	} else if !errors.Is(err, jetstream.ErrConsumerNotFound) {
		return nil, err
	}
	if consumer, err = stream.CreateConsumer(ctx, want); errors.Is(err, jetstream.ErrConsumerExists) {
		consumer, err = stream.Consumer(ctx, want.Durable) // another replica was first
	}
	if err != nil {
		return nil, err
	}
	return consumer.CachedInfo(), nil
}

// aheadOfStream detects what a power loss can leave: a consumer that delivers nothing, silently.
func (b *Broker) aheadOfStream(ctx context.Context, stream jetstream.Stream, consumer *jetstream.ConsumerInfo) (bool, error) {
	if consumer.Delivered.Stream <= stream.CachedInfo().State.LastSeq {
		return false, nil
	}
	stream, err := b.js.Stream(ctx, b.config.Namespace) // read again, since the stream may simply have grown
	return err == nil && consumer.Delivered.Stream > stream.CachedInfo().State.LastSeq, err
}
