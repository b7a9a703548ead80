package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestEveryPushMustArriveExactlyOnce(t *testing.T) {
	expected := []int{7, 3, 7}
	times, err := arrivals{{3, 10}, {7, 20}, {7, 30}}.once(expected)
	assert.NoError(t, err)
	assert.Equal(t, []time.Time{time.Unix(0, 20), time.Unix(0, 10), time.Unix(0, 30)}, times)

	for want, got := range map[string]arrivals{
		"1 of 3 pushes never arrived": {{3, 10}, {7, 20}},
		"user 3 got a push too many":  {{3, 10}, {7, 20}, {3, 30}},
		"user 4 got a push too many":  {{3, 10}, {7, 20}, {7, 30}, {4, 40}},
	} {
		_, err := got.once(expected)
		assert.EqualError(t, err, want)
	}
}
