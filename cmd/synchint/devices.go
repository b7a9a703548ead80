package main

import (
	"cmp"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	_ "time/tzdata" // for --timezone in an image that has no zone files

	"github.com/schollz/progressbar/v3"
	"golang.org/x/text/encoding/htmlindex"

	"github.com/synchint/synchint/devices"
	"github.com/synchint/synchint/internal/config"
	"github.com/synchint/synchint/internal/importer"
)

type devicesCmd struct {
	Import importCmd `cmd:"" help:"Enroll the devices of a CSV or JSON Lines file."`
}

type importCmd struct {
	File   string `arg:"" help:"The file, or - for standard input."`
	DryRun bool   `help:"Print the report and change nothing."`
	Report string `placeholder:"FILE" help:"Write the line and cause of every refused row to this file, as CSV."`
	jsonFlag

	Map          map[string]string `group:"Columns" mapsep:"," placeholder:"FIELD=COLUMN" help:"Take a field from a column, given by name or as #3. FIELD= takes it from none."`
	Columns      []string          `group:"Columns" placeholder:"NAME" help:"The columns of a CSV file that has no header."`
	Tenant       string            `group:"Columns" placeholder:"NAME" help:"The tenant, if no column gives it."`
	Slot         []string          `group:"Columns" placeholder:"[PLATFORM=]NAME" help:"The slot, or each platform's, if no column gives it."`
	Platform     string            `group:"Columns" placeholder:"NAME" help:"ios, android or web, if neither a column nor the slot gives it."`
	DeriveDevice bool              `group:"Columns" help:"Name a device that has no id by a hash of its token."`

	DateOrder string `group:"Cells" enum:"dmy,mdy," default:"" placeholder:"dmy|mdy" help:"How to read 01/02/2024."`
	Timezone  string `group:"Cells" default:"UTC" help:"The zone of times that name none, such as Europe/Paris."`
	Encoding  string `group:"Cells" placeholder:"NAME" help:"The encoding, such as windows-1252, if not UTF-8 or marked UTF-16."`
	ExactIDs  bool   `group:"Cells" name:"exact-ids" help:"Keep ids as written, even if they look padded, null or like 1.23E+11."`
	ShortRows bool   `group:"Cells" help:"Take cells that are missing from the end of a row as empty."`
}

func (c importCmd) options(file *config.File) (options importer.Options, err error) {
	options = importer.Options{Map: c.Map, Columns: c.Columns, Tenant: c.Tenant, Platform: c.Platform, SlotByPlatform: map[string]string{},
		DeriveDevice: c.DeriveDevice, ExactIDs: c.ExactIDs, ShortRows: c.ShortRows, DateOrder: c.DateOrder}
	for _, name := range c.Slot {
		if platform, slot, found := strings.Cut(name, "="); found {
			name, options.SlotByPlatform[string(importer.ParsePlatform(platform))] = slot, slot
		} else if options.Slot != "" {
			return options, errors.New("--slot has two names; give each its platform, as in --slot ios=NAME")
		} else {
			options.Slot = name
		}
		if _, known := file.Slots[name]; !known {
			return options, fmt.Errorf("--slot must be one of the configured slots, %q", slices.Sorted(maps.Keys(file.Slots)))
		}
	}
	if options.Zone, err = time.LoadLocation(c.Timezone); err != nil {
		return options, fmt.Errorf("--timezone: %w; give a name such as Europe/Paris", err)
	}
	if c.Encoding != "" {
		if options.Encoding, err = htmlindex.Get(c.Encoding); err != nil {
			return options, errors.New("--encoding is not known; give a name such as windows-1252, shift_jis or utf-16le")
		}
	}
	return options, nil
}

func (c importCmd) Run(ctx context.Context, env *environment) error {
	// Most of the heap is an index with no pointers, which is cheap to collect and dear to double.
	defer debug.SetGCPercent(debug.SetGCPercent(50))
	return env.withRegistry(ctx, func(file *config.File, registry *devices.Registry) error {
		options, err := c.options(file)
		if err != nil {
			return err
		}
		read, err := c.read(ctx, env, registry, options)
		if err != nil {
			return fmt.Errorf("nothing was imported: %w", err)
		}
		defer read.Close()
		if !c.DryRun {
			bar := newProgress(env.stderr, "storing", int64(read.Report.Enrolled))
			if err := read.Store(ctx, func(done int) { _ = bar.Add(done) }); err != nil {
				return fmt.Errorf("stopped part way; run the same command to go on: %w", err)
			}
		}
		if c.JSON {
			err = printJSON(env.stdout, read.Report)
		} else {
			err = c.print(env.stdout, read.Report)
		}
		if c.DryRun {
			fmt.Fprintln(env.stderr, "This was a dry run: nothing was changed.")
		}
		if err == nil && read.Report.Refused > 0 {
			return fmt.Errorf("%d of %d rows were refused", read.Report.Refused, read.Report.Rows)
		}
		return err
	})
}

func (c importCmd) read(ctx context.Context, env *environment, registry *devices.Registry, options importer.Options) (_ *importer.Import, err error) {
	input := os.Stdin
	if c.File != "-" {
		if input, err = os.Open(c.File); err != nil {
			return nil, err
		}
		defer input.Close()
	}
	info, err := input.Stat()
	if err != nil {
		return nil, err
	}
	refusals := csv.NewWriter(io.Discard)
	if c.Report != "" {
		if existing, err := os.Stat(c.Report); err == nil && os.SameFile(existing, info) {
			return nil, errors.New("--report names the file to import; give it another")
		}
		report, err := os.Create(c.Report)
		if err != nil {
			return nil, fmt.Errorf("--report: %w", err)
		}
		defer report.Close()
		refusals = csv.NewWriter(report)
	}
	_ = refusals.Write([]string{"line", "cause"}) // buffered: Error reports a failure
	options.Refused = func(line int, cause string) error { return refusals.Write([]string{strconv.Itoa(line), cause}) }

	size := int64(-1)
	if info.Mode().IsRegular() {
		size = cmp.Or(info.Size(), size)
	}
	bar := newProgress(env.stderr, "reading", size, progressbar.OptionShowBytes(true), progressbar.OptionSetSpinnerChangeInterval(0))
	read, err := importer.Read(ctx, registry, new(progressbar.NewReader(input, bar)), options)
	if !bar.IsFinished() {
		_ = bar.Exit()
	}
	if refusals.Flush(); err == nil && refusals.Error() != nil {
		return nil, errors.Join(refusals.Error(), read.Close())
	}
	return read, err
}

func (c importCmd) print(w io.Writer, report importer.Report) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if report.HeaderLine > 0 {
		fmt.Fprintf(table, "The header is on line %d, separated by %q.\n\n", report.HeaderLine, report.Separator)
	}
	printRow(table, "FIELD", "FROM")
	flags := map[string]string{"tenant": c.Tenant, "slot": strings.Join(c.Slot, ","), "platform": c.Platform}
	for _, field := range importer.Fields() {
		var sources []string
		if column := report.Mapping[field]; column != "" {
			sources = append(sources, "column "+column)
		}
		if flags[field] != "" {
			sources = append(sources, "--"+field+" "+flags[field])
		} else if field == "device" && c.DeriveDevice {
			sources = append(sources, "--derive-device")
		}
		if sources != nil {
			printRow(table, field, strings.Join(sources, ", or else "))
		}
	}
	if report.Ignored != nil {
		printRow(table, "(ignored)", strings.Join(report.Ignored, ", "))
	}
	fmt.Fprintf(table, "\nRows\t%d\nEnrolled\t%d\n", report.Rows, report.Enrolled)
	for _, line := range []struct {
		format string
		count  int
	}{
		{"Unchanged\t%d\tthe database has something as new for the device\n", report.Unchanged},
		{"Superseded\t%d\tthe file has a newer row for the device\n", report.Superseded},
		{"Moved\t%d\tanother device registered the token later\n", report.Moved},
		{"Refused\t%d\n", report.Refused},
		{"\nRows that lost to a later line with the same time, or with none: %d.\n", report.Tied},
		{"\nTimes with no zone, read as " + c.Timezone + " (see --timezone): %d.\n", report.Zoneless},
	} {
		if line.count > 0 {
			fmt.Fprintf(table, line.format, line.count)
		}
	}
	unlisted := report.Refused
	for _, cause := range report.Causes {
		lines := strings.ReplaceAll(strings.Trim(fmt.Sprint(cause.Lines), "[]"), " ", ", ")
		if more := cause.Rows - len(cause.Lines); more > 0 {
			lines += fmt.Sprintf(" and %d more", more)
		}
		fmt.Fprintf(table, "\nRefused on line %s:\n  %s\n", lines, printable(cause.Cause))
		unlisted -= len(cause.Lines)
	}
	if unlisted > 0 {
		fmt.Fprintf(table, "\nRefused rows not listed here: %d. --report FILE lists them all.\n", unlisted)
	}
	return table.Flush()
}
