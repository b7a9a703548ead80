package config

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func page(t *testing.T, name string) string {
	text, err := os.ReadFile(filepath.Join("../../docs", name))
	require.NoError(t, err)
	return string(text)
}

// configPages describe the file between them.
var configPages = []string{"configuration.md", "edge-access.md", "providers.md"}

func TestTheDocumentedYAMLParses(t *testing.T) {
	for _, name := range configPages[:2] {
		blocks := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(page(t, name), -1)
		require.NotEmpty(t, blocks, name)
		for _, block := range blocks {
			file, err := parse([]byte(block[1]), ".", func(string) (string, bool) { return "set", true })
			require.NoError(t, err, name)
			require.NoError(t, file.CheckNATS(), name)
		}
	}
}

func TestEveryKeyIsDocumented(t *testing.T) {
	var docs string
	for _, name := range configPages {
		docs += page(t, name)
	}
	var walk func(reflect.Type)
	walk = func(section reflect.Type) {
		switch section.Kind() {
		case reflect.Pointer, reflect.Slice, reflect.Map:
			walk(section.Elem())
		case reflect.Struct:
			for field := range section.Fields() {
				key := field.Tag.Get("yaml")
				asCode := regexp.MustCompile("[`.]" + key + "[`.:[]|[ {\n]" + key + ": ")
				assert.True(t, asCode.MatchString(docs), "%s of %s is in none of %s", key, section.Name(), configPages)
				walk(field.Type)
			}
		}
	}
	walk(reflect.TypeFor[File]())
}
