//go:build linux

package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestASeedReplays(t *testing.T) {
	assert.Equal(t, newPlan(50, 500), newPlan(50, 500))
	assert.NotEqual(t, newPlan(50, 500).rooms[0].steps, newPlan(51, 500).rooms[0].steps)
}

func TestEachFaultRunsAloneAndInCompanyOnEachTopology(t *testing.T) {
	for _, topology := range topologies {
		for _, k := range kinds {
			alone, mixed := newPlan(seedOf(topology, k.name, 0), 500), newPlan(seedOf(topology, k.name, 1), 500)
			assert.Equal(t, topology, alone.topology)
			assert.Equal(t, k.name, alone.faultNames())
			assert.Contains(t, mixed.faultNames(), k.name+"+")
		}
	}
}

func TestEveryPlantStillApplies(t *testing.T) {
	for _, p := range plants {
		_, err := p.apply("../..")
		assert.NoError(t, err)
		assert.Equal(t, p.fault, newPlan(seedOf(replicated, p.fault, 0), 500).faultNames())
	}
	_, err := plant{name: "stale", patches: []patch{{"go.mod", "no such text", ""}}}.apply("../..")
	require.ErrorContains(t, err, "no longer applies")
}
