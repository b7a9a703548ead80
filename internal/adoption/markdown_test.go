// Package adoption uses synchint as the docs tell a newcomer to. The tests that install it from
// outside the checkout need the build tag "adoption".
package adoption

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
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

var link = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)

func TestLinksLeadToFilesAndHeadings(t *testing.T) {
	pages, err := fs.Glob(os.DirFS(checkout), "docs/*.md")
	require.NoError(t, err)
	for _, page := range append(pages, "README.md") {
		for _, match := range link.FindAllStringSubmatch(fence.ReplaceAllString(read(t, page), ""), -1) {
			target := filepath.Join(filepath.Dir(page), cmp.Or(match[1], filepath.Base(page)))
			_, err := os.Stat(filepath.Join(checkout, target))
			require.NoError(t, err, page)
			if anchor := match[2]; anchor != "" {
				heading := regexp.MustCompile(`(?mi)^#+ \W*` + strings.ReplaceAll(regexp.QuoteMeta(anchor), "-", `\W+`) + `\W*$`)
				require.True(t, heading.MatchString(read(t, target)), "%s links to %s#%s", page, target, anchor)
			}
		}
	}
}
