package importer

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/synchint/synchint/devices"
)

var (
	errOpenQuote  = errors.New(`a quoted cell is never closed; close it, and double each " inside it`)
	errAfterQuote = errors.New(`text follows the closing quote of a cell; double each " inside a quoted cell`)

	separatorLine = regexp.MustCompile(`(?i)^"?sep=(.)"?[,;\t ]*$`)
)

// splitRow calls more for each further line of a quoted cell. encoding/csv will not do: it either
// refuses the bare quotes of JSON in a tab-separated file, or lets a stray one swallow later rows.
func splitRow(line, separator string, more func() (string, bool)) (cells []string, err error) {
	cells = make([]string, 0, 16)
	for found, size := true, len(line); found; {
		var cell string
		rest, quoted := strings.CutPrefix(strings.TrimLeft(line, " "), `"`)
		if !quoted {
			cell, line, found = strings.Cut(line, separator)
			cells = append(cells, cell)
			continue
		}
		var text strings.Builder
		for {
			part, after, closed := strings.Cut(rest, `"`)
			text.WriteString(part)
			if !closed {
				rest, found = more()
				if size += len(rest) + 1; !found || size > MaxRowBytes {
					return nil, errOpenQuote
				}
				text.WriteByte('\n')
			} else if rest, quoted = strings.CutPrefix(after, `"`); quoted {
				text.WriteByte('"')
			} else {
				break
			}
		}
		if cell, line, found = strings.Cut(rest, separator); !isBlank(cell) {
			return nil, errAfterQuote
		}
		cells = append(cells, text.String())
	}
	return cells, nil
}

func isBlank(cell string) bool { return trim(cell) == "" }

// filled drops the empty cells at the end of a row.
func filled(cells []string) []string {
	for len(cells) > 0 && isBlank(cells[len(cells)-1]) {
		cells = cells[:len(cells)-1]
	}
	return cells
}

// findHeader picks the line and the separator that give the most known columns, and reads up to
// the first row. If Columns stands in for the header, it picks the separator that gives the most cells.
func (p *parser) findHeader() (header []string, err error) {
	separators := []string{",", ";", "\t", "|"}
	if match := separatorLine.FindStringSubmatch(p.lines.peek(1)[0]); match != nil {
		separators = match[1:]
		p.lines.next()
	}
	best, length, head := 0, 0, p.lines.peek(headLines)
	for start := range head {
		for _, separator := range separators {
			candidate := &lines{ahead: head[start+1:]}
			cells, _ := splitRow(head[start], separator, func() (string, bool) {
				if len(candidate.ahead) == 0 {
					return "", false
				}
				return candidate.next()
			})
			score := len(cells)
			if p.Columns == nil {
				score = p.countKnown(cells)
			}
			if score > best {
				best, length, header, p.layout.Separator = score, start+1+candidate.number, filled(cells), separator
				p.layout.HeaderLine = p.lines.number + start + 1
			}
		}
	}
	if p.Columns != nil && best > 0 {
		p.layout.HeaderLine = 0
		return p.Columns, nil
	}
	if best == 0 {
		return nil, fmt.Errorf("no header with a known column in the first %d lines; separate cells with , ; | or tabs, and name the columns "+
			"with --map token=COLUMN, or with --columns recipient,device,token if the file has no header", headLines)
	}
	for range length {
		p.lines.next()
	}
	return header, nil
}

func (p *parser) readCSV() error {
	header, err := p.findHeader()
	if err != nil {
		return err
	}
	columns, err := p.bind(header)
	if err == nil {
		err = p.checkMap()
	}
	if err == nil {
		err = p.checkRequired(columns)
	}
	if err != nil {
		return fmt.Errorf("line %d: %w", max(p.layout.HeaderLine, 1), err)
	}
	for line, ok := p.lines.next(); ok; line, ok = p.lines.next() {
		number := p.lines.number
		cells, refusal := splitRow(line, p.layout.Separator, p.lines.next)
		var row devices.Imported
		switch used := filled(cells); {
		case refusal != nil && p.lines.number > number: // where the next row starts is anyone's guess
			return fmt.Errorf("line %d: %w", number, refusal)
		case refusal != nil:
		case len(used) == 0, slices.Equal(used, header), len(used) == 1 && decoration.MatchString(used[0]):
			continue
		case len(used) > len(header):
			refusal = fmt.Errorf("the row has more cells than the header's %d; put quotes round a cell that holds the separator", len(header))
		case len(cells) < len(header) && !p.ShortRows:
			refusal = fmt.Errorf("the row has fewer cells than the header's %d; if only empty cells at its end are missing, pass --short-rows", len(header))
		default:
			row, refusal = p.row(columns, cells)
		}
		if err := p.visit(number, row, refusal); err != nil {
			return err
		}
	}
	return nil
}
