package results

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// Markdown renders a result. Its columns are aligned, so it also reads well in a terminal.
func (r *Result) Markdown() string {
	parts := []string{fmt.Sprintf("### %s (`%s`)", r.Title, r.Name)}
	if r.Scale != 1 {
		parts = append(parts, fmt.Sprintf("**Run at %g of its size, so these are not the figures that the targets are set for.**", r.Scale))
	}
	if len(r.Notes) > 0 {
		parts = append(parts, strings.Join(r.Notes, " "))
	}
	parts = append(parts, table(r.figureRows()))
	if len(r.Targets) > 0 {
		rows := [][]string{{"Target", "Goal", "Measured", "Verdict"}}
		for _, target := range r.Targets {
			rows = append(rows, []string{target.What, target.Goal, number(target.Got), target.verdict()})
		}
		parts = append(parts, table(rows))
	}
	return strings.Join(parts, "\n\n") + "\n"
}

// Summary renders every target in one table, and says how and where each was measured.
func Summary(all []Result) string {
	rows := [][]string{{"Workload", "Target", "Goal", "Measured", "Verdict"}}
	var sources []string
	for _, r := range all {
		for _, target := range r.Targets {
			rows = append(rows, []string{r.Name, target.What, target.Goal, number(target.Got), target.verdict()})
		}
		sources = appendNew(sources, fmt.Sprintf("- `%s` on %s\n", r.Command, r.Machine))
	}
	return "### Targets\n\n" + table(rows) + "\n\nMeasured with:\n\n" + strings.Join(sources, "")
}

func (t Target) verdict() string {
	if t.Met {
		return "met"
	}
	return "MISSED"
}

// figureRows has a row per subject and a column per metric, in the order first measured.
func (r *Result) figureRows() [][]string {
	var subjects, metrics []string
	for _, figure := range r.Figures {
		subjects, metrics = appendNew(subjects, figure.Subject), appendNew(metrics, figure.Metric)
	}
	rows := [][]string{append([]string{""}, metrics...)}
	for _, subject := range subjects {
		row := []string{subject}
		for _, metric := range metrics {
			row = append(row, r.figure(subject, metric).cell())
		}
		rows = append(rows, row)
	}
	return rows
}

// cell is the median, then the least and greatest of several runs.
func (f *Figure) cell() string {
	if f == nil {
		return ""
	}
	least, greatest := number(slices.Min(f.Samples)), number(slices.Max(f.Samples))
	if least == greatest {
		return least
	}
	return fmt.Sprintf("%s (%s–%s)", number(Median(f.Samples)), least, greatest)
}

func appendNew(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

func table(rows [][]string) string {
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	var rule, lines []string
	for _, width := range widths {
		rule = append(rule, strings.Repeat("-", width))
	}
	for _, row := range slices.Insert(rows, 1, rule) {
		line := "|"
		for i, cell := range row {
			line += fmt.Sprintf(" %-*s |", widths[i], cell)
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}
