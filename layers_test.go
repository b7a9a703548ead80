package synchint_test

import (
	"os/exec"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const module = "github.com/synchint/synchint"

// layers lists the packages from the bottom up. A package imports only from lower rows; the last
// row also imports from itself.
var layers = [][]string{
	{"providers", "authority", "invalidation", "nats/embedded", "internal/localpg"},
	{"providers/fake", "internal/localpg/pgtest"},
	{"pipeline", "providers/apns", "providers/fcm", "providers/expo", "providers/webpush", "providers/providertest",
		"invalidation/revsync", "invalidation/edgeauth"},
	{"internal/store", "nats"},
	{"devices", "internal/livecheck", "internal/metrics"},
	{"stages/*", "outboxrelay", "internal/sweeper"},
	{"."},
	{"cmd/*", "synchinttest", "examples/*", "internal/*", "internal/*/*"},
}

func layerOf(t *testing.T, importPath string) int {
	name := path.Clean("." + strings.TrimPrefix(importPath, module))
	for layer, patterns := range layers {
		for _, pattern := range patterns {
			if matched, _ := path.Match(pattern, name); matched {
				return layer
			}
		}
	}
	require.FailNow(t, "a package is in no layer", name)
	return 0
}

func goList(t *testing.T, args ...string) []string {
	output, err := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...).Output()
	require.NoError(t, err)
	return strings.Split(strings.TrimSpace(string(output)), "\n")
}

func TestPackagesImportOnlyFromLowerLayers(t *testing.T) {
	for _, line := range goList(t, "-f", `{{.ImportPath}} {{join .Deps " "}}`, "./...") {
		packages := strings.Fields(line)
		own := layerOf(t, packages[0])
		for _, dependency := range packages[1:] {
			if strings.HasPrefix(dependency, module) && own < len(layers)-1 {
				require.Less(t, layerOf(t, dependency), own, "%s imports %s", packages[0], dependency)
			}
		}
	}
}

func TestImportersLinkOnlyWhatTheyUse(t *testing.T) {
	for pkg, unwanted := range map[string][]string{
		".":                      {"firebase.google.com", "sideshow/apns2", "nats-io/nats-server", "prometheus"},
		"./invalidation/revsync": {"jackc/pgx", "watermill", "nats-io/nats-server"},
	} {
		linked := strings.Join(goList(t, "-deps", pkg), "\n")
		for _, name := range unwanted {
			require.False(t, strings.Contains(linked, name), "%s links %s", pkg, name)
		}
	}
}
