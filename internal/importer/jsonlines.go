package importer

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/synchint/synchint/devices"
)

// maxNesting is how many objects deep a member can be named, as in subscription.keys.auth.
const maxNesting = 3

var errNotObject = errors.New("the line is not one JSON object with distinct names; write one whole object a line")

// object is a line's members as a header and a row.
type object struct {
	names, cells []string
	decoders     [maxNesting]jsontext.Decoder
}

// add keeps numbers as they are written, so that a long id loses no digit.
func (o *object) add(text []byte, prefix string, depth int) error {
	decoder := &o.decoders[depth]
	decoder.Reset(bytes.NewBuffer(text))
	if open, err := decoder.ReadToken(); err != nil || open.Kind() != '{' {
		return errNotObject
	}
	for decoder.PeekKind() != '}' {
		token, err := decoder.ReadToken()
		if err != nil {
			return errNotObject // the decoder's own error quotes the text
		}
		name := prefix + token.String()
		value, err := decoder.ReadValue()
		if err != nil {
			return errNotObject
		}
		cell, inner := []byte(value), len(o.names)
		switch value.Kind() {
		case 'n':
			cell = nil
		case '"':
			cell, err = jsontext.AppendUnquote(nil, value)
		case '{':
			if depth+1 < maxNesting && len(name) <= maxNameBytes {
				err = o.add(value, name+".", depth+1)
			}
		}
		if err != nil {
			return errNotObject
		}
		if !slices.Contains(o.names[inner:], name+".id") { // user.id stands for user
			o.names, o.cells = append(o.names, name), append(o.cells, string(cell))
		}
	}
	if _, err := decoder.ReadToken(); err != nil || int(decoder.InputOffset()) != len(text) {
		return errNotObject
	}
	return nil
}

func (p *parser) readJSONLines() error {
	var (
		members object
		bound   []string
	)
	columns, _ := p.bind(nil) // only a column can conflict
	for line, ok := p.lines.next(); ok; line, ok = p.lines.next() {
		if line = trim(line); line == "" || decoration.MatchString(line) {
			continue
		}
		members.names, members.cells = members.names[:0], members.cells[:0]
		refusal := errEncoding
		if utf8.ValidString(line) {
			refusal = members.add([]byte(strings.TrimSuffix(line, ",")), "", 0)
		}
		var (
			row devices.Imported
			err error
		)
		if refusal == nil && !slices.Equal(members.names, bound) {
			bound = slices.Clone(members.names)
			if columns, err = p.bind(bound); err != nil {
				return fmt.Errorf("line %d: %w", p.lines.number, err)
			}
		}
		if refusal == nil {
			refusal = p.checkRequired(columns)
		}
		if refusal == nil {
			row, refusal = p.row(columns, members.cells)
		}
		if err := p.visit(p.lines.number, row, refusal); err != nil {
			return err
		}
	}
	return p.checkMap()
}
