package importer

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/synchint/synchint/devices"
)

// spool keeps sealed rows in a temporary file that has no name, so not even a crash leaves it behind.
type spool struct {
	file    *os.File
	encoder *gob.Encoder
}

func newSpool() (*spool, error) {
	file, err := os.CreateTemp("", "synchint-import-")
	if err != nil {
		return nil, spoolError(err)
	}
	return &spool{file, gob.NewEncoder(file)}, spoolError(os.Remove(file.Name()))
}

func spoolError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w; set TMPDIR to a writable folder with room for twice the file", err)
}

func (s *spool) write(batch []devices.Sealed) error { return spoolError(s.encoder.Encode(batch)) }

// each visits the batches in the order that they were written.
func (s *spool) each(visit func([]devices.Sealed) error) error {
	if _, err := s.file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	for decoder := gob.NewDecoder(s.file); ; {
		var batch []devices.Sealed
		if err := decoder.Decode(&batch); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := visit(batch); err != nil {
			return err
		}
	}
}
