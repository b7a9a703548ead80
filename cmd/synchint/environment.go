package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/devices"
	"github.com/synchint/synchint/internal/config"
)

// environment is what every subcommand is given. Results go to stdout and remarks to stderr.
type environment struct {
	configPath     string
	stdout, stderr io.Writer
}

func (e *environment) load() (*config.File, error) { return config.Load(e.configPath) }

// withPool calls use with the configured database, migrated or not.
func (e *environment) withPool(ctx context.Context, use func(*config.File, *pgxpool.Pool) error) error {
	file, err := e.load()
	if err != nil {
		return err
	}
	pool, err := file.OpenPool(ctx)
	if err != nil {
		return err
	}
	defer pool.Close()
	return use(file, pool)
}

// withDatabase is withPool for a database that must be migrated.
func (e *environment) withDatabase(ctx context.Context, use func(*config.File, *pgxpool.Pool) error) error {
	return e.withPool(ctx, func(file *config.File, pool *pgxpool.Pool) error {
		if err := synchint.CheckSchema(ctx, pool); err != nil {
			return err
		}
		return use(file, pool)
	})
}

// withRegistry is withDatabase for commands that seal or open tokens.
func (e *environment) withRegistry(ctx context.Context, use func(*config.File, *devices.Registry) error) error {
	return e.withDatabase(ctx, func(file *config.File, pool *pgxpool.Pool) error {
		keyset, keysetErr := file.ReadKeyset()
		slots, err := file.BuildSlots()
		if err = errors.Join(keysetErr, err); err != nil {
			return err
		}
		registry := devices.NewRegistry(pool, keyset, slots)
		if err := registry.CheckKeyset(ctx, keyset); err != nil {
			return err
		}
		return use(file, registry)
	})
}

// jsonFlag is embedded by the commands that have output for scripts.
type jsonFlag struct {
	JSON bool `help:"Print JSON, for scripts."`
}

// printJSON also escapes the controls that encoding/json leaves raw, since ids reach a terminal.
func printJSON[T any](w io.Writer, value T) error {
	encoded, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	var text []byte
	for _, r := range string(encoded) + "\n" {
		if r == '\n' || unicode.IsGraphic(r) {
			text = utf8.AppendRune(text, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			text = fmt.Appendf(text, `\u%04x`, unit)
		}
	}
	_, err = w.Write(text)
	return err
}
