package importer

import (
	"slices"
	"strings"

	"github.com/synchint/synchint/devices"
)

const (
	maxCauses        = 20
	maxLinesPerCause = 10
	maxIgnored       = 50
)

// Report is of bounded size. Rows is the sum of the five counts that follow it.
type Report struct {
	Layout
	Rows     int `json:"rows"`
	Enrolled int `json:"enrolled"`
	// Unchanged rows are no newer than what the database knows of their device.
	Unchanged int `json:"unchanged"`
	// Superseded rows have a newer row for their device in the file.
	Superseded int `json:"superseded"`
	// Moved rows have a token that another device registered later.
	Moved   int `json:"moved"`
	Refused int `json:"refused"`
	// Tied counts the superseded and moved rows that lost to a later line with the same time.
	Tied int `json:"tied"`
	// Causes are the first few reasons for refusal.
	Causes []Cause `json:"causes,omitempty"`
}

// Layout is how the file was understood.
type Layout struct {
	// Format is "csv" or "jsonl".
	Format     string `json:"format"`
	Separator  string `json:"separator,omitempty"`
	HeaderLine int    `json:"header_line,omitempty"`
	// Mapping gives the column that each field came from.
	Mapping map[string]string `json:"mapping"`
	Ignored []string          `json:"ignored_columns,omitempty"`
	// Zoneless counts the times that named no zone.
	Zoneless int `json:"zoneless_times"`
}

// Cause is one reason for refusal, with the first few lines that it applies to.
type Cause struct {
	Cause string `json:"cause"`
	Rows  int    `json:"rows"`
	Lines []int  `json:"lines"`
}

func (r *Report) refuse(line int, refusal error) (cause string) {
	r.Refused++
	cause = strings.TrimPrefix(refusal.Error(), devices.ErrInvalid.Error()+": ")
	i := slices.IndexFunc(r.Causes, func(c Cause) bool { return c.Cause == cause })
	switch {
	case i >= 0:
		if r.Causes[i].Rows++; len(r.Causes[i].Lines) < maxLinesPerCause {
			r.Causes[i].Lines = append(r.Causes[i].Lines, line)
		}
	case len(r.Causes) < maxCauses:
		r.Causes = append(r.Causes, Cause{cause, 1, []int{line}})
	}
	return cause
}

func (r *Report) count(fates []fate) {
	counts := [...]*int{enrolls: &r.Enrolled, lostToken: &r.Moved, unchanged: &r.Unchanged, superseded: &r.Superseded}
	for _, fate := range fates {
		*counts[fate]++
	}
}
