//go:build adoption

package adoption

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/internal/localpg"
	"github.com/synchint/synchint/internal/sandbox"
	"github.com/synchint/synchint/providers/fake"
)

func TestTheIntegrationGuideToTheLetter(t *testing.T) {
	version, env := publishZip(t)
	followGuide(t, version, env)
}

func TestGoInstallAndGoGetFromAGitURL(t *testing.T) {
	version, env := publishGit(t)
	followGuide(t, version, env, "go mod tidy", "go get "+modulePath)
}

// The script stops at the first failure, and stops the serve that the guide leaves running.
// A slow machine may need longer than the guide's sleep for the push.
const (
	prologue = `set -ex; trap 'kill $(jobs -p); wait' EXIT
psql "$DATABASE_URL" -c 'CREATE ROLE app' # the product's role
await_push() { for _ in {1..60}; do synchint explain acme bob | grep 'Accepted by the provider' && return; sleep 1; done; false; }
`
	epilogue = `synchint version
kill $!; wait $!; trap - EXIT
`
)

// followGuide does what docs/integration.md says in an empty folder, but on free ports, with the
// fake APNs, and with any further pairs of old and new text.
func followGuide(t *testing.T, version string, env []string, substitutions ...string) {
	postgres, err := localpg.Start(t.Context(), localpg.Options{Private: true})
	require.NoError(t, err)
	defer func() { require.NoError(t, postgres.Stop()) }()
	databaseURL, err := postgres.NewDatabase(t.Context())
	require.NoError(t, err)
	apns, err := fake.NewAPNs(fake.Options{})
	require.NoError(t, err)
	defer apns.Close()

	folder, home, token := t.TempDir(), t.TempDir(), apns.NewToken()
	write(t, filepath.Join(folder, "apns.p8"), string(apns.KeyPEM))
	write(t, filepath.Join(home, "apns.ca"), string(apns.CAPEM))
	write(t, filepath.Join(home, "psqlrc"), `\set ON_ERROR_STOP on`)
	substitutions = append(substitutions, "127.0.0.1:8080", freeAddress(t), "127.0.0.1:8081", freeAddress(t),
		"com.example.notes", apns.Topic, "ABC123DEFG", apns.KeyID, "DEF123GHIJ", apns.TeamID,
		"key_file: apns.p8", fmt.Sprintf("key_file: apns.p8\n    endpoint: %s\n    ca_file: %s/apns.ca", apns.URL, home))
	for i := 0; i < len(substitutions); i += 2 { // a miss could aim the run at Apple, or at a port in use
		require.True(t, strings.Contains(read(t, "docs/integration.md"), substitutions[i]), "the guide no longer says %q", substitutions[i])
	}

	script := prologue
	for _, b := range blocksOf(t, "docs/integration.md") {
		switch text := strings.NewReplacer(substitutions...).Replace(b.text); {
		case b.file != "":
			write(t, filepath.Join(folder, b.file), text)
		case b.language == "sh":
			script += text
		case b.language == "sql":
			// The Go program alone must have caused the push.
			script += "await_push\npsql \"$DATABASE_URL\" <<'SQL'\n" + text + "SQL\n"
		default:
			require.FailNow(t, "a block is neither saved nor run", text)
		}
	}

	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Minute)
	defer cancel()
	bash := exec.CommandContext(ctx, "bash", "-c", script+epilogue)
	bash.Dir, bash.SysProcAttr = folder, &syscall.SysProcAttr{Setpgid: true}
	bash.Cancel = func() error { return syscall.Kill(-bash.Process.Pid, syscall.SIGKILL) }
	bash.Env = append(append(os.Environ(), env...), "DATABASE_URL="+databaseURL, "DEVICE_TOKEN="+token,
		"GOBIN="+home, "PATH="+home+":"+os.Getenv("PATH"), "PSQLRC="+filepath.Join(home, "psqlrc"))
	printed, err := bash.CombinedOutput()
	t.Log(string(printed))
	require.NoError(t, err)

	for _, want := range []string{"synchint " + version, "Accepted by the provider at", `"subject_prefix":"synchint.inv.acme.bob"`, "\nGRANT\nGRANT\n"} {
		require.True(t, strings.Contains(string(printed), want), "nothing printed %q", want)
	}
	require.Equal(t, 1, apns.Count(token))
	require.Equal(t, 1, apns.Total())
	require.Empty(t, apns.Violations())
}

func freeAddress(t *testing.T) string {
	address, err := sandbox.FreeAddress()
	require.NoError(t, err)
	return address
}
