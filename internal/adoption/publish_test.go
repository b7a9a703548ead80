//go:build adoption

package adoption

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/mod/module"
	"golang.org/x/mod/zip"
)

const modulePath = "github.com/synchint/synchint"

func output(t *testing.T, dir string, args ...string) string {
	var stderr strings.Builder
	command := exec.Command(args[0], args[1:]...)
	command.Dir, command.Stderr = dir, &stderr
	stdout, err := command.Output()
	require.NoError(t, err, stderr.String())
	return strings.TrimSpace(string(stdout))
}

func write(t *testing.T, path, content string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
}

// snapshot copies the checkout, uncommitted work included. Go takes a version's content to be
// fixed, so the version is made from the content.
func snapshot(t *testing.T) (dir, version string) {
	dir, digest := t.TempDir(), sha256.New()
	for name := range strings.Lines(output(t, checkout, "git", "ls-files", "--cached", "--others", "--exclude-standard")) {
		name = strings.TrimSpace(name)
		content, err := os.ReadFile(filepath.Join(checkout, name))
		if errors.Is(err, fs.ErrNotExist) { // deleted, and not yet committed
			continue
		}
		require.NoError(t, err)
		write(t, filepath.Join(dir, name), string(content))
		fmt.Fprintf(digest, "%s %d %s", name, len(content), content)
	}
	evict(t)
	t.Cleanup(func() { evict(t) })
	return dir, fmt.Sprintf("v0.0.0-adoption-%.6x", digest.Sum(nil))
}

// evict takes our module out of the module cache. The tests share the user's, because in another
// every dependency would be compiled afresh.
func evict(t *testing.T) {
	cache := output(t, ".", "go", "env", "GOMODCACHE")
	clone := fmt.Sprintf("cache/vcs/%x*", sha256.Sum256([]byte("git3:https://"+modulePath)))
	for _, pattern := range []string{modulePath + "@*", "cache/download/" + modulePath, clone} {
		paths, err := filepath.Glob(filepath.Join(cache, pattern))
		require.NoError(t, err)
		for _, path := range paths {
			output(t, ".", "chmod", "-R", "u+w", path)
			require.NoError(t, os.RemoveAll(path))
			_ = os.Remove(filepath.Dir(path)) // only if it is empty now
		}
	}
}

// publishZip returns the environment in which go finds the checkout on a module proxy.
func publishZip(t *testing.T) (version string, env []string) {
	dir, version := snapshot(t)
	var archive bytes.Buffer
	require.NoError(t, zip.CreateFromDir(&archive, module.Version{Path: modulePath, Version: version}, dir))
	proxy := t.TempDir()
	for name, content := range map[string]string{"list": version + "\n", version + ".info": fmt.Sprintf(`{"Version": %q}`, version),
		version + ".mod": output(t, dir, "cat", "go.mod") + "\n", version + ".zip": archive.String()} {
		write(t, filepath.Join(proxy, modulePath, "@v", name), content)
	}
	return version, []string{"GOPROXY=file://" + proxy + "," + output(t, ".", "go", "env", "GOPROXY"), "GONOSUMDB=" + modulePath}
}

// publishGit returns the environment in which go clones the checkout from a local repository.
func publishGit(t *testing.T) (version string, env []string) {
	dir, version := snapshot(t)
	git := []string{"git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgSign=false", "-c", "tag.gpgSign=false"}
	for _, step := range []string{"init", "add --all", "commit --message snapshot", "tag " + version} {
		output(t, dir, append(git, strings.Fields(step)...)...)
	}
	return version, []string{"GOPRIVATE=github.com/synchint", "GIT_ALLOW_PROTOCOL=file",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + dir + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + modulePath}
}
