package server

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/synchint/synchint/devices"
	"github.com/synchint/synchint/internal/config"
	"github.com/synchint/synchint/pipeline"
)

// KeysetDelay is how long a running process may take to follow a change to keyset_file.
const KeysetDelay = time.Second

// watchKeyset follows keyset_file, so that rotating keys needs no restart. A file that lacks a key
// still in use is not taken.
func watchKeyset(ctx context.Context, file *config.File, inUse *devices.Keyset, registry *devices.Registry, logger *slog.Logger) {
	pipeline.Loop{Name: "keyset", Logger: logger, Pass: func(ctx context.Context) (time.Duration, error) {
		onDisk, err := file.ReadKeyset()
		if err == nil && (onDisk.Primary() != inUse.Primary() || !slices.Equal(onDisk.IDs(), inUse.IDs())) {
			if err = registry.CheckKeyset(ctx, onDisk); err == nil {
				inUse.Replace(onDisk)
				logger.Info("the keyset has changed", "primary", onDisk.Primary(), "keys", onDisk.IDs())
			}
		}
		if err != nil {
			return 0, fmt.Errorf("keeping the keyset in use: %w", err)
		}
		return KeysetDelay / 4, nil
	}}.Run(ctx)
}
