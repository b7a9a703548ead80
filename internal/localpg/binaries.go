package localpg

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

var errNoBinaries = errors.New("PostgreSQL's initdb and postgres programs were not found. " +
	"Install them with `sudo apt-get install postgresql` (Debian, Ubuntu) or `brew install postgresql@17` (macOS), " +
	"or set " + EnvURL + " to a running server")

// installFolders are where packages put the server programs, off the PATH.
var installFolders = []string{
	"/usr/lib/postgresql/[1-9][0-9]/bin",
	"/usr/pgsql-[1-9][0-9]/bin",
	"/opt/homebrew/opt/postgresql@*/bin",
	"/usr/local/opt/postgresql@*/bin",
	"/home/linuxbrew/.linuxbrew/opt/postgresql@*/bin",
	"/Applications/Postgres.app/Contents/Versions/latest/bin",
}

// findBinaries returns the first folder with both programs; a client-only package has just initdb.
func findBinaries() (string, error) {
	var folders []string
	if initdb, err := exec.LookPath("initdb"); err == nil {
		if initdb, err = filepath.EvalSymlinks(initdb); err == nil {
			folders = append(folders, filepath.Dir(initdb))
		}
	}
	if out, err := exec.Command("pg_config", "--bindir").Output(); err == nil {
		folders = append(folders, strings.TrimSpace(string(out)))
	}
	for _, pattern := range installFolders {
		versions, _ := filepath.Glob(pattern) // fails only on a malformed pattern
		slices.Reverse(versions)
		folders = append(folders, versions...)
	}
	for _, folder := range folders {
		_, noInitdb := exec.LookPath(filepath.Join(folder, "initdb"))
		_, noPostgres := exec.LookPath(filepath.Join(folder, "postgres"))
		if noInitdb == nil && noPostgres == nil {
			return folder, nil
		}
	}
	return "", errNoBinaries
}

// serverUser is who the programs run as: nil for ourselves, but they refuse to run as root.
func serverUser() (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, fmt.Errorf("PostgreSQL does not run as root, and there is no user to run it as: %w", err)
	}
	uid, badUID := strconv.Atoi(nobody.Uid)
	gid, badGID := strconv.Atoi(nobody.Gid)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, errors.Join(badUID, badGID)
}
