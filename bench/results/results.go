// Package results holds what the benchmark measured, and renders it.
package results

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"slices"
	"strconv"
)

// Result is one workload's figures, with what is needed to take them again.
type Result struct {
	Name  string `json:"name"`
	Title string `json:"title"`
	// Notes state the settings, and what the figures include.
	Notes   []string `json:"notes"`
	Command string   `json:"command"`
	Machine string   `json:"machine"`
	Scale   float64  `json:"scale"`
	Figures []Figure `json:"figures"`
	Targets []Target `json:"targets"`
}

// Figure is one cell of a table, with a sample per run. Metric names its unit.
type Figure struct {
	Subject string    `json:"subject"`
	Metric  string    `json:"metric"`
	Samples []float64 `json:"samples"`
}

// Target is a goal beside what was measured.
type Target struct {
	What string  `json:"what"`
	Goal string  `json:"goal"`
	Got  float64 `json:"got"`
	Met  bool    `json:"met"`
}

// Note adds a sentence under the title.
func (r *Result) Note(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

// Add records one sample.
func (r *Result) Add(subject, metric string, sample float64) {
	if figure := r.figure(subject, metric); figure != nil {
		figure.Samples = append(figure.Samples, sample)
		return
	}
	r.Figures = append(r.Figures, Figure{subject, metric, []float64{sample}})
}

// Median returns a recorded figure's median.
func (r *Result) Median(subject, metric string) float64 {
	return Median(r.figure(subject, metric).Samples)
}

func (r *Result) figure(subject, metric string) *Figure {
	for i, figure := range r.Figures {
		if figure.Subject == subject && figure.Metric == metric {
			return &r.Figures[i]
		}
	}
	return nil
}

// AtLeast records a target that got must reach.
func (r *Result) AtLeast(what string, got, goal float64) {
	r.Targets = append(r.Targets, Target{what, "at least " + number(goal), got, got >= goal})
}

// AtMost records a target that got must not pass.
func (r *Result) AtMost(what string, got, goal float64) {
	r.Targets = append(r.Targets, Target{what, "at most " + number(goal), got, got <= goal})
}

// Under records a target that got must stay below.
func (r *Result) Under(what string, got, goal float64) {
	r.Targets = append(r.Targets, Target{what, "under " + number(goal), got, got < goal})
}

// Median averages the middle two of an even number of samples.
func Median(samples []float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// Percentile returns the least sample that p percent of them do not exceed.
func Percentile(samples []float64, p int) float64 {
	return slices.Sorted(slices.Values(samples))[(len(samples)*p+99)/100-1]
}

// number gives whole numbers in full, and others to at least three digits.
func number(value float64) string {
	if math.Abs(value) < 100 {
		rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64) // its own output
		return strconv.FormatFloat(rounded, 'f', -1, 64)
	}
	if value < 0 {
		return "-" + number(-value)
	}
	digits := strconv.FormatFloat(value, 'f', 0, 64)
	for at := len(digits) - 3; at > 0; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}

// Load reads a results file.
func Load(path string) (all []Result, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(data, &all); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return all, nil
}

// Merge puts a result in the file, in place of any earlier one of its name.
func Merge(path string, result Result) error {
	all, err := Load(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if i := slices.IndexFunc(all, func(old Result) bool { return old.Name == result.Name }); i >= 0 {
		all[i] = result
	} else {
		all = append(all, result)
	}
	data, err := json.MarshalIndent(all, "", " ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(data, '\n'), 0o644)
}
