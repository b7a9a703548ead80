package promises

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/pipeline"
	"github.com/synchint/synchint/providers"
	"github.com/synchint/synchint/providers/fake"
)

func TestEachStageRunsInAServiceOfItsOwn(t *testing.T) {
	w := newWorld(t)
	w.enroll("ann", "bob")
	w.script("bob", fake.Throttled)
	next := w.listen()
	for _, stage := range synchint.StageNames() {
		w.config.NATS = connect(t, w.server)
		w.start(stage)
	}
	w.edit("ann", "bob")
	subject, _ := next()
	assert.Equal(t, "acme.ann.doc", subject)
	w.awaitRetries("ann accepted 1", "bob accepted 2")
	assert.Equal(t, []int{1, 2}, w.sentTo("ann", "bob"))
}

func TestCleanStopUnderLoadQuarantinesNothing(t *testing.T) {
	w := newWorld(t)
	recipients := crowd("user", 200)
	w.enroll(recipients...)
	w.changeSlot("ios", func(slot *synchint.Slot) { slot.Concurrency = 20 })
	w.intercept(func(ctx context.Context, pushes []providers.Push, send sendFunc) []providers.Outcome {
		outcomes := send(ctx, pushes)
		if !pipeline.Sleep(ctx, 150*time.Millisecond) { // a slow answer, which a cancellation would lose
			return make([]providers.Outcome, 1)
		}
		return outcomes
	})
	w.edit(recipients...)
	for _, sent := range []int{30, 100} {
		stop := w.start()
		w.until("sends are in flight", func() bool { return w.submissions() >= sent })
		stop()
		require.Equal(t, w.submissions(), w.count("synchint.attempts WHERE state = 'accepted'"))
		require.Zero(t, w.count("synchint.attempts WHERE state IN ('submitted', 'quarantined')"))
	}
	w.start()
	w.await(each(recipients, "accepted 1")...)
	assert.Equal(t, slices.Repeat([]int{1}, len(recipients)), w.sentTo(recipients...))
}

func TestUndecodableParcelIsSetAsideAndItsStageGoesOn(t *testing.T) {
	w := newWorld(t)
	w.strandWork("ann", "bob", "cat") // so that the bad parcels have good neighbours
	for _, feed := range []string{"intents", "closed", "prepared.ios", "outcomes"} {
		w.publish("synchint.work."+feed, []byte("not a parcel"))
	}
	w.start()
	w.await("ann accepted 1", "bob accepted 1", "cat accepted 1")
	w.drain()
	assert.Equal(t, []string{"coalesce", "dispatch-ios", "invalidate", "prepare", "receipts"},
		w.texts("stage", "synchint.set_aside WHERE reason LIKE '%cannot be decoded%'"))
	assert.Equal(t, 3, w.submissions())
}

func TestStuckOrPanickingCustomStageHarmsNoOther(t *testing.T) {
	w := newWorld(t)
	stuck := w.newGate()
	var panics, seen atomic.Int64
	w.config.CustomStages = []pipeline.Stage{
		pipeline.NewStage("stuck", pipeline.Intents, func(context.Context, pipeline.Parcel[pipeline.Intent]) error {
			stuck.pass()
			return nil
		}),
		pipeline.NewStage("panics", pipeline.Prepared("ios"), func(context.Context, pipeline.Parcel[pipeline.Ref]) error {
			panic(panics.Add(1))
		}),
		pipeline.NewStage("audit", pipeline.Outcomes, func(_ context.Context, parcel pipeline.Parcel[pipeline.Outcome]) error {
			seen.Add(int64(len(parcel.Items)))
			return nil
		}),
	}
	w.enroll("ann", "bob")
	w.start()
	w.edit("ann")
	stuck.await(1)
	w.until("the parcel has come again", func() bool { return panics.Load() >= 2 })

	w.edit("bob")
	w.await("ann accepted 1", "bob accepted 1")
	w.until("the audit has seen both", func() bool { return seen.Load() >= 2 })
	assert.Equal(t, []int{1, 1}, w.sentTo("ann", "bob"))
}

func TestSecondEmbeddedNATSIsRefused(t *testing.T) {
	w := newWorld(t)
	w.config.PrivateNATS = true
	stop := w.start()
	_, w.config.NATS = startNATS(t)
	second, err := synchint.New(w.config)
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(w.ctx, patience)
	defer cancel()
	require.ErrorIs(t, second.Run(ctx), synchint.ErrSecondEmbeddedNATS)

	stop()
	w.start() // a successor is welcome
}

func TestRunLeavesNoGoroutineBehind(t *testing.T) {
	w := newSerialWorld(t)
	w.config.PrivateNATS = true
	w.enroll("ann")
	run := func() {
		defer w.start()()
		w.edit("ann")
		w.awaitCount(int(w.revision), "synchint.attempts WHERE state = 'accepted'")
	}
	run() // the connections and the broker's consumers outlive a Service
	before := goleak.IgnoreCurrent()
	run()
	if !poll(func() bool { return goleak.Find(before) == nil }) {
		goleak.VerifyNone(t, before)
	}
}
