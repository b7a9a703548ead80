package dispatch

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/internal/store"
	"github.com/synchint/synchint/pipeline"
	"github.com/synchint/synchint/providers"
)

func TestAFlightHandsEachOutcomeOnOnceAndInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := &Dispatcher{outcomes: newHandoff(nil, nil, nil, nil), config: Config{Delivery: pipeline.Delivery{}.WithDefaults()}}
		candidates, want := make([]store.Candidate, 20), make([]string, 20)
		for i := range candidates {
			candidates[i].Target.Device, want[i] = fmt.Sprint(i), fmt.Sprint(i, " ", i)
		}
		f := d.newFlight(uuid.New(), candidates)
		land := func(i int) { f.land(i, []providers.Outcome{{Reason: fmt.Sprint(i)}}) }
		handedOn := func() (got []string) {
			for _, outcome := range d.outcomes.waiting() {
				got = append(got, outcome.Device+" "+outcome.Reason)
			}
			return got
		}

		for _, i := range rand.New(rand.NewPCG(1, 1)).Perm(19) {
			land(i)
		}
		require.Empty(t, handedOn())
		time.Sleep(stragglerWait)
		synctest.Wait()
		require.Equal(t, want[:19], handedOn())
		require.NoError(t, f.ctx.Err(), "the straggler keeps its time")

		land(19)
		assert.Equal(t, want, handedOn())
	})
}
