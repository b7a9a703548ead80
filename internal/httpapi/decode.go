package httpapi

import (
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/synchint/synchint/internal/store"
)

// encoding/json would silently turn invalid UTF-8 and lone surrogates into U+FFFD, and so one id
// into another. It would also take a repeated field, and a field in the wrong case.
var jsonFormat = huma.Format{Marshal: huma.DefaultJSONFormat.Marshal, Unmarshal: decode}

// decode words its own errors, because the library's quote the input.
func decode(data []byte, into any) error {
	err := json.Unmarshal(data, into, json.RejectUnknownMembers(true))
	if err == nil {
		return nil
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		switch {
		case errors.Is(err, jsontext.ErrDuplicateName):
			return fmt.Errorf("%s appears twice; send it once", fieldAt(syntax.JSONPointer))
		case errors.Is(err, io.ErrUnexpectedEOF):
			return errors.New("the body ends before its JSON does; send one whole JSON object")
		default:
			return fmt.Errorf("%s is not valid JSON at byte %d; send one JSON object in UTF-8, with nothing after it",
				fieldAt(syntax.JSONPointer), syntax.ByteOffset)
		}
	}
	semantic, ok := errors.AsType[*json.SemanticError](err)
	switch {
	case !ok:
		return errors.New("the body must be one JSON object")
	case errors.Is(err, json.ErrUnknownName):
		return fmt.Errorf("%s is not a field of this request; /openapi.json lists them", fieldAt(semantic.JSONPointer))
	default:
		return fmt.Errorf("%s must be %s", fieldAt(semantic.JSONPointer), describe(semantic.GoType))
	}
}

func describe(wanted reflect.Type) string {
	switch wanted {
	case reflect.TypeFor[revision]():
		return revisionForm
	case reflect.TypeFor[recipients]():
		return recipientsForm
	case reflect.TypeFor[time.Time]():
		return `an RFC 3339 time such as "2030-01-31T09:00:00Z"`
	case reflect.TypeFor[string]():
		return "a string"
	case reflect.TypeFor[bool]():
		return "true or false"
	case reflect.TypeFor[int32]():
		return "a whole number"
	default:
		return "a JSON object"
	}
}

// fieldAt writes a JSON pointer as origin.device or recipients[3].
func fieldAt(pointer jsontext.Pointer) (field string) {
	for step := range pointer.Tokens() {
		if _, err := strconv.ParseUint(step, 10, 24); err == nil && field != "" {
			field += "[" + step + "]"
		} else if field != "" {
			field += "." + fieldName(step)
		} else {
			field = fieldName(step)
		}
		if len(field) > 100 {
			break
		}
	}
	if field == "" {
		return "the body"
	}
	return field
}

var plainName = regexp.MustCompile(`^[A-Za-z_-]{1,24}$`)

// fieldName repeats a name only if it looks like one, since a token may have been sent in its place.
func fieldName(name string) string {
	if plainName.MatchString(name) {
		return name
	}
	return "(a name not shown)"
}

// revision is a string because JavaScript rounds numbers above 2^53.
type revision string

const revisionForm = `a decimal string from "0" to "18446744073709551615", in quotes, with no sign or leading zero`

// Schema implements huma.SchemaProvider.
func (revision) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{Type: huma.TypeString, Pattern: `^(0|[1-9][0-9]{0,19})$`, Examples: []any{"7"}}
}

func (r revision) parse() (uint64, error) {
	number, err := strconv.ParseUint(string(r), 10, 64)
	if err != nil || strconv.FormatUint(number, 10) != string(r) {
		return 0, store.Invalid("revision must be %s", revisionForm)
	}
	return number, nil
}

// recipients is nil if the field is missing. Decoding stops at the first id too many, since a body
// of short ids would otherwise take several times its size.
type recipients []string

var (
	recipientsForm = fmt.Sprintf("a list of at most %d ids, each a string and none null; [] notifies nobody", store.MaxRecipients)
	errRecipients  = errors.New(recipientsForm)
)

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (r *recipients) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	*r = recipients{}
	for opened := false; ; opened = true {
		switch token, err := decoder.ReadToken(); {
		case err != nil:
			return err
		case !opened && token.Kind() == '[':
		case opened && token.Kind() == '"' && len(*r) < store.MaxRecipients:
			*r = append(*r, token.String())
		case opened && token.Kind() == ']':
			return nil
		default:
			return errRecipients
		}
	}
}
