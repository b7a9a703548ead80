package console

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/synchint/synchint/internal/store"
)

// outcome is a state that an attempt is counted under.
type outcome struct{ State, Meaning string }

// outcomes are in the order that they are stacked.
var outcomes = [...]outcome{
	{"accepted", "The provider took the push. That is not proof that the device got it."},
	{"denied", "A live check stopped the push, or the device had already synced."},
	{"rejected", "The provider said that the token is dead."},
	{"expired", "The freshness deadline passed before a push was accepted."},
	{"failed", "The provider refused for good, or the tries ran out."},
	{"quarantined", "The push may or may not have been taken."},
}

// counts holds a number of attempts for each of outcomes.
type counts [len(outcomes)]int

func (c counts) Accepted() int { return c[0] }

func (c counts) Total() (total int) {
	for _, count := range c {
		total += count
	}
	return total
}

// period is a choice of how far back the charts go.
type period struct {
	Name, Words, Each string
	step              time.Duration
	steps             int
	// Every tickEvery has a label, written in layout.
	tickEvery time.Duration
	layout    string
}

var periods = []period{
	{"15m", "15 minutes", "a minute", time.Minute, 15, 5 * time.Minute, "15:04"},
	{"1h", "hour", "a minute", time.Minute, 60, 15 * time.Minute, "15:04"},
	{"24h", "24 hours", "an hour", time.Hour, 24, 6 * time.Hour, "15:04"},
	{"7d", "7 days", "every 4 hours", 4 * time.Hour, 42, 24 * time.Hour, "Mon"},
}

// start is that of the first step, when the last is the one in progress.
func (p period) start(now time.Time) time.Time {
	return now.UTC().Truncate(p.step).Add(-time.Duration(p.steps-1) * p.step)
}

// history is a period's attempts, step by step.
type history struct {
	period period
	Steps  []step
	Sum    counts
}

type step struct {
	At     time.Time
	Counts counts
}

func newHistory(p period, start time.Time) *history {
	h := &history{period: p, Steps: make([]step, p.steps)}
	for i := range h.Steps {
		h.Steps[i].At = start.Add(time.Duration(i) * p.step)
	}
	return h
}

// add puts a tally in the last step if the database's clock is ahead of ours.
func (h *history) add(tally store.Tally) {
	at := min(int(tally.StartsAt.Sub(h.Steps[0].At)/h.period.step), len(h.Steps)-1)
	if i := slices.IndexFunc(outcomes[:], func(o outcome) bool { return o.State == tally.State }); i >= 0 {
		h.Steps[at].Counts[i] += tally.Attempts
		h.Sum[i] += tally.Attempts
	}
}

// chart is a stacked bar chart. Positions are percentages, so it fits any width and its text keeps its size.
type chart struct {
	Bars          []bar
	Levels, Ticks []label
}

type bar struct {
	X, Width percent
	Tip      string
	Segments []segment
}

type segment struct {
	State     string
	Y, Height percent
}

type label struct {
	At   percent
	Text string
}

type percent float64

func (p percent) String() string { return fmt.Sprintf("%.2f%%", float64(p)) }

// All draws every outcome.
func (h *history) All() chart { return h.draw(0) }

// NotAccepted draws the rest on a scale of their own, since beside the accepted they are slivers.
func (h *history) NotAccepted() chart { return h.draw(1) }

func (h *history) draw(firstOutcome int) (c chart) {
	steps, highest := slices.Clone(h.Steps), 0
	for i := range steps {
		clear(steps[i].Counts[:firstOutcome])
		highest = max(highest, steps[i].Counts.Total())
	}
	level := roundUp(float64(highest) / 4)
	levels := max((highest+level-1)/level, 1)
	for i := range levels + 1 {
		c.Levels = append(c.Levels, label{100 - 100*percent(i)/percent(levels), compact(float64(i * level))})
	}
	pitch := 100 / percent(len(steps))
	for i, s := range steps {
		b, top := bar{X: pitch * (percent(i) + .12), Width: pitch * .76}, percent(100)
		tip := []string{s.At.Format("Mon 15:04 UTC")}
		for j, count := range s.Counts {
			if count > 0 {
				height := 100 * percent(count) / percent(levels*level)
				top = max(top-height, 0)
				b.Segments = append(b.Segments, segment{outcomes[j].State, top, height})
				tip = append(tip, grouped(count)+" "+outcomes[j].State)
			}
		}
		if b.Tip = strings.Join(tip, "\n"); len(b.Segments) > 0 {
			c.Bars = append(c.Bars, b)
		}
		if s.At.Truncate(h.period.tickEvery).Equal(s.At) {
			c.Ticks = append(c.Ticks, label{pitch * (percent(i) + .5), s.At.Format(h.period.layout)})
		}
	}
	return c
}

// roundUp returns the least of 1, 2, 5, 10, 20... that is at least n.
func roundUp(n float64) int {
	for i := 0; ; i++ {
		if round := [...]float64{1, 2, 5}[i%3] * math.Pow10(i/3); round >= n {
			return int(round)
		}
	}
}
