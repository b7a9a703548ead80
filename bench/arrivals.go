package main

import (
	"fmt"
	"time"
)

// Arrival is one push that reached the fake provider. Processes share the machine's wall clock.
type Arrival struct {
	User     int
	UnixNano int64
}

type arrivals []Arrival

// once returns when each expected push arrived. It fails unless exactly those did, once each.
// A user who is listed twice must have had two.
func (a arrivals) once(expected []int) ([]time.Time, error) {
	waiting := make(map[int][]int, len(expected))
	for i, user := range expected {
		waiting[user] = append(waiting[user], i)
	}
	times := make([]time.Time, len(expected))
	for _, arrival := range a {
		positions := waiting[arrival.User]
		if len(positions) == 0 {
			return nil, fmt.Errorf("user %d got a push too many", arrival.User)
		}
		times[positions[0]], waiting[arrival.User] = time.Unix(0, arrival.UnixNano), positions[1:]
	}
	if len(a) < len(expected) {
		return nil, fmt.Errorf("%d of %d pushes never arrived", len(expected)-len(a), len(expected))
	}
	return times, nil
}

// latencies returns the milliseconds from each start to its end.
func latencies(starts, ends []time.Time) []float64 {
	times := make([]float64, len(starts))
	for i, start := range starts {
		times[i] = milliseconds(ends[i].Sub(start))
	}
	return times
}
