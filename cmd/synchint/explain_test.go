package main

import (
	"strings"
	"testing"
	"unicode"

	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint"
)

func TestExplainPrintsIDsAsText(t *testing.T) {
	const hostile = "a\x1b[2J\tb\n\u202e\u009b"
	explanation := synchint.Explanation{Devices: []synchint.DeviceStatus{
		{Device: "téléphone", Slot: "ios", State: "muted", Answer: "Muted."},
		{Device: hostile, Slot: "ios", State: "queued", Answer: "Queued.", Batch: &synchint.OpenBatch{Topics: []string{hostile}},
			Attempts: []synchint.Attempt{{Reason: hostile, Topics: []string{"a", hostile, "c", "d"}}}},
	}}
	var table, asJSON strings.Builder
	require.NoError(t, printExplanation(&table, explanation))
	require.Regexp(t, `téléphone +ios +muted +- +Muted\.`, table.String())
	require.Contains(t, table.String(), `"a\x1b[2J\tb\n\u202e\u009b"  ios`)
	require.NoError(t, printJSON(&asJSON, explanation))
	require.Contains(t, asJSON.String(), `"a\u001b[2J\tb\n\u202e\u009b"`)
	require.False(t, strings.ContainsFunc(table.String()+asJSON.String(), func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }))
}

func TestStatusMarksACountThatStoppedEarly(t *testing.T) {
	var table strings.Builder
	require.NoError(t, printStatus(&table, synchint.PipelineStatus{
		Backlog: []synchint.Backlog{{Step: "close", Unit: "topics", Count: synchint.Count{Count: 10000, AtLeast: true}, OldestSeconds: 90.5}},
		Slots:   []synchint.Health{{Name: "ios", State: "down", Reason: "Shutdown"}}, Quarantined: synchint.Count{Count: 3}}))
	require.Regexp(t, `(?s)close +at least 10000 topics +1m30.5s\n.*slot ios +down +Shutdown.*Quarantined attempts +3\n`, table.String())
}
