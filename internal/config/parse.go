package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// maxValues bounds what aliases can expand to.
const maxValues = 200_000

// parser fills a File from YAML nodes. The library's own decoding would quote values, which may be
// secrets, and could not expand variables in values alone. Errors give the line and the key instead.
type parser struct {
	folder string
	lookup func(string) (string, bool)
	values int
}

func parse(data []byte, folder string, lookup func(string) (string, bool)) (_ *File, err error) {
	defer func() { // YAML takes this for a letter, so the error that it causes makes no sense to the eye
		if before, _, found := bytes.Cut(data, []byte("\u00a0")); found && err != nil {
			err = fmt.Errorf("%w\nline %d has a no-break space, as pasted text often does; type a plain one", err, bytes.Count(before, []byte("\n"))+1)
		}
	}()
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf(`%w (save as UTF-8, indent with spaces, and put quotes round "${VAR}" inside braces)`, err)
		}
		if content := document.Content[0]; !isNull(content) && root != nil {
			return nil, fmt.Errorf("line %d: a second YAML document would be ignored; remove the --- before it", content.Line)
		} else if !isNull(content) {
			root = content
		}
	}
	if root == nil {
		return nil, errors.New("the file has no settings; it needs at least database_url")
	}
	file := &File{}
	return file, (&parser{folder: folder, lookup: lookup}).decode(root, "", reflect.ValueOf(file).Elem())
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

func problem(node *yaml.Node, key, format string, args ...any) error {
	if key == "" {
		key = "the file"
	}
	return fmt.Errorf("line %d: %s %s", node.Line, key, fmt.Sprintf(format, args...))
}

func (p *parser) decode(node *yaml.Node, key string, into reflect.Value) error {
	if p.values++; p.values > maxValues {
		return problem(node, key, "is past the limit of %d values", maxValues)
	}
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if isNull(node) && into.Kind() != reflect.Slice {
		return nil
	}
	optional := into.Kind() == reflect.Pointer
	if optional {
		into.Set(reflect.New(into.Type().Elem()))
		into = into.Elem()
	}
	switch into.Kind() {
	case reflect.Struct, reflect.Map:
		return p.mapping(node, key, into)
	case reflect.Slice:
		return p.sequence(node, key, into)
	default:
		return p.scalar(node, key, into, optional)
	}
}

func (p *parser) mapping(node *yaml.Node, key string, into reflect.Value) error {
	if node.Kind != yaml.MappingNode {
		return problem(node, key, "must be a mapping of keys to values, with a space after each colon")
	}
	var entries map[string]yaml.Node
	if err := node.Decode(&entries); err != nil { // resolves << and refuses a repeated key
		return problem(node, key, "has a repeated or malformed key: %v", err)
	}
	if into.Kind() == reflect.Map {
		into.Set(reflect.MakeMap(into.Type()))
	}
	var problems []error
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		value, inner := entries[name], strings.TrimPrefix(key+"."+name, ".")
		if into.Kind() == reflect.Map {
			element := reflect.New(into.Type().Elem()).Elem()
			problems = append(problems, p.decode(&value, inner, element))
			into.SetMapIndex(reflect.ValueOf(name), element)
		} else if index := slices.Index(keysOf(into.Type()), name); index >= 0 {
			problems = append(problems, p.decode(&value, inner, into.Field(index)))
		} else {
			// With no space after the colon, the "key" holds the value too.
			shown, _, _ := strings.Cut(inner, ":")
			problems = append(problems, problem(&value, shown, "is an unknown key; the keys here are %s", strings.Join(keysOf(into.Type()), ", ")))
		}
	}
	return errors.Join(problems...)
}

func keysOf(structType reflect.Type) (keys []string) {
	for field := range structType.Fields() {
		keys = append(keys, field.Tag.Get("yaml"))
	}
	return keys
}

// sequence keeps an empty list apart from an absent one: "tenants:" must not mean all tenants.
func (p *parser) sequence(node *yaml.Node, key string, into reflect.Value) error {
	if node.Kind != yaml.SequenceNode && !isNull(node) {
		return problem(node, key, "must be a list, such as [a, b]")
	}
	into.Set(reflect.MakeSlice(into.Type(), len(node.Content), len(node.Content)))
	for i, item := range node.Content {
		if err := p.decode(item, fmt.Sprintf("%s[%d]", key, i), into.Index(i)); err != nil {
			return err
		}
	}
	return nil
}

// scalar takes text as it is written, so that an id such as 0123 or 1e5 is not read as a number.
// Zero is allowed only where it has a meaning, since elsewhere it would silently mean the default.
func (p *parser) scalar(node *yaml.Node, key string, into reflect.Value, zeroAllowed bool) error {
	if node.Kind != yaml.ScalarNode {
		return problem(node, key, "must be a single value")
	}
	if unbraced.MatchString(node.Value) { // taken as text, it would be a key or password that anyone can guess
		return problem(node, key, "looks like a variable without its braces; write ${NAME}")
	}
	text, err := p.expand(node.Value)
	if err != nil {
		return problem(node, key, "%v", err)
	}
	switch into.Interface().(type) {
	case string:
		into.SetString(text)
		return nil
	case Path:
		if len(text) > 1024 || pastedContent.MatchString(text) {
			return problem(node, key, "must be the name of a file, not its content")
		}
		if text != "" && !filepath.IsAbs(text) {
			text = filepath.Join(p.folder, text)
		}
		into.SetString(text)
		return nil
	case bool:
		if yaml.Unmarshal([]byte(text), into.Addr().Interface()) != nil {
			return problem(node, key, "must be true or false")
		}
		return nil
	case time.Duration:
		duration, err := time.ParseDuration(text)
		if err != nil {
			return problem(node, key, "must be a duration with a unit of ms, s, m or h, such as 30s or 168h")
		}
		into.SetInt(int64(duration))
	default:
		number, err := strconv.ParseInt(text, 10, into.Type().Bits())
		if err != nil {
			return problem(node, key, "must be a whole number in plain digits")
		}
		into.SetInt(number)
	}
	if into.Int() <= 0 && !zeroAllowed {
		return problem(node, key, "must be more than zero; leave it out for the default")
	}
	return nil
}

// pastedContent is PEM (plain or in base64), JSON or a NATS seed. In place of a file's name it would
// be quoted back by whatever fails to open it.
var pastedContent = regexp.MustCompile(`-----BEGIN|^LS0tLS1|\{\s*"|^S[A-Z2-7]{57}\s*$`)

var unbraced = regexp.MustCompile(`^(\$[A-Z_][A-Z0-9_]*|\$\([A-Z_][A-Z0-9_]*\)|%[A-Z_][A-Z0-9_]*%)$`)

var variable = regexp.MustCompile(`\$\$\{|\$\{([A-Za-z_][A-Za-z0-9_]*)(:-[^}]*)?\}`)

// expand replaces ${VAR} and ${VAR:-default}. $${ is a literal ${, and any other $ is left alone.
func (p *parser) expand(text string) (expanded string, err error) {
	expanded = variable.ReplaceAllStringFunc(text, func(match string) string {
		parts := variable.FindStringSubmatch(match)
		name, fallback := parts[1], parts[2]
		if name == "" {
			return "${"
		}
		value, set := p.lookup(name)
		if value == "" && fallback != "" {
			return fallback[len(":-"):]
		}
		if !set {
			err = fmt.Errorf("uses ${%s}, which is not set in the environment", name)
		}
		return value
	})
	return expanded, err
}
