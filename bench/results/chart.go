package results

import (
	"cmp"
	"fmt"
	"html"
	"slices"
	"strings"
)

// The chart's measures, in pixels.
const (
	chartWidth = 760
	barsLeft   = 270
	barsWidth  = 400
	barsTop    = 68
	barHeight  = 24
	barPitch   = 38
)

// Chart draws one metric as an SVG with a bar per subject, longest first, and one subject in colour.
// It has its own background, so it reads the same on light and dark pages.
func (r *Result) Chart(metric, highlight string) string {
	figures := slices.DeleteFunc(slices.Clone(r.Figures), func(f Figure) bool { return f.Metric != metric })
	slices.SortStableFunc(figures, func(a, b Figure) int { return cmp.Compare(Median(b.Samples), Median(a.Samples)) })
	var longest float64
	for _, figure := range figures {
		longest = max(longest, slices.Max(figure.Samples))
	}
	x := func(value float64) float64 { return barsLeft + value/longest*barsWidth }

	var svg strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	title := html.EscapeString(r.Title)
	line(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" role="img" `+
		`font-family="system-ui, Helvetica, Arial, sans-serif" font-size="14" fill="#1f2328">`, chartWidth, barsTop+barPitch*len(figures)+6)
	line(`<title>%s</title><rect width="100%%" height="100%%" rx="8" fill="#fff"/>`, title)
	line(`<text x="20" y="28" font-size="16" font-weight="600">%s</text>`, title)
	line(`<text x="20" y="48" font-size="13" fill="#59636e">%s, higher is better. A bar is the median; its line spans the runs.</text>`, html.EscapeString(metric))
	for i, figure := range figures {
		fill, weight := "#afb8c1", 400
		if figure.Subject == highlight {
			fill, weight = "#2f81f7", 700
		}
		top, median, greatest := barsTop+i*barPitch, Median(figure.Samples), slices.Max(figure.Samples)
		middle := top + barHeight/2
		line(`<text x="%d" y="%d" text-anchor="end" font-weight="%d">%s</text>`, barsLeft-12, middle+5, weight, html.EscapeString(figure.Subject))
		line(`<rect x="%d" y="%d" width="%.1f" height="%d" rx="3" fill="%s"/>`, barsLeft, top, x(median)-barsLeft, barHeight, fill)
		line(`<path d="M%.1f %dH%.1f" stroke="#1f2328" stroke-width="1.5"/>`, x(slices.Min(figure.Samples)), middle, x(greatest))
		line(`<text x="%.1f" y="%d" font-weight="%d">%s</text>`, x(greatest)+8, middle+5, weight, number(median))
	}
	line(`</svg>`)
	return svg.String()
}
