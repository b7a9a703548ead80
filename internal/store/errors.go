package store

import (
	"errors"
	"fmt"
	"strings"

	"github.com/synchint/synchint/invalidation"
)

// The conditions that callers branch on. The public packages export them under the same names.
var (
	ErrInvalid  = errors.New("invalid input")
	ErrNotFound = errors.New("not found")
	ErrConflict = errors.New("conflict")
	ErrSchema   = errors.New("the synchint schema needs migrating")
)

// Invalid returns an ErrInvalid. The message names the field and the fix.
func Invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrInvalid, fmt.Errorf(format, args...))
}

// CheckIDs takes pairs of a field's name and its id. Checking here as well as in SQL keeps bad
// input from aborting the caller's transaction.
func CheckIDs(pairs ...string) error {
	for i := 0; i < len(pairs); i += 2 {
		if err := invalidation.CheckID(pairs[i], pairs[i+1]); err != nil {
			return Invalid("%w", err)
		}
	}
	return nil
}

// explainSchema adds the fix to an error that says a schema, table or function is missing.
func explainSchema(err error) error {
	if hasCode(err, "3F000", "42P01", "42883") {
		return fmt.Errorf("%w: run `synchint migrate` or call synchint.Migrate: %w", ErrSchema, err)
	}
	return err
}

// PlainText makes outside text safe to store: valid UTF-8, no NUL, at most limit bytes.
func PlainText(text string, limit int) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text[:min(len(text), limit)], ""), "\x00", "")
}
