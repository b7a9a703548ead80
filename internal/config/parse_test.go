package config

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

const sample = `database_url: postgres://app:${PASSWORD}@db/app
keyset_file: keyset.json
nats: {data_dir: /var/nats}
http:
  api_keys:
    - key: ${API_KEY}
      tenants: [0123, no]
authority: {allow_all: true}
retention: ${RETENTION:-24h}
slots:
  ios: &apple
    provider: apns
    key_id: 1e10
    pace: {window: 0s, burst: 2}
  beta:
    <<: *apple
    topic: $${literal} $HOME
`

func parseText(text string) (*File, error) {
	return parse([]byte(text), "/etc/synchint", func(name string) (string, bool) {
		value, set := map[string]string{"PASSWORD": "s3cret", "API_KEY": "a: b # ${PASSWORD}"}[name]
		return value, set
	})
}

func TestOrdinaryVariationsGiveTheSameResult(t *testing.T) {
	ios := Slot{Provider: "apns", KeyID: "1e10", Pace: Pace{Window: new(time.Duration), Burst: new(2)}}
	beta := ios
	beta.Topic = "${literal} $HOME"
	want := &File{DatabaseURL: "postgres://app:s3cret@db/app", KeysetFile: "/etc/synchint/keyset.json", NATS: NATS{DataDir: "/var/nats"},
		HTTP:      HTTP{APIKeys: []APIKey{{Key: "a: b # ${PASSWORD}", Tenants: []string{"0123", "no"}}}},
		Authority: Authority{AllowAll: true}, Retention: 24 * time.Hour, Slots: map[string]Slot{"ios": ios, "beta": beta}}
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	require.NoError(t, err)
	for name, text := range map[string]string{
		"clean":          sample,
		"CRLF":           strings.ReplaceAll(sample, "\n", "\r\n"),
		"BOM":            "\uFEFF" + sample,
		"UTF-16":         utf16,
		"markers":        "# title\n---\n" + sample + "---\n",
		"yes":            strings.Replace(sample, "true", "Yes", 1),
		"empty sections": sample + "delivery:\nedge:\n",
	} {
		got, err := parseText(text)
		require.NoError(t, err, name)
		require.Equal(t, want, got, name)
	}
}

func TestMistakesNameTheLineAndKeyButNoValue(t *testing.T) {
	for text, want := range map[string]string{
		"\ndatabse_url: s3cret":                 "line 2: databse_url is an unknown key; the keys here are database_url, ",
		"slots: {ios: {pace: {windw: 1s}}}":     "slots.ios.pace.windw is an unknown key",
		"authority: {token:s3cret}":             "authority.token is an unknown key",
		"\nretention:\u00a01h\nlog: {}":         "line 2 has a no-break space",
		"log:\n\u00a0\u00a0level: info":         "line 2 has a no-break space",
		"http: {api_keys: [{key: $API_KEY}]}":   "http.api_keys[0].key looks like a variable without its braces",
		"nats: {password: $(PASSWORD)}":         "nats.password looks like a variable",
		"retention: 7d":                         "retention must be a duration",
		"retention: 30":                         "retention must be a duration",
		"delivery: {max_tries: 0}":              "delivery.max_tries must be more than zero",
		"delivery: {max_tries: s3cret}":         "delivery.max_tries must be a whole number",
		"authority: {allow_all: s3cret}":        "authority.allow_all must be true or false",
		"http: {api_keys: s3cret}":              "http.api_keys must be a list",
		"http: {api_keys: [s3cret]}":            "http.api_keys[0] must be a mapping",
		"database_url: ${NOPE}":                 "${NOPE}, which is not set",
		"retention: 1h\nretention: 2h":          "repeated",
		"retention: 1h\n---\ndatabase_url: x":   "second YAML document",
		"http:\n\tlisten: x":                    "indent with spaces",
		"http: {api_keys: [{key: ${API_KEY}}]}": "put quotes",
		"# nothing":                             "no settings",
	} {
		_, err := parseText(text)
		require.ErrorContains(t, err, want, text)
		require.NotContains(t, err.Error(), "s3cret")
	}
}

func TestAliasesCannotExpandWithoutBound(t *testing.T) {
	_, err := parseText("http: {api_keys: [&k {tenants: [" + strings.Repeat("a,", 2000) + "]}" + strings.Repeat(",*k", 2000) + "]}")
	require.ErrorContains(t, err, "past the limit")
}

func FuzzParse(f *testing.F) {
	f.Add(sample)
	f.Add("a: &a [*a]\nslots: &s {x: *s, <<: *s}")
	f.Fuzz(func(t *testing.T, text string) {
		if file, err := parseText(text); err == nil {
			require.GreaterOrEqual(t, file.Retention, time.Duration(0))
			require.GreaterOrEqual(t, file.Delivery.MaxTries, 0)
		}
	})
}
