package importer

import (
	"cmp"
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var (
	errTime      = errors.New("is not a time that can be read; write it as 2024-01-31T09:30:00Z, or as Unix seconds or milliseconds")
	errDateOrder = errors.New("could have its day or its month first; pass --date-order dmy or mdy, or write it as 2024-01-31")
	errZone      = errors.New("has a zone that is not UTC or an offset; write one such as +01:00, or leave it out and pass --timezone")
	errClocks    = errors.New("is in an hour that --timezone skips or repeats; add its offset, such as +01:00")

	unixTime = regexp.MustCompile(`^(\d{9,10})(?:[.,](\d{1,9}))?$|^(\d{9,10})(\d{3}|\d{6}|\d{9})(?:\.0)?$`)
	// dateAndClock captures the date, hour, minute, second, fraction, AM or PM, and zone.
	dateAndClock = regexp.MustCompile(`^(.+?)(?:T|,? (?:AT )?)(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d{1,9}))?)? ?([AP]M)? ?(.*)$`)
	// offset also takes what Go and JavaScript print after one.
	offset      = regexp.MustCompile(`^(?:Z|UTC|GMT|(?:UTC|GMT)?([+-])([01]?\d)(?::?([0-5]\d))?(?: [A-Z]+| \(.*\))?)$`)
	weekday     = regexp.MustCompile(`^(MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*,? `)
	ordinal     = regexp.MustCompile(`(\d)(ST|ND|RD|TH)\b`)
	yearLast    = regexp.MustCompile(`^(\d\d?) (\d\d?) (\d\d|\d{4})$`)
	dateLayouts = []string{"2006 1 2", "20060102", "2 Jan 2006", "2 January 2006", "Jan 2 2006", "January 2 2006", "2006 Jan 2", "2 Jan 06"}
)

// time returns zero for an empty cell, and for the values that programs write in place of one.
func (p *parser) time(text string) (time.Time, error) {
	switch strings.ToLower(text) {
	case "", "0", "0000-00-00", "0000-00-00 00:00:00":
		return time.Time{}, nil
	case "infinity":
		return time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC), nil
	case "-infinity":
		return time.Unix(1, 0).UTC(), nil
	}
	t, err := p.anyTime(text)
	if err != nil || t.Unix() <= 0 {
		return time.Time{}, err
	}
	return t.UTC(), nil
}

func (p *parser) anyTime(text string) (time.Time, error) {
	for _, layout := range []string{time.RFC3339, "2006-01-02 15:04:05Z07"} { // most files: spare them the patterns
		if t, err := time.Parse(layout, text); err == nil {
			return t, nil
		}
	}
	if m := unixTime.FindStringSubmatch(text); m != nil {
		seconds, _ := strconv.ParseInt(m[1]+m[3], 10, 64)
		return time.Unix(seconds, int64(nanoseconds(m[2]+m[4]))), nil
	}
	text = strings.ToUpper(strings.Join(strings.Fields(text), " "))
	m := dateAndClock.FindStringSubmatch(text)
	if m == nil {
		m = []string{7: "", 1: text}
	}
	date, err := p.date(m[1])
	if err != nil {
		return date, err
	}
	hour, minute, second := number(m[2]), number(m[3]), number(m[4])
	if hour > 23 || minute > 59 || second > 59 || m[6] != "" && hour > 12 {
		return date, errTime
	}
	if m[6] != "" {
		hour = hour%12 + 12*strings.Count(m[6], "P")
	}
	zone := p.Zone
	if z := offset.FindStringSubmatch(m[7]); z != nil {
		zone = time.FixedZone("", number(z[1]+"1")*(number(z[2])*3600+number(z[3])*60))
	} else if m[7] != "" {
		return date, errZone
	} else {
		p.layout.Zoneless++
	}
	t := time.Date(date.Year(), date.Month(), date.Day(), hour, minute, second, nanoseconds(m[5]), zone)
	if m[2] != "" && (t.Hour() != hour || t.Add(time.Hour).Hour() == hour || t.Add(-time.Hour).Hour() == hour) {
		return t, errClocks
	}
	return t, nil
}

func (p *parser) date(text string) (time.Time, error) {
	text = ordinal.ReplaceAllString(weekday.ReplaceAllString(text, ""), "$1")
	text = strings.Join(strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(" -/.,", r) }), " ")
	if m := yearLast.FindStringSubmatch(text); m != nil {
		day, month, year := m[1], m[2], m[3]
		if p.DateOrder == "" && (len(year) == 2 || max(number(day), number(month)) <= 12 && number(day) != number(month)) {
			return time.Time{}, errDateOrder
		}
		if p.DateOrder == "mdy" || p.DateOrder == "" && number(month) > 12 {
			day, month = month, day
		}
		if len(year) == 2 {
			year = "20" + year
		}
		text = year + " " + month + " " + day
	}
	for _, layout := range dateLayouts {
		if date, err := time.Parse(layout, strings.Replace(text, "SEPT ", "SEP ", 1)); err == nil {
			return date, nil
		}
	}
	return time.Time{}, errTime
}

// number reads digits that a pattern has matched.
func number(digits string) int {
	n, _ := strconv.Atoi(cmp.Or(digits, "0"))
	return n
}

func nanoseconds(fraction string) int { return number((fraction + "000000000")[:9]) }
