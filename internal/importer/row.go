package importer

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/synchint/synchint/devices"
	"github.com/synchint/synchint/providers"
	"github.com/synchint/synchint/providers/fcm"
)

var (
	errEncoding = errors.New("the text is not UTF-8; save the file as UTF-8, or name its --encoding, such as windows-1252")

	// reformatted matches 1.23E+11, 123.0, 1,234 and #N/A.
	reformatted = regexp.MustCompile(`^(\d([.,]\d+)?[eE]\+\d+|\d+[.,]0+|\d{1,3}(,\d{3})+|#(N/A|[A-Z/0]+[!?]))$`)
)

// trim also drops the invisible characters that come with pasting and with joining files.
func trim(cell string) string {
	return strings.TrimFunc(cell, func(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' || r == '\u200b' })
}

// clean returns a cell's value, which is empty for a null.
func clean(f field, cell string) string {
	cell = trim(cell)
	if len(cell) >= len(`=""`) && strings.HasPrefix(cell, `="`) && strings.HasSuffix(cell, `"`) { // how exports keep 007 from becoming 7
		return cell[2 : len(cell)-1]
	}
	switch cell {
	case "NULL", "null", `\N`:
		return ""
	case "Null", "(null)", "None", "nil", "undefined", "NaN", "nan", "NaT", "NA", "N/A", "n/a", "#N/A", "-":
		if f > device { // any of these could be an id
			return ""
		}
	}
	return cell
}

// values are a row's cells by field.
type values [fieldCount]string

func (p *parser) row(c columns, cells []string) (row devices.Imported, err error) {
	var v values
	for f := range fieldCount {
		if c[f] == absent || c[f] >= len(cells) {
			continue
		}
		if v[f] = cells[c[f]]; f > device || !p.ExactIDs {
			v[f] = clean(f, v[f])
		}
		if strings.ContainsRune(v[f], unicode.ReplacementChar) { // which also finds invalid bytes
			return row, fmt.Errorf("%s: %w", f, errEncoding)
		}
	}
	secret, err := v.token()
	if err != nil {
		return row, err
	}
	row.Token = providers.NewToken(secret)
	if row.Name, err = p.name(&v); err != nil {
		return row, err
	}
	row.Platform = ParsePlatform(cmp.Or(v[platform], p.Platform))
	if row.Slot = cmp.Or(v[slot], p.SlotByPlatform[string(row.Platform)], p.Slot); row.Slot == "" {
		if row.Platform != "" && !slices.Contains(providers.Platforms(), row.Platform) {
			return row, errors.New("platform must be ios, android or web")
		}
		return row, errors.New("the row has no slot; fill it in, or pass --slot PLATFORM=NAME for the row's platform")
	}
	switch strings.ToLower(v[muted]) {
	case "true", "t", "yes", "y", "on", "1", "1.0":
		row.Muted = true
	case "false", "f", "no", "n", "off", "0", "0.0", "":
	default:
		return row, errors.New("muted must be true or false, yes or no, t or f, or 1 or 0")
	}
	for i, into := range []*time.Time{&row.SuppressedUntil, &row.ExpiresAt, &row.RegisteredAt} {
		f := suppressedUntil + field(i)
		if *into, err = p.time(v[f]); err != nil {
			return row, fmt.Errorf("%s %w", f, err)
		}
	}
	if row.RegisteredAt.After(time.Now()) { // it would replace even a live enrollment
		return row, errors.New("registered_at is in the future; check --timezone and --date-order")
	}
	return row, nil
}

// ParsePlatform knows the usual names of each platform. The registry refuses any other.
func ParsePlatform(name string) providers.Platform {
	switch name = strings.ToLower(name); name {
	case "iphone", "ipad", "ipados":
		return providers.IOS
	case "browser", "webpush", "web push", "web_push":
		return providers.Web
	default:
		return providers.Platform(name)
	}
}

func (p *parser) name(v *values) (devices.Name, error) {
	address := cmp.Or(v[token], v[subscription], v[endpoint], v[installationID])
	v[tenant] = cmp.Or(v[tenant], p.Tenant)
	if v[device] == "" && p.DeriveDevice {
		v[device] = fmt.Sprintf("imported-%.10x", sha256.Sum256([]byte(address)))
	}
	for _, f := range []field{tenant, recipient, device} {
		switch id := v[f]; {
		case id == "":
			return devices.Name{}, fmt.Errorf("%s is empty or null; fill it in", f)
		case id == address:
			return devices.Name{}, fmt.Errorf("%s is the token itself, and ids are not kept secret; map another column, or pass --map device= --derive-device", f)
		case !p.ExactIDs && strings.ContainsAny(id[:1], "{[") && json.Valid([]byte(id)):
			return devices.Name{}, fmt.Errorf("%s is a JSON object or array; name a member, as in --map %[1]s=owner.id, or pass --exact-ids if the id is right", f)
		case !p.ExactIDs && strings.ContainsAny(id, ".,+#") && reformatted.MatchString(id):
			return devices.Name{}, fmt.Errorf("%s looks reformatted by a spreadsheet, like 1.23E+11 or 123.0; export the column as text, or pass --exact-ids if the id is right", f)
		}
	}
	return devices.Name{Tenant: v[tenant], Recipient: v[recipient], Device: v[device]}, nil
}

// token returns the row's address in the form that the registry takes.
func (v *values) token() (string, error) {
	given := absent
	for f := token; f <= endpoint; f++ {
		if v[f] != "" && given != absent {
			return "", fmt.Errorf("the row has both %s and %s; empty one, or ignore its column, as with --map %[2]s=", field(given), f)
		} else if v[f] != "" {
			given = int(f)
		}
	}
	switch f := field(given); f {
	case absent:
		return "", errors.New("token is empty or null; fill it in")
	case installationID:
		return fcm.InstallationPrefix + strings.TrimPrefix(v[f], fcm.InstallationPrefix), nil
	case endpoint:
		var wire struct {
			Endpoint string `json:"endpoint"`
			Keys     struct {
				P256DH string `json:"p256dh"`
				Auth   string `json:"auth"`
			} `json:"keys"`
		}
		wire.Endpoint, wire.Keys.P256DH, wire.Keys.Auth = v[endpoint], v[p256dh], v[auth]
		encoded, err := json.Marshal(wire)
		return string(encoded), err
	default:
		return v[f], nil
	}
}
