//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/synchint/synchint/pipeline"
)

func killLeader(ctx context.Context, i *injection) error {
	leader, err := i.broker.leader(ctx)
	if err != nil {
		return err
	}
	i.mark()
	i.broker.nodes[leader].kill()
	i.last(ctx)
	return i.broker.nodes[leader].start()
}

// partitionLeader cuts the leader off from its peers. Its clients stay connected to it.
func partitionLeader(ctx context.Context, i *injection) error {
	leader, err := i.broker.leader(ctx)
	if err != nil {
		return err
	}
	healed := make(chan struct{})
	defer close(healed)
	defer i.mark()
	for peer := range natsNodes {
		if peer != leader {
			for _, route := range []*proxy{i.broker.routes[leader][peer], i.broker.routes[peer][leader]} {
				route.tamper.Store(new(blackHole(healed)))
				defer route.tamper.Store(nil)
			}
		}
	}
	i.last(ctx)
	return nil
}

func wipeBroker(ctx context.Context, i *injection) error {
	err := i.broker.copyStream(ctx)
	i.mark()
	for _, node := range i.broker.nodes {
		node.kill()
	}
	for _, store := range i.broker.stores {
		err = errors.Join(err, os.RemoveAll(store))
	}
	return errors.Join(err, startAll(i.broker.nodes))
}

func (i *injection) anyConsumer() string {
	names := []string{"coalesce", "prepare", "receipts", "invalidate", "dispatch-" + slotNames[i.random.IntN(len(slotNames))]}
	return names[i.random.IntN(len(names))]
}

func deleteConsumer(ctx context.Context, i *injection) error {
	name := i.anyConsumer()
	return i.broker.withStream(ctx, func(ctx context.Context, stream jetstream.Stream) error {
		i.mark()
		return stream.DeleteConsumer(ctx, name)
	})
}

// advanceConsumer leaves what a power loss can: a consumer that waits for a sequence far ahead.
func advanceConsumer(ctx context.Context, i *injection) error {
	name := i.anyConsumer()
	return i.broker.withStream(ctx, func(ctx context.Context, stream jetstream.Stream) error {
		i.mark()
		last := stream.CachedInfo().State.LastSeq
		reset, err := stream.ResetConsumerToSequence(ctx, name, last+1_000_000)
		if err == nil && reset.Delivered.Stream <= last {
			return fmt.Errorf("the server kept %s within its stream", name)
		}
		return err
	})
}

// shuffleParcels publishes recent parcels again without their dedup ids, and takes others from the
// stages' own consumers to hand them back late.
func shuffleParcels(ctx context.Context, i *injection) error {
	defer i.mark()
	for until := time.Now().Add(i.hold); time.Now().Before(until) && pipeline.Sleep(ctx, 50*time.Millisecond); {
		name := i.anyConsumer()
		err := errors.Join(i.broker.copyStream(ctx), i.broker.withStream(ctx, func(ctx context.Context, stream jetstream.Stream) error {
			consumer, err := stream.Consumer(ctx, name)
			if err != nil {
				return err
			}
			batch, err := consumer.Fetch(8, jetstream.FetchMaxWait(100*time.Millisecond))
			if err != nil {
				return err
			}
			for msg := range batch.Messages() {
				err = errors.Join(err, msg.NakWithDelay(between(i.random, 100*time.Millisecond, time.Second)))
			}
			return err
		}))
		parcels := slices.DeleteFunc(i.broker.messages(), message.isInvalidation)
		for range min(len(parcels), 40) {
			parcel := parcels[i.random.IntN(len(parcels))]
			_, publishErr := i.broker.js.Publish(ctx, parcel.subject, parcel.data)
			err = errors.Join(err, publishErr)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
