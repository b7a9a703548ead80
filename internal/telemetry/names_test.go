package telemetry_test

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

func read(t *testing.T, path string) []byte {
	data, err := os.ReadFile("../../" + path)
	require.NoError(t, err)
	return data
}

type alert struct {
	Alert, Expr string
	Annotations map[string]string
}

func alerts(t *testing.T) []alert {
	var file struct{ Groups []struct{ Rules []alert } }
	require.NoError(t, yaml.Unmarshal(read(t, "deploy/prometheus/alerts.yml"), &file))
	require.Len(t, file.Groups, 1)
	require.NotEmpty(t, file.Groups[0].Rules)
	return file.Groups[0].Rules
}

func dashboardQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Panels     []struct{ Targets []struct{ Expr string } }
		Templating struct {
			List []struct{ Type, Query string }
		}
	}
	require.NoError(t, json.Unmarshal(read(t, "deploy/grafana/synchint.json"), &dashboard))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	require.NotEmpty(t, queries)
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			queries = append(queries, strings.Replace(variable.Query, ", job)", ")", 1))
		}
	}
	return queries
}

func captures(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

// notMetrics matches everything in a query that has letters and is not a metric's name.
var notMetrics = regexp.MustCompile(`\{[^}]*\}|\[[^\]]*\]|(sum|max) by \([^)]*\)|\w+\(|\band\b`)

// checkNames holds every metric, label and label value that is written down against a real scrape.
func checkNames(t *testing.T, scrape string) {
	queries := dashboardQueries(t)
	for _, a := range alerts(t) {
		queries = append(queries, a.Expr)
	}
	for _, query := range queries {
		names := captures(`([A-Za-z_]\w*)`, notMetrics.ReplaceAllString(query, " "))
		require.NotEmpty(t, names, query)
		var series string
		for _, name := range names {
			found := captures(`(?m)^(`+name+`[{ ].*)$`, scrape)
			assert.NotEmpty(t, found, "/metrics has no %s, which this uses: %s", name, query)
			series += strings.Join(found, "\n")
		}
		for _, label := range captures(`(\w+)`, strings.Join(captures(`by \(([^)]*)\)`, query), " ")) {
			assert.True(t, label == "job" || strings.Contains(series, label+`="`), "no label %s for: %s", label, query)
		}
		for _, matcher := range regexp.MustCompile(`(\w+)[=!~]+"([^$"]+)"`).FindAllStringSubmatch(query, -1) {
			for value := range strings.SplitSeq(matcher[2], "|") {
				assert.True(t, strings.Contains(series, matcher[1]+`="`+value+`"`), "no %s=%s for: %s", matcher[1], value, query)
			}
		}
	}

	documented := captures("`(synchint_\\w+)`", string(read(t, "docs/monitoring.md")))
	slices.Sort(documented)
	assert.ElementsMatch(t, captures(`(?m)^# TYPE (synchint_\w+)`, scrape), slices.Compact(documented))
}

func TestEachAlertHasARunbookEntry(t *testing.T) {
	var names []string
	for _, a := range alerts(t) {
		names = append(names, a.Alert)
		assert.NotEmpty(t, a.Annotations["summary"], a.Alert)
		assert.True(t, strings.HasSuffix(a.Annotations["runbook_url"], "/docs/monitoring.md#"+strings.ToLower(a.Alert)), a.Alert)
	}
	assert.Equal(t, names, captures(`(?m)^### (Synchint\w+)\n\n[^#\n]{40}`, string(read(t, "docs/monitoring.md"))))
}
