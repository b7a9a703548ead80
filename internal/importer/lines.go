package importer

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxRowBytes bounds a line, and a CSV row that runs over several.
const MaxRowBytes = 1 << 20

// lines reads text a line at a time, and can look ahead.
type lines struct {
	scanner *bufio.Scanner
	ahead   []string
	// number is that of the line that next last returned.
	number int
}

func newLines(input io.Reader, fallback encoding.Encoding) *lines {
	if fallback == nil {
		fallback = encoding.Nop // bad UTF-8 must reach the check of its cell as it is
	}
	scanner := bufio.NewScanner(transform.NewReader(input, unicode.BOMOverride(fallback.NewDecoder())))
	scanner.Buffer(make([]byte, 64<<10), MaxRowBytes)
	scanner.Split(splitLines)
	return &lines{scanner: scanner}
}

// splitLines ends a line at LF, CRLF or CR.
func splitLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	end := bytes.IndexAny(data, "\r\n")
	switch {
	case end < 0 && atEOF && len(data) > 0:
		return len(data), data, nil
	case end < 0, data[end] == '\r' && end == len(data)-1 && !atEOF:
		return 0, nil, nil
	case bytes.HasPrefix(data[end:], []byte("\r\n")):
		return end + 2, data[:end], nil
	default:
		return end + 1, data[:end], nil
	}
}

// peek returns the next n lines, or as many as there are.
func (l *lines) peek(n int) []string {
	for len(l.ahead) < n && l.scanner.Err() == nil && l.scanner.Scan() {
		l.ahead = append(l.ahead, l.scanner.Text())
	}
	return l.ahead[:min(n, len(l.ahead))]
}

func (l *lines) next() (line string, ok bool) {
	if len(l.peek(1)) == 0 {
		return "", false
	}
	line, l.ahead = l.ahead[0], l.ahead[1:]
	l.number++
	return line, true
}

// err says why the lines ran out, unless the input ended.
func (l *lines) err() error {
	if errors.Is(l.scanner.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d is longer than %d bytes; give one row a line, and leave out large columns",
			l.number+len(l.ahead)+1, MaxRowBytes)
	}
	return l.scanner.Err()
}
