package embedded

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// claimDataDir locks the folder, which NATS does not: two servers would corrupt each other's
// streams. The kernel frees the lock of a process that is killed.
func claimDataDir(dir string) (claimed string, release func(), err error) {
	if dir == "" {
		dir, err = os.MkdirTemp("", "synchint-nats-")
		return dir, func() { _ = os.RemoveAll(dir) }, err
	}
	var lock *os.File
	if err = os.MkdirAll(dir, 0o700); err == nil {
		lock, err = os.OpenFile(filepath.Join(dir, "lock"), os.O_CREATE|os.O_RDWR, 0o600)
	}
	if err != nil {
		return "", nil, fmt.Errorf("%w; name a folder that this user can write", err)
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		lock.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return "", nil, fmt.Errorf("%s is in use by another embedded NATS; stop that one, or connect to it with nats.url", dir)
		}
		return "", nil, fmt.Errorf("lock %s: %w", dir, err)
	}
	return dir, func() { lock.Close() }, nil
}
