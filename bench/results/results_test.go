package results

import (
	"encoding/xml"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func example() Result {
	r := Result{Name: "race", Title: "Tortoise & hare", Scale: 1}
	for _, rate := range []float64{3000, 1000, 2000} {
		r.Add("<tortoise>", "laps/s", rate)
	}
	r.Add("hare", "laps/s", 6000)
	r.Add("hare", "naps", 0.12345)
	r.AtLeast("Rate against the hare", r.Median("<tortoise>", "laps/s")/r.Median("hare", "laps/s"), 0.5)
	r.AtMost("Naps", 1, 1)
	r.Under("Naps", 1, 1)
	return r
}

func TestMarkdownGivesMediansSpreadsAndVerdicts(t *testing.T) {
	r := example()
	assert.Equal(t, "### Tortoise & hare (`race`)"+`

|            | laps/s              | naps  |
| ---------- | ------------------- | ----- |
| <tortoise> | 2,000 (1,000–3,000) |       |
| hare       | 6,000               | 0.123 |

| Target                | Goal         | Measured | Verdict |
| --------------------- | ------------ | -------- | ------- |
| Rate against the hare | at least 0.5 | 0.333    | MISSED  |
| Naps                  | at most 1    | 1        | met     |
| Naps                  | under 1      | 1        | MISSED  |
`, r.Markdown())

	r.Scale = 0.1
	assert.Contains(t, r.Markdown(), "Run at 0.1 of its size")
}

func TestStatistics(t *testing.T) {
	var samples []float64
	for i := 200; i > 0; i-- {
		samples = append(samples, float64(i))
	}
	assert.Equal(t, 100.5, Median(samples))
	assert.Equal(t, 198.0, Percentile(samples, 99))
	assert.Equal(t, 7.0, Percentile([]float64{7}, 50))
}

func TestMergeReplacesOnlyItsOwnWorkload(t *testing.T) {
	path := filepath.Join(t.TempDir(), "results.json")
	for _, r := range []Result{{Name: "race"}, {Name: "other"}, example()} {
		require.NoError(t, Merge(path, r))
	}
	all, err := Load(path)
	require.NoError(t, err)
	assert.Equal(t, []Result{example(), {Name: "other"}}, all)
}

func TestChartBarsAreInProportion(t *testing.T) {
	var svg struct {
		Rects []struct {
			Width string `xml:"width,attr"`
		} `xml:"rect"`
		Texts []string `xml:"text"`
	}
	r := example()
	require.NoError(t, xml.Unmarshal([]byte(r.Chart("laps/s", "hare")), &svg))
	assert.Equal(t, []string{"hare", "6,000", "<tortoise>", "2,000"}, svg.Texts[2:])
	assert.Equal(t, "400.0", svg.Rects[1].Width)
	assert.Equal(t, "133.3", svg.Rects[2].Width)
}
