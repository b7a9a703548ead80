// Package importer enrolls the devices of a CSV or JSON Lines file.
//
// An import has two steps. Read goes through the file once: it seals each row, compares it with the
// database and sets it aside on disk, then works out which rows are the newest for their device and
// their token. Store writes those. No two of them share a device or a token, so the result depends
// on neither their order nor the timing, and a dry run is simply Read without Store.
//
// No error or report quotes a cell, since any cell may be a misplaced token.
package importer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/text/encoding"

	"github.com/synchint/synchint/devices"
)

const (
	// MaxRows bounds the memory that finding the newest rows takes, at about 50 bytes a row.
	MaxRows = 20_000_000
	// writers is how many connections Store uses.
	writers = 2
)

// Options say how to read a file. The zero value reads a UTF-8 file with a header and every column.
type Options struct {
	// Map names the column of a field, or gives its position as "#3". An empty name means none.
	Map map[string]string
	// Columns stands in for the header of a CSV file that has none.
	Columns []string
	// Tenant, Slot and Platform are for rows that give none.
	Tenant, Slot, Platform string
	// SlotByPlatform comes before Slot.
	SlotByPlatform map[string]string
	// DeriveDevice names a device by a hash of its token, if its row does not name it.
	DeriveDevice bool
	// ExactIDs keeps ids that look padded, null or reformatted by a spreadsheet.
	ExactIDs bool
	// ShortRows takes cells that are missing from the end of a row as empty.
	ShortRows bool
	// DateOrder is "dmy" or "mdy". Without it a date that could be either is refused.
	DateOrder string
	// Zone is that of times that name none. Nil means UTC.
	Zone *time.Location
	// Encoding is that of a file with no byte order mark. Nil means UTF-8.
	Encoding encoding.Encoding
	// Refused, if set, is called for each refused row, in order.
	Refused func(line int, cause string) error
}

// Import is a file that has been read, and not yet stored. Close it.
type Import struct {
	Report   Report
	registry *devices.Registry
	spool    *spool
	fates    []fate
}

// Read reads the whole input, and changes nothing in the database.
func Read(ctx context.Context, registry *devices.Registry, input io.Reader, options Options) (*Import, error) {
	spool, err := newSpool()
	if err != nil {
		return nil, err
	}
	im := &Import{registry: registry, spool: spool}
	var claims claims
	batches := make(chan []devices.Sealed, 4)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(batches)
		return im.seal(ctx, input, options, batches)
	})
	group.Go(func() error {
		for batch := range batches {
			standings, err := registry.Standings(ctx, batch)
			if err != nil {
				return err
			}
			for i := range batch {
				claims.add(&batch[i], standings[i])
			}
			if err := spool.write(batch); err != nil {
				return err
			}
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return nil, errors.Join(err, im.Close())
	}
	im.fates, im.Report.Tied = claims.settle()
	im.Report.count(im.fates)
	return im, nil
}

// seal sends on the good rows in batches, and reports the rest.
func (im *Import) seal(ctx context.Context, input io.Reader, options Options, batches chan<- []devices.Sealed) error {
	batch := make([]devices.Sealed, 0, devices.MaxImport)
	flush := func() error {
		select {
		case batches <- batch:
			batch = make([]devices.Sealed, 0, devices.MaxImport)
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	err := parse(input, options, &im.Report.Layout, func(line int, row devices.Imported, refusal error) error {
		if im.Report.Rows++; im.Report.Rows > MaxRows {
			return fmt.Errorf("line %d: a file holds at most %d rows; split it by tenant", line, MaxRows)
		}
		var sealed devices.Sealed
		if refusal == nil {
			sealed, refusal = im.registry.Seal(row)
		}
		if refusal != nil {
			if cause := im.Report.refuse(line, refusal); options.Refused != nil {
				return errors.Join(options.Refused(line, cause), ctx.Err())
			}
			return ctx.Err()
		}
		if batch = append(batch, sealed); len(batch) == devices.MaxImport {
			return flush()
		}
		return nil
	})
	if err != nil || len(batch) == 0 {
		return err
	}
	return flush()
}

// Store writes the rows, calling progress from several goroutines with the number written since
// the last call. Each batch commits, so importing the file again resumes.
func (im *Import) Store(ctx context.Context, progress func(done int)) error {
	var overtaken atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(writers)
	fates := im.fates
	err := im.spool.each(func(batch []devices.Sealed) error {
		enroll, moved := having(enrolls, batch, fates), having(lostToken, batch, fates)
		fates = fates[len(batch):]
		if len(enroll) > 0 {
			group.Go(func() error {
				stored, err := im.registry.ImportSealed(ctx, enroll)
				if err == nil {
					overtaken.Add(int64(len(slices.DeleteFunc(stored, func(stored bool) bool { return stored }))))
					progress(len(enroll))
				}
				return err
			})
		}
		if len(moved) > 0 {
			group.Go(func() error { return im.registry.ImportMoved(ctx, moved) })
		}
		return ctx.Err()
	})
	if storeErr := group.Wait(); storeErr != nil {
		return storeErr
	}
	// These devices enrolled or were removed since Read.
	im.Report.Enrolled -= int(overtaken.Load())
	im.Report.Unchanged += int(overtaken.Load())
	return err
}

func having(wanted fate, batch []devices.Sealed, fates []fate) []devices.Sealed {
	var rows []devices.Sealed
	for i := range batch {
		if fates[i] == wanted {
			rows = append(rows, batch[i])
		}
	}
	return rows
}

// Close frees the rows that were set aside.
func (im *Import) Close() error { return im.spool.file.Close() }
