package nats

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synchint/synchint/pipeline"
)

const (
	// Only the server ends a pull, since a parcel on its way to one that we gave up would be
	// stranded for ackWait. So this is also how long an idle stage takes to stop.
	pullWait = 500 * time.Millisecond
	// joinParcels bounds the parcels that a stage takes together, beside its own JoinBytes.
	joinParcels = 64
	// gatherGap is the silence that ends a Gather. The relay may be waiting for what is held.
	gatherGap = 20 * time.Millisecond
)

// subscriber is a message.Subscriber that prefetches nothing, keeps a slow handler's parcel
// claimed, and lets handlers finish on a stop. The stock ones cancel running handlers, which
// would leave sends of unknown outcome at every deploy.
type subscriber struct {
	broker *Broker
	stage  pipeline.Stage
}

// Subscriber returns a subscriber bound to the stage's consumer, which Ensure creates.
func (b *Broker) Subscriber(stage pipeline.Stage) message.Subscriber {
	return subscriber{b, stage}
}

func (s subscriber) Subscribe(ctx context.Context, _ string) (<-chan *message.Message, error) {
	out := make(chan *message.Message)
	var workers sync.WaitGroup
	for range s.stage.Workers {
		workers.Go(func() { s.work(ctx, out) })
	}
	go func() {
		workers.Wait()
		close(out)
	}()
	return out, nil
}

// Close leaves the connection and the consumer alone: both are shared.
func (subscriber) Close() error { return nil }

func (s subscriber) work(ctx context.Context, out chan<- *message.Message) {
	var consumer jetstream.Consumer
	for failures := 0; ctx.Err() == nil; {
		var err error
		if consumer == nil {
			consumer, err = s.broker.js.Consumer(ctx, s.broker.config.Namespace, s.stage.Name())
		}
		if err == nil {
			err = s.pull(ctx, consumer, out)
		}
		if err == nil || errors.Is(err, nats.ErrTimeout) || errors.Is(err, context.DeadlineExceeded) {
			failures = 0
			continue
		}
		failures++
		s.broker.repair.Send() // which also logs what is wrong
		pipeline.Sleep(ctx, pipeline.Backoff(failures, 20*time.Millisecond, time.Second))
	}
}

// delivery is one parcel as the broker handed it over.
type delivery struct {
	jetstream.Msg
	meta *jetstream.MsgMetadata
}

// pull waits for one parcel, adds what else is already waiting, and sees them handled.
func (s subscriber) pull(ctx context.Context, consumer jetstream.Consumer, out chan<- *message.Message) error {
	held, err := collect(consumer.Fetch(1, jetstream.FetchMaxWait(pullWait)))
	if len(held) == 0 {
		return err
	}
	held = s.join(consumer, held)
	caughtUp := held[len(held)-1].meta.NumPending == 0
	for len(held) > 0 {
		count := s.joinable(held)
		s.settle(held[:count], ctx.Err() == nil && s.handle(ctx, held, count, out))
		held = held[count:]
	}
	if caughtUp {
		pipeline.Sleep(ctx, s.stage.Rest)
	}
	return nil
}

// join adds to a first parcel those that are waiting, and those that come during the stage's Gather.
func (s subscriber) join(consumer jetstream.Consumer, held []delivery) []delivery {
	until, size := time.Now(), len(held[0].Data())
	if s.stage.Gather != nil {
		until = until.Add(s.stage.Gather())
	}
	for {
		room := min(joinParcels-len(held), (s.stage.JoinBytes-size)/(size/len(held)+1))
		caughtUp, wait := held[len(held)-1].meta.NumPending == 0, min(time.Until(until), gatherGap)
		if room <= 0 || caughtUp && wait <= 0 {
			return held
		}
		if caughtUp {
			time.Sleep(wait)
		}
		more, _ := collect(consumer.FetchNoWait(room)) // a failure shows at the next pull
		if len(more) == 0 {
			return held
		}
		for _, parcel := range more {
			held, size = append(held, parcel), size+len(parcel.Data())
		}
	}
}

func collect(batch jetstream.MessageBatch, err error) ([]delivery, error) {
	if err != nil {
		return nil, err
	}
	var held []delivery
	for msg := range batch.Messages() {
		if meta, err := msg.Metadata(); err == nil {
			held = append(held, delivery{msg, meta})
		}
	}
	return held, batch.Error()
}

// joinable counts the leading parcels that may go as one. A redelivered one goes alone, so that a
// bad parcel cannot hold back its neighbours twice.
func (s subscriber) joinable(held []delivery) int {
	size := 0
	for i, parcel := range held {
		if size += len(parcel.Data()); size > s.stage.JoinBytes || parcel.meta.NumDelivered > 1 || len(parcel.Data()) == 0 {
			return max(i, 1)
		}
	}
	return len(held)
}

// handle passes the first count parcels to the router, and keeps all that are held claimed meanwhile.
func (s subscriber) handle(ctx context.Context, held []delivery, count int, out chan<- *message.Message) (acked bool) {
	payload := slices.Clip(held[0].Data())
	for _, parcel := range held[1:count] {
		payload = append(payload, parcel.Data()...)
	}
	msg := message.NewMessage(held[0].Headers().Get(jetstream.MsgIDHeader), payload)
	msg.Metadata.Set(pipeline.MetaSequence, strconv.FormatUint(held[0].meta.Sequence.Stream, 10))
	msg.Metadata.Set(pipeline.MetaDeliveries, strconv.FormatUint(held[0].meta.NumDelivered, 10))
	msg.Metadata.Set(pipeline.MetaParcels, strconv.Itoa(count))
	handlerCtx, cancel := pipeline.Detach(ctx)
	defer cancel()
	msg.SetContext(handlerCtx)
	out <- msg

	progress := time.NewTicker(ackWait / 3)
	defer progress.Stop()
	for {
		select {
		case <-msg.Acked():
			return true
		case <-msg.Nacked():
			return false
		case <-progress.C:
			if handlerCtx.Err() != nil {
				return false // the handler ignores its context
			}
			for _, parcel := range held {
				_ = parcel.InProgress() // if lost, the parcel is repeated, which every stage tolerates
			}
		}
	}
}

// settle does not wait for the server: a lost reply only causes a repeat.
func (subscriber) settle(parcels []delivery, acked bool) {
	for _, parcel := range parcels {
		if acked {
			_ = parcel.Ack()
		} else {
			_ = parcel.NakWithDelay(pipeline.Backoff(int(parcel.meta.NumDelivered), 100*time.Millisecond, 5*time.Second))
		}
	}
}
