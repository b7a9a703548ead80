package importer

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/synchint/synchint/devices"
)

const (
	secret = "Zq7SECRETx81LmPq0vTT4w"
	header = "tenant,recipient,device,slot,platform,token,muted,registered_at\n"
	sample = header +
		"acme,zoé,d1,push,ios,t1,true,2024-03-25T09:30:00Z\n" +
		"acme,007,d2,push,android,t2,false,\n"
)

var sampleRows = []string{"acme zoé d1 push ios t1 true 2024-03-25T09:30:00Z", "acme 007 d2 push android t2 false 0001-01-01T00:00:00Z"}

// parsed describes each row, or gives its line and the cause of its refusal.
func parsed(input io.Reader, options Options) (rows []string, layout Layout, err error) {
	err = parse(input, options, &layout, func(line int, r devices.Imported, refusal error) error {
		if refusal != nil {
			rows = append(rows, fmt.Sprintf("line %d: %v", line, refusal))
		} else {
			rows = append(rows, strings.TrimSpace(fmt.Sprintln(r.Tenant, r.Recipient, r.Device, r.Slot, r.Platform, r.Token.Reveal(), r.Muted,
				r.RegisteredAt.Format(time.RFC3339))))
		}
		return nil
	})
	return rows, layout, err
}

func sampleWith(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(sample) }

func variations(t testing.TB) map[string]string {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sampleWith(",", "\t", "\n", "\r\n"))
	require.NoError(t, err)
	return map[string]string{
		"plain":               sample,
		"semicolons":          sampleWith(",", ";"),
		"sep line":            "sep=^\n" + sampleWith(",", "^"),
		"BOM":                 "\ufeff" + sample,
		"UTF-16":              utf16,
		"CR":                  sampleWith("\n", "\r"),
		"no last newline":     strings.TrimSpace(sample),
		"header spellings":    sampleWith("recipient", "user_id", "device", " Device ID ", "token", "Push Token", "registered_at", "updatedAt"),
		"blank rows":          "\n" + sampleWith("\n", "\n\n,,,,\n \n"),
		"title":               "Token\nExported 2024-04-01; \"all\" users,,\n\n" + sample,
		"trailing separators": sampleWith("\n", ",,\n"),
		"header repeated":     sample + header,
		"quotes":              `"` + strings.TrimSuffix(sampleWith(",", `", "`, "\n", "\"\n\""), `"`),
		"psql":                sampleWith(",", " | ", "registered_at\n", "registered_at\n---+---\n", "true", "t", "false,", `f | \N`, "T09:30:00Z", " 10:30:00.25+01") + "(2 rows)\n",
		"spreadsheet":         sampleWith("true", "YES", "false,", "0,NULL", "ios", "iOS", "007", `="007"`, "2024-03-25T09:30:00Z", "3/25/2024 9:30 AM"),
		"unused column":       "notes," + header + "\"a,\n\"\"b\"\"\"," + strings.Replace(sample[len(header):], "\n", "\n5\" \xff,", 1),
		"comments":            "# exported\n```csv\n" + sample + "```\n# the end",
		"JSON Lines": "// exported\n" + `{"tenant":"acme","userId":"zo\u00e9","device":"d1","slot":"push","os":"iOS","token":"t1","muted":true,"created_at":1711359000000}` +
			"\r\n\n" + `{"token":"t2","tenant":"acme","user":{"id":"007"},"device":"d2","slot":"push","platform":"android","muted":null,"x":[1]}`,
	}
}

func TestOrdinaryVariationsReadAlike(t *testing.T) {
	for name, file := range variations(t) {
		rows, _, err := parsed(iotest.OneByteReader(strings.NewReader(file)), Options{})
		assert.NoError(t, err, name)
		assert.Equal(t, sampleRows, rows, name)
	}
}

func TestOptionsSettleWhatTheFileLeavesOpen(t *testing.T) {
	constants := Options{Tenant: "acme", Slot: "push"}
	const undated = " false 0001-01-01T00:00:00Z"
	for _, test := range []struct {
		file    string
		options Options
		want    string
	}{
		{"who,id,token,tenant\nann,1,t,other", Options{Map: map[string]string{"recipient": "WHO", "device": "#2", "tenant": ""}, Tenant: "acme", Slot: "push", Platform: "iPhone"},
			"acme ann 1 push ios t" + undated},
		{"ann;d;t", Options{Columns: []string{"recipient", "device", "token"}, Tenant: "acme", Slot: "push"}, "acme ann d push  t" + undated},
		{"user,os,token\nann,Android,abc", Options{Tenant: "acme", SlotByPlatform: map[string]string{"android": "fcm"}, Slot: "other", DeriveDevice: true},
			"acme ann imported-ba7816bf8f01cfea4141 fcm android abc" + undated},
		{"user,device,token\nNULL,1.2E+11,t", Options{Tenant: "acme", Slot: "push", ExactIDs: true}, "acme NULL 1.2E+11 push  t" + undated},
		{"user,device,token,muted\nzo\xe9,d,t", Options{Tenant: "acme", Slot: "push", ShortRows: true, Encoding: charmap.Windows1252}, "acme zoé d push  t" + undated},
		{"user,device,fid\nann,d,abc", constants, "acme ann d push  fid:abc" + undated},
		{"user,device,fid\nann,d,fid:abc", constants, "acme ann d push  fid:abc" + undated},
		{"user,device,endpoint,p256dh,auth\nann,d,e,p,a", constants, `acme ann d push  {"endpoint":"e","keys":{"p256dh":"p","auth":"a"}}` + undated},
		{"user\tdevice\tsubscription\nann\td\t" + `{"endpoint":"e"}`, constants, `acme ann d push  {"endpoint":"e"}` + undated},
		{`{"user":12345678901234567890,"device":"d","subscription":{"endpoint":"e"}}`, constants, `acme 12345678901234567890 d push  {"endpoint":"e"}` + undated},
		{`{"user":1,"device":"d","endpoint":"e","keys":{"p256dh":"p","auth":"a"}}`, constants, `acme 1 d push  {"endpoint":"e","keys":{"p256dh":"p","auth":"a"}}` + undated},
	} {
		rows, _, err := parsed(strings.NewReader(test.file), test.options)
		assert.NoError(t, err, test.file)
		assert.Equal(t, []string{test.want}, rows)
	}
}

func TestABadRowIsRefusedAloneAndNotQuoted(t *testing.T) {
	const object = `{"tenant":"a","user":"u","device":"d","slot":"s","token":"t"}`
	for row, want := range map[string]string{
		"a,1.23E+11,d,s,ios,?,t,":                         "recipient looks reformatted.*--exact-ids",
		"a,u,12.0,s,ios,?,t,":                             "device looks reformatted",
		"a,NULL,d,s,ios,?,t,":                             "recipient is empty",
		"a,u,?,s,ios,?,t,":                                "device is the token itself",
		"a,zo\xe9,d,s,ios,?,t,":                           "recipient: the text is not UTF-8.*--encoding",
		"a,u,d,s,ios,,t,":                                 "token is empty",
		"a,u,d,s,ios,t,?,":                                "muted must be",
		"a,u,d,s,ios,t,t,?":                               "registered_at is not a time",
		"a,u,d,s,ios,?,t,01/02/2024":                      "registered_at could have.*--date-order",
		"a,u,d,s,ios,?,t,2999-01-01":                      "registered_at is in the future",
		"a,u,d,s,ios,?,t,,?":                              "the row has more cells",
		"a,u,d,s,?":                                       "the row has fewer cells.*--short-rows",
		`a,"u"?,d,s,ios,?,t,`:                             "text follows the closing quote",
		`{"token":"?"`:                                    "the line is not one JSON object",
		`{"token":"?","token":"?"}`:                       "the line is not one JSON object",
		strings.Replace(object, `"u"`, `{"$oid":"1"}`, 1): "recipient is a JSON object",
		object + object:                                   "the line is not one JSON object",
		`{"token":"?"}`:                                   "no column gives the recipient",
		`{"fid":"?","?":1,` + object[1:]:                  "the row has both token and installation_id",
	} {
		first, good := header, "a,u,d,s,,t,,"
		if row[0] == '{' {
			first, good = "\n", object
		}
		rows, layout, err := parsed(strings.NewReader(first+strings.ReplaceAll(row, "?", secret)+"\n"+good), Options{})
		require.NoError(t, err, row)
		require.Len(t, rows, 2, row)
		assert.Regexp(t, "^line 2: "+want, rows[0])
		assert.Equal(t, "a u d s  t false 0001-01-01T00:00:00Z", rows[1])
		assert.NotContains(t, fmt.Sprint(rows, layout), "SECRET")
	}
}

func TestAFileThatCannotBeTrustedIsRefusedWhole(t *testing.T) {
	for _, test := range []struct {
		file    string
		options Options
		want    string
	}{
		{" \n", Options{}, "empty"},
		{"PK\x03\x04\x00", Options{}, "save a workbook as CSV"},
		{"[\n{}\n]", Options{}, "not JSON Lines"},
		{"acme,ann," + secret, Options{}, "no header.*--columns"},
		{"token,owner," + secret, Options{}, `line 1: no column gives the recipient.*\["owner" "#3"\]`},
		{"\ncreated_at,updated_at", Options{}, `line 2: columns #1 \(created_at\) and #2 \(updated_at\).*--map registered_at=`},
		{sample, Options{Tenant: "other"}, "both --tenant and column"},
		{sample, Options{Map: map[string]string{"muted": "mutd"}}, "--map muted names a column that the file lacks"},
		{"{}", Options{Map: map[string]string{"muted": "mutd"}}, "--map muted names a column that the file lacks"},
		{sample, Options{Map: map[string]string{"tokn": "token"}}, "the fields are tenant, "},
		{sampleWith("d1", `"d1`), Options{}, "line 2: a quoted cell is never closed"},
		{sampleWith("d1", `"d1`, "d2", `"d2"`), Options{}, "line 2: text follows the closing quote"},
		{sample + `"` + strings.Repeat("x\n", MaxRowBytes/2+1) + `"`, Options{}, "line 4: a quoted cell is never closed"},
		{sample + strings.Repeat("x", MaxRowBytes+1), Options{}, "line 4 is longer than"},
	} {
		_, _, err := parsed(strings.NewReader(test.file), test.options)
		require.Error(t, err, test.want)
		assert.Regexp(t, test.want, err.Error())
		assert.NotContains(t, err.Error(), "SECRET")
	}
}

func TestTimes(t *testing.T) {
	paris, err := time.LoadLocation("Europe/Paris")
	require.NoError(t, err)
	read := func(text, order string, zone *time.Location) (time.Time, error) {
		return (&parser{Options: Options{DateOrder: order, Zone: zone}, layout: &Layout{}}).time(text)
	}
	want := time.Date(2024, 3, 25, 21, 30, 0, 0, time.UTC)
	for _, text := range []string{
		"2024-03-25T21:30:00Z", "2024-03-25 21:30:00+00", "2024-03-26 03:00:00+05:30", "2024-03-25T18:00:00-0330", "2024-03-25 21:30:00 UTC",
		"2024-03-25 22:30", "2024/3/25 22:30:00.000", "25.03.2024 22:30", "3/25/2024 10:30 PM", "25-Mar-2024 22:30", "March 25th, 2024 at 10:30pm",
		"Mon, 25 Mar 2024 21:30:00 GMT", "Mon Mar 25 2024 22:30:00 GMT+0100 (Central European Standard Time)", "2024-03-25 21:30:00 +0000 UTC",
		"1711402200", "1711402200.0", "1711402200000", "1711402200000000",
	} {
		got, err := read(text, "", paris)
		assert.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	for order, want := range map[string]string{"dmy": "2024-02-01 00:15:00", "mdy": "2024-01-02 00:15:00"} {
		got, err := read("01/02/24 12:15 AM", order, time.UTC)
		assert.NoError(t, err)
		assert.Equal(t, want, got.Format(time.DateTime))
	}
	for text, want := range map[string]error{
		"01/02/2024": errDateOrder, "25/03/24": errDateOrder, "2024-03-25 21:30 CST": errZone, "2024-03-31 02:30": errClocks, "2024-10-27 02:30": errClocks,
		"2024-02-30": errTime, "2024-03-25 25:00": errTime, "45376.9": errTime, "1.7114E+12": errTime, "20240325213000": errTime,
		"0001-01-01T00:00:00Z": nil, "0000-00-00 00:00:00": nil,
	} {
		got, err := read(text, "", paris)
		assert.Equal(t, want, err, text)
		assert.Zero(t, got, text)
	}
}

func FuzzParse(f *testing.F) {
	for _, file := range variations(f) {
		f.Add(file)
	}
	f.Fuzz(func(t *testing.T, file string) {
		previous := 0
		_ = parse(strings.NewReader(file), Options{}, &Layout{}, func(line int, row devices.Imported, refusal error) error {
			require.Greater(t, line, previous)
			if previous = line; refusal == nil {
				require.NotContains(t, []string{row.Tenant, row.Recipient, row.Device, row.Slot, row.Token.Reveal()}, "")
			}
			return nil
		})
	})
}

func FuzzTime(f *testing.F) {
	f.Add("Mon, 25 Mar 2024 9:30:00.5 PM GMT+01:00")
	f.Add("1711402200.5")
	f.Fuzz(func(t *testing.T, text string) {
		p := &parser{Options: Options{Zone: time.UTC}, layout: &Layout{}}
		if first, err := p.time(text); err == nil && first.Year() <= 9999 {
			again, err := p.time(first.Format(time.RFC3339Nano))
			require.NoError(t, err)
			require.Equal(t, first, again)
		}
	})
}
