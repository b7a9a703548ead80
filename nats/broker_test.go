package nats

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/nats/embedded"
	"github.com/synchint/synchint/pipeline"
)

const patience = 30 * time.Second

var quiet = slog.New(slog.DiscardHandler)

type refs = pipeline.Parcel[pipeline.Ref]

func connect(t *testing.T) *nats.Conn {
	t.Parallel()
	server, err := embedded.Start(embedded.Options{Logger: quiet})
	require.NoError(t, err)
	t.Cleanup(server.Stop)
	conn, err := server.Connect(Options()...)
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	return conn
}

func declare(t *testing.T, conn *nats.Conn, namespace string, handler pipeline.Handler[pipeline.Ref]) *Broker {
	broker, err := New(conn, Config{Namespace: namespace, Logger: quiet})
	require.NoError(t, err)
	broker.Declare([]pipeline.Stage{pipeline.NewStage("stage", pipeline.Closed, handler)}, nil)
	ensure(t, broker)
	return broker
}

func ensure(t *testing.T, broker *Broker) *State {
	state, err := broker.Ensure(t.Context())
	require.NoError(t, err)
	return state
}

// run returns a function that stops the broker's stage and waits for it.
func run(t *testing.T, broker *Broker, record func(context.Context, pipeline.SetAside) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go broker.Watch(ctx)
	go func() {
		defer close(done)
		assert.NoError(t, pipeline.Runner{Subscriber: broker.Subscriber, Record: record, Logger: quiet}.Run(ctx, broker.builtIn))
	}()
	stop = func() { cancel(); <-done }
	t.Cleanup(stop)
	return stop
}

func publish(t *testing.T, broker *Broker, try int) pipeline.Position {
	position, err := pipeline.Closed.Publish(t.Context(), broker, fmt.Sprint(try), refs{Items: []pipeline.Ref{{Try: try}}})
	require.NoError(t, err)
	return position
}

func collectInto(parcels chan<- refs) pipeline.Handler[pipeline.Ref] {
	return func(_ context.Context, parcel refs) error {
		parcels <- parcel
		return nil
	}
}

func receive[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(patience):
		require.FailNow(t, "nothing arrived")
		panic("unreachable")
	}
}

func awaitAcked(t *testing.T, broker *Broker) {
	require.Eventually(t, func() bool { return ensure(t, broker).Consumers["stage"].Waiting == 0 }, patience, 20*time.Millisecond)
}

func TestAStageThatIsBehindTakesParcelsTogether(t *testing.T) {
	parcels := make(chan refs, 20)
	broker := declare(t, connect(t), "", collectInto(parcels))
	for try := range 20 {
		publish(t, broker, try)
	}
	require.Equal(t, uint64(1), publish(t, broker, 0).Sequence, "a repeated id stores nothing")
	run(t, broker, nil)
	require.Len(t, receive(t, parcels).Items, 20)
	awaitAcked(t, broker)
}

func TestAGatherTakesParcelsWhileTheyComeAndNoMoreThanItsBytes(t *testing.T) {
	parcels := make(chan refs, 20)
	broker := declare(t, connect(t), "", collectInto(parcels))
	var gathers atomic.Int32
	stage := &broker.builtIn[0]
	stage.JoinBytes = 4 * len(pipeline.Closed.Encode(refs{Items: make([]pipeline.Ref, 1)}))
	stage.Gather = func() time.Duration {
		if gathers.Add(1) == 1 { // the first parcel has been taken alone
			for try := 1; try < 6; try++ {
				publish(t, broker, try)
			}
		}
		return time.Hour
	}
	run(t, broker, nil)
	publish(t, broker, 0)
	first := len(receive(t, parcels).Items)
	assert.Contains(t, []int{3, 4}, first)
	assert.Len(t, receive(t, parcels).Items, 6-first, "silence ends the wait")
}

func TestOnlyTheBadOneOfJoinedParcelsIsSetAside(t *testing.T) {
	parcels, setAside := make(chan refs, 20), make(chan pipeline.SetAside, 20)
	broker := declare(t, connect(t), "", collectInto(parcels))
	publish(t, broker, 1)
	for _, garbage := range []string{"garbage", ""} {
		_, err := broker.Publish(t.Context(), pipeline.Closed.Subject(), "id"+garbage, []byte(garbage))
		require.NoError(t, err)
	}
	publish(t, broker, 2)
	run(t, broker, func(_ context.Context, entry pipeline.SetAside) error { setAside <- entry; return nil })
	require.ElementsMatch(t, []uint64{2, 3}, []uint64{receive(t, setAside).Sequence, receive(t, setAside).Sequence})
	require.ElementsMatch(t, []int{1, 2}, []int{receive(t, parcels).Items[0].Try, receive(t, parcels).Items[0].Try})
	awaitAcked(t, broker)
}

func TestErrorsAndPanicsBringAParcelBack(t *testing.T) {
	var calls atomic.Int32
	broker := declare(t, connect(t), "", func(context.Context, refs) error {
		switch calls.Add(1) {
		case 1:
			return errors.New("down")
		case 2:
			panic("bug")
		}
		return nil
	})
	publish(t, broker, 1)
	run(t, broker, nil)
	awaitAcked(t, broker)
	require.EqualValues(t, 3, calls.Load())
}

func TestASlowHandlerKeepsItsParcelAndOutlastsAStop(t *testing.T) {
	conn, started := connect(t), make(chan struct{}, 2)
	handler := func(ctx context.Context, _ refs) error {
		started <- struct{}{}
		time.Sleep(ackWait + time.Second)
		return ctx.Err()
	}
	first, second := declare(t, conn, "", handler), declare(t, conn, "", handler)
	stop := run(t, first, nil)
	publish(t, first, 1)
	receive(t, started)
	run(t, second, nil)
	stop()
	awaitAcked(t, second)
	require.Empty(t, started)
}

func TestALostStreamOrConsumerIsRecreated(t *testing.T) {
	parcels := make(chan refs, 20)
	broker := declare(t, connect(t), "", collectInto(parcels))
	run(t, broker, nil)
	before := ensure(t, broker).Stream
	require.NoError(t, broker.js.DeleteStream(t.Context(), "synchint"))
	require.Eventually(t, func() bool {
		state, err := broker.State()
		return err == nil && state.Stream != before
	}, patience, 20*time.Millisecond)

	require.NoError(t, broker.js.DeleteConsumer(t.Context(), "synchint", "stage"))
	require.Eventually(t, func() bool {
		_, err := pipeline.Closed.Publish(t.Context(), broker, "id", refs{Items: []pipeline.Ref{{Try: 7}}})
		return err == nil
	}, patience, 20*time.Millisecond)
	require.Equal(t, 7, receive(t, parcels).Items[0].Try)
}

func TestAConsumerAheadOfItsStreamIsRecreated(t *testing.T) {
	parcels := make(chan refs, 20)
	broker := declare(t, connect(t), "", collectInto(parcels))
	_, err := broker.js.CreateOrUpdateConsumer(t.Context(), "synchint", jetstream.ConsumerConfig{Durable: "ahead",
		FilterSubject: "synchint.work.closed", DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: 1000})
	require.NoError(t, err)
	broker.Declare([]pipeline.Stage{pipeline.NewStage("ahead", pipeline.Closed, collectInto(parcels))}, nil)
	publish(t, broker, 7)
	run(t, broker, nil)
	require.Equal(t, 7, receive(t, parcels).Items[0].Try)
}

func TestTwoDeploymentsShareAnAccount(t *testing.T) {
	conn, blue, green := connect(t), make(chan refs, 2), make(chan refs, 2)
	for try, broker := range []*Broker{declare(t, conn, "blue", collectInto(blue)), declare(t, conn, "green", collectInto(green))} {
		publish(t, broker, try)
		run(t, broker, nil)
	}
	require.Equal(t, []pipeline.Ref{{Try: 0}}, receive(t, blue).Items)
	require.Equal(t, []pipeline.Ref{{Try: 1}}, receive(t, green).Items)
}

func TestSomeoneElsesStreamIsLeftAlone(t *testing.T) {
	broker, err := New(connect(t), Config{Namespace: "orders", OwnsLimits: true})
	require.NoError(t, err)
	_, err = broker.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "orders"})
	require.NoError(t, err)
	_, err = broker.Ensure(t.Context())
	require.ErrorContains(t, err, "choose another namespace")
}
