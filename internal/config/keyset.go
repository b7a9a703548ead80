package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/synchint/synchint/devices"
)

// ReadKeyset reads keyset_file.
func (f *File) ReadKeyset() (*devices.Keyset, error) {
	if f.KeysetFile == "" {
		return nil, errors.New("keyset_file is required; make one with `synchint keygen > keyset.json`")
	}
	data, err := f.KeysetFile.read("keyset_file")
	if err != nil {
		return nil, err
	}
	keyset, err := devices.ParseKeyset(data)
	if err != nil {
		return nil, fmt.Errorf("keyset_file %s: %w", f.KeysetFile, err)
	}
	return keyset, nil
}

// EditKeyset replaces keyset_file with what edit makes of it. A lost key loses its tokens, so the
// file is never seen half written, and two edits cannot overwrite each other.
func (f *File) EditKeyset(edit func(*devices.Keyset) (*devices.Keyset, error)) (*devices.Keyset, error) {
	if _, err := f.ReadKeyset(); err != nil {
		return nil, err
	}
	path, err := filepath.EvalSymlinks(string(f.KeysetFile))
	if err != nil {
		return nil, err
	}
	draft, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, fmt.Errorf("keyset_file: %w; its folder must be writable, and if no other edit is running, delete the .new file", err)
	}
	keyset, err := f.writeEdited(draft, edit)
	if err = errors.Join(err, draft.Close()); err == nil {
		err = os.Rename(draft.Name(), path)
	}
	if err != nil {
		return nil, errors.Join(err, os.Remove(draft.Name()))
	}
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	return keyset, folder.Sync()
}

func (f *File) writeEdited(draft *os.File, edit func(*devices.Keyset) (*devices.Keyset, error)) (*devices.Keyset, error) {
	keyset, err := f.ReadKeyset() // again, now that the draft keeps other edits out
	if err != nil {
		return nil, err
	}
	if keyset, err = edit(keyset); err != nil {
		return nil, err
	}
	data, err := keyset.Export()
	if err != nil {
		return nil, err
	}
	old, err := os.Stat(string(f.KeysetFile))
	if err != nil {
		return nil, err
	}
	// The service's user must still be able to read it after root has rotated it.
	owner := old.Sys().(*syscall.Stat_t)
	_, err = draft.Write(data)
	return keyset, errors.Join(err, draft.Chown(int(owner.Uid), int(owner.Gid)), draft.Chmod(old.Mode()), draft.Sync())
}
