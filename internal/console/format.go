package console

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/synchint/synchint/internal/store"
)

// unknown stands for a figure that cannot be given.
const unknown = "–"

// visible spells out the characters that would hide in an id or reorder the text around it.
func visible(id string) string {
	var text strings.Builder
	for _, r := range id {
		if unicode.IsPrint(r) {
			text.WriteRune(r)
		} else {
			text.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return text.String()
}

// grouped writes a count as 1,234,567.
func grouped(count int) string {
	if count < 1000 {
		return strconv.Itoa(count)
	}
	return fmt.Sprintf("%s,%03d", grouped(count/1000), count%1000)
}

// compact writes a number in about three digits, as 0.4, 12 or 1.2k.
func compact(n float64) string {
	suffixes := []string{"", "k", "M", "G"}
	for n >= 999.5 && len(suffixes) > 1 {
		n, suffixes = n/1000, suffixes[1:]
	}
	if n >= 100 {
		return fmt.Sprintf("%.0f%s", n, suffixes[0])
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", n), ".0") + suffixes[0]
}

// share rounds down, so that 100% means all.
func share(part, whole int) string {
	if whole == 0 {
		return unknown
	}
	return compact(float64(1000*part/whole)/10) + "%"
}

// span writes a duration in its largest unit.
func span(d time.Duration) string {
	switch d = max(d, 0); {
	case d < time.Second:
		return fmt.Sprintf("%d ms", d.Milliseconds())
	case d < 2*time.Minute:
		return fmt.Sprintf("%d s", d/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%d min", d/time.Minute)
	case d < 48*time.Hour:
		return fmt.Sprintf("%d h", d/time.Hour)
	default:
		return fmt.Sprintf("%d days", d/(24*time.Hour))
	}
}

func seconds(count float64) string { return span(time.Duration(count * float64(time.Second))) }

func relative(t time.Time) string {
	switch since := time.Since(t); {
	case since.Abs() < time.Second:
		return "now"
	case since < 0:
		return "in " + span(-since)
	default:
		return span(since) + " ago"
	}
}

// words turns a code such as token_dead into "Token dead".
func words(code string) string {
	return strings.TrimSuffix(sentence(strings.ReplaceAll(code, "_", " ")), ".")
}

// sentence takes text that starts with an ASCII letter.
func sentence(text string) string { return strings.ToUpper(text[:1]) + text[1:] + "." }

// bounded writes a count that may have stopped early.
func bounded(c store.Count) string {
	if c.AtLeast {
		return grouped(int(c.Count)) + "+"
	}
	return grouped(int(c.Count))
}
