package importer

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/synchint/synchint/devices"
)

// headLines is how far into a file its header, or its first object, may be.
const headLines = 30

// decoration matches a comment, a code fence, and what psql prints round a table.
var decoration = regexp.MustCompile("^(#|//|```|\\(\\d+ rows?\\)$|[-+]{3,}$)")

// visitor is given each row, or the reason to refuse it. An error from it ends the reading.
type visitor func(line int, row devices.Imported, refusal error) error

type parser struct {
	Options
	lines  *lines
	layout *Layout
	visit  visitor
}

// parse fails only if the rest of the file cannot be trusted; a bad row is the visitor's business.
func parse(input io.Reader, options Options, layout *Layout, visit visitor) error {
	if options.Zone == nil {
		options.Zone = time.UTC
	}
	for name := range options.Map {
		if !slices.Contains(Fields(), name) {
			return fmt.Errorf("--map takes FIELD=COLUMN, and the fields are %s", strings.Join(Fields(), ", "))
		}
	}
	layout.Mapping = map[string]string{}
	p := &parser{options, newLines(input, options.Encoding), layout, visit}
	err := p.read()
	if readErr := p.lines.err(); readErr != nil { // whatever else went wrong follows from it
		return readErr
	}
	return err
}

func (p *parser) read() error {
	var first string
	for _, line := range p.lines.peek(headLines) {
		if first == "" || decoration.MatchString(first) {
			first = trim(line)
		}
	}
	switch {
	case first == "":
		return fmt.Errorf("the file is empty, or its first %d lines are", headLines)
	case strings.Contains(first, "\x00"):
		return errors.New("line 1 is not UTF-8 text; unpack an archive, save a workbook as CSV, or name the --encoding, such as utf-16le")
	case first == "{" || first == "[" || strings.HasPrefix(first, "[{"):
		return errors.New("the file is JSON but not JSON Lines, which has one object a line; convert it with jq -c '.[]' for an array, or jq -c '.' otherwise")
	case first[0] == '{' && p.Columns == nil:
		p.layout.Format = "jsonl"
		return p.readJSONLines()
	default:
		p.layout.Format = "csv"
		return p.readCSV()
	}
}

// checkMap catches a misspelt column, which would otherwise leave its field empty in every row.
func (p *parser) checkMap() error {
	for _, name := range slices.Sorted(maps.Keys(p.Map)) {
		if p.Map[name] != "" && p.layout.Mapping[name] == "" {
			return fmt.Errorf("--map %s names a column that the file lacks; the unused columns are %q", name, p.layout.Ignored)
		}
	}
	return nil
}
