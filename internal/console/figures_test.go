package console

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/internal/store"
)

func TestBarsAreToScaleAndInsideThePlot(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		p := periods[random.IntN(len(periods))]
		start := p.start(time.Unix(random.Int64N(2e9), 0))
		h, count := newHistory(p, start), 1+random.IntN(1<<random.IntN(30))
		h.add(store.Tally{StartsAt: start, State: "accepted", Attempts: 3 * count})
		h.add(store.Tally{StartsAt: start.Add(1000 * p.step), State: "failed", Attempts: count})

		c := h.All()
		require.Len(t, c.Bars, 2)
		tall, short := c.Bars[0].Segments[0], c.Bars[1].Segments[0]
		require.InDelta(t, 3, float64(tall.Height/short.Height), 1e-9)
		require.InDelta(t, 100, float64(tall.Y+tall.Height), 1e-9)
		require.Greater(t, tall.Height, percent(50))
		require.Less(t, c.Bars[1].X+c.Bars[1].Width, percent(100))
		require.LessOrEqual(t, len(c.Levels), 5)
		require.GreaterOrEqual(t, len(c.Ticks), 3)
		require.Len(t, h.NotAccepted().Bars, 1)
	}
}

func TestRates(t *testing.T) {
	var r rates
	start := time.Now()
	at := func(second int, count uint64) float64 {
		if rate, known := r.of("counter", sample{start.Add(time.Duration(second) * time.Second), count}); known {
			return rate
		}
		return -1
	}
	assert.Equal(t, []float64{-1, -1, 50, 25}, []float64{at(0, 100), at(0, 100), at(2, 200), at(4, 200)})
	assert.Equal(t, []float64{-1, 5}, []float64{at(6, 0), at(8, 10)}, "after a reset")
	assert.Equal(t, -1.0, at(600, 9000), "after nobody looked")
}

func TestFormats(t *testing.T) {
	for want, got := range map[string]string{
		"1,002,003": grouped(1_002_003), "0.4": compact(.44), "1k": compact(999.6), "12.3k": compact(12_340), "250M": compact(25e7),
		"99.9%": share(99_999, 100_000), "100%": share(7, 7), "–": share(0, 0),
		"10,000+": bounded(store.Count{Count: 10_000, AtLeast: true}), "90 s": seconds(90), `a b\u00a0é\t`: visible("a b\u00a0é\t"),
	} {
		assert.Equal(t, want, got)
	}
}
