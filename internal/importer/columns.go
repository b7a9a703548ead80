package importer

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

type field int

const (
	tenant field = iota
	recipient
	device
	slot
	platform
	token
	installationID
	subscription
	endpoint
	p256dh
	auth
	muted
	suppressedUntil
	expiresAt
	registeredAt
	fieldCount
)

// spellings has each field's name, then the other headers that are taken for it.
var spellings = [fieldCount][]string{
	tenant:          {"tenant", "tenant_id", "org_id", "organization_id", "organisation_id", "workspace_id"},
	recipient:       {"recipient", "recipient_id", "user", "user_id", "uid"},
	device:          {"device", "device_id", "device_uuid", "device_identifier"},
	slot:            {"slot", "slot_name"},
	platform:        {"platform", "os", "device_platform", "device_os"},
	token:           {"token", "push_token", "device_token", "registration_token", "registration_id", "apns_token", "fcm_token", "expo_token", "expo_push_token"},
	installationID:  {"installation_id", "fid", "firebase_installation_id"},
	subscription:    {"subscription", "push_subscription", "subscription_json", "web_push_subscription"},
	endpoint:        {"endpoint", "push_endpoint"},
	p256dh:          {"p256dh", "p256dh_key", "keys.p256dh"},
	auth:            {"auth", "auth_key", "auth_secret", "keys.auth"},
	muted:           {"muted", "is_muted", "mute"},
	suppressedUntil: {"suppressed_until", "snoozed_until", "muted_until"},
	expiresAt:       {"expires_at", "expires", "expiry", "expiration_time"},
	registeredAt:    {"registered_at", "registered", "enrolled_at", "updated_at", "updated", "created_at", "created", "inserted_at", "date_created", "last_seen", "last_seen_at", "timestamp"},
}

func (f field) String() string { return spellings[f][0] }

// Fields lists what a column can be mapped to.
func Fields() (names []string) {
	for f := range fieldCount {
		names = append(names, f.String())
	}
	return names
}

var fieldsBySpelling = func() map[string]field {
	fields := map[string]field{}
	for f := range fieldCount {
		for _, spelling := range spellings[f] {
			fields[fold(spelling)] = f
		}
	}
	return fields
}()

// fold makes user_id, userId and "User ID" the same.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

// maxNameBytes bounds the name of a column that is printed or looked into.
const maxNameBytes = 64

// plainName is words too short to be a secret, the shortest of which has 22 random characters.
var plainName = regexp.MustCompile(`^[\pL\d]{1,20}$|^(\p{Lu}?\p{Ll}{1,14}|\p{Lu}{1,14})([_ .](\p{Lu}?\p{Ll}{1,14}|\p{Lu}{1,14}))*$`)

// label names a column by its position unless its header is surely not a token.
func label(header []string, column int) string {
	name := trim(header[column])
	if _, known := fieldsBySpelling[fold(name)]; len(name) <= maxNameBytes && (known || plainName.MatchString(name)) {
		return name
	}
	return position(column)
}

func position(column int) string { return "#" + strconv.Itoa(column+1) }

// names reports whether a value of Map means this column.
func names(wanted string, header []string, column int) bool {
	if strings.HasPrefix(wanted, "#") {
		return wanted == position(column)
	}
	return fold(wanted) != "" && fold(wanted) == fold(header[column])
}

func (p *parser) isMapped(header []string, column int) bool {
	for _, wanted := range p.Map {
		if names(wanted, header, column) {
			return true
		}
	}
	return false
}

// countKnown ignores positions, which any line has.
func (p *parser) countKnown(cells []string) (count int) {
	for _, cell := range cells {
		_, known := fieldsBySpelling[fold(cell)]
		for _, wanted := range p.Map {
			known = known || fold(cell) != "" && fold(cell) == fold(wanted) && wanted[0] != '#'
		}
		if known {
			count++
		}
	}
	return count
}

// columns holds the position of each field's cell, or absent.
type columns [fieldCount]int

const absent = -1

// bind finds each field's column, and notes it in the layout.
func (p *parser) bind(header []string) (bound columns, err error) {
	var candidates [fieldCount][]int
	for column, name := range header {
		f, known := fieldsBySpelling[fold(name)]
		if _, overridden := p.Map[f.String()]; known && !overridden && !p.isMapped(header, column) {
			candidates[f] = append(candidates[f], column)
		}
	}
	constants := [fieldCount]bool{tenant: p.Tenant != "", slot: p.Slot != "" || len(p.SlotByPlatform) > 0, platform: p.Platform != ""}
	for f := range fieldCount {
		wanted, mapped := p.Map[f.String()]
		found := candidates[f]
		for column := range header {
			if mapped && names(wanted, header, column) {
				found = append(found, column)
			}
		}
		if exact := slices.DeleteFunc(slices.Clone(found), func(c int) bool { return fold(header[c]) != fold(f.String()) }); len(exact) > 0 {
			found = exact
		}
		switch {
		case len(found) == 0:
			bound[f] = absent
		case len(found) > 1:
			return bound, fmt.Errorf("columns %s (%s) and %s (%s) could both be %s; choose with --map %[5]s=COLUMN",
				position(found[0]), label(header, found[0]), position(found[1]), label(header, found[1]), f)
		case constants[f] && !mapped:
			return bound, fmt.Errorf("both --%s and column %q give the %[1]s; drop the flag, ignore the column with --map %[1]s=, "+
				"or fill only its empty cells with --map %[1]s=COLUMN", f, label(header, found[0]))
		default:
			bound[f], p.layout.Mapping[f.String()] = found[0], label(header, found[0])
		}
	}
	for column := range header {
		if slices.Contains(bound[:], column) || len(p.layout.Ignored) == maxIgnored || isPartOfBound(header, column, bound) {
			continue
		}
		if name := label(header, column); !slices.Contains(p.layout.Ignored, name) {
			p.layout.Ignored = append(p.layout.Ignored, name)
		}
	}
	return bound, nil
}

// isPartOfBound reports whether a JSON member is inside one that is used, or holds one.
func isPartOfBound(header []string, column int, bound columns) bool {
	return slices.ContainsFunc(bound[:], func(used int) bool {
		return used != absent && (strings.HasPrefix(header[column], header[used]+".") || strings.HasPrefix(header[used], header[column]+"."))
	})
}

func (p *parser) checkRequired(c columns) error {
	var problem string
	switch {
	case max(c[token], c[installationID], c[subscription], c[endpoint]) == absent:
		problem = "no column gives the token; pass --map token=COLUMN, or map subscription, endpoint or installation_id"
	case c[recipient] == absent:
		problem = "no column gives the recipient; pass --map recipient=COLUMN"
	case c[tenant] == absent && p.Tenant == "":
		problem = "no column gives the tenant; pass --tenant NAME or --map tenant=COLUMN"
	case c[device] == absent && !p.DeriveDevice:
		problem = "no column gives the device; pass --map device=COLUMN, or --derive-device to name each after its token"
	case c[slot] == absent && p.Slot == "" && len(p.SlotByPlatform) == 0:
		problem = "no column gives the slot; pass --slot NAME, --slot PLATFORM=NAME for each platform, or --map slot=COLUMN"
	default:
		return nil
	}
	if p.layout.Format == "csv" && len(p.layout.Ignored) > 0 {
		return fmt.Errorf("%s; the unused columns are %q", problem, p.layout.Ignored)
	}
	return errors.New(problem)
}
