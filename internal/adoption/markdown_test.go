// Package adoption uses synchint as the docs tell a newcomer to. The tests that install it from
// outside the checkout need the build tag "adoption".
package adoption

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
)

const checkout = "../.."

// block is a fenced block of a page. A name after its language is the file to save it as.
type block struct{ language, file, text string }

var fence = regexp.MustCompile("(?ms)^```(\\w+) ?(\\S*)\n(.*?)^```$")

func blocksOf(t *testing.T, page string) (blocks []block) {
	for _, match := range fence.FindAllStringSubmatch(read(t, page), -1) {
		blocks = append(blocks, block{match[1], match[2], match[3]})
	}
	require.NotEmpty(t, blocks, page)
	return blocks
}

func read(t *testing.T, name string) string {
	content, err := os.ReadFile(filepath.Join(checkout, name))
	require.NoError(t, err)
	return string(content)
}
