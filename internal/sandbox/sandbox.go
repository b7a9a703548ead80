// Package sandbox runs the real `serve` with nothing to set up: on a scratch PostgreSQL and an
// embedded NATS, against fake providers.
package sandbox

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/devices"
	"github.com/synchint/synchint/internal/config"
	"github.com/synchint/synchint/internal/localpg"
	"github.com/synchint/synchint/internal/server"
	"github.com/synchint/synchint/pipeline"
	"github.com/synchint/synchint/providers"
	"github.com/synchint/synchint/providers/fake"
)

// Options describe the product that the sandbox serves.
type Options struct {
	// Schema is the product's own SQL. It must define the authority, app.may_sync.
	Schema string
	Pace   config.Pace
	// Listen is the address of the API and the console. Empty takes a free loopback port.
	Listen string
	Logger *slog.Logger
}

// Sandbox is a running deployment.
type Sandbox struct {
	server.Process
	// Pool is the product's own.
	Pool   *pgxpool.Pool
	Fakes  Fakes
	APIKey string
}

// Run calls use once the pipeline is ready, and removes everything when it returns.
func Run(ctx context.Context, options Options, use func(context.Context, *Sandbox) error) (err error) {
	postgres, err := localpg.Start(ctx, localpg.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, postgres.Stop()) }()
	folder, err := os.MkdirTemp("", "synchint-sandbox")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)

	s := &Sandbox{APIKey: rand.Text()}
	if s.Fakes, err = StartFakes(folder, fake.Options{}); err != nil {
		return err
	}
	defer s.Fakes.Close()
	file := &config.File{
		KeysetFile: config.Path(filepath.Join(folder, "keyset.json")),
		NATS:       config.NATS{DataDir: config.Path(filepath.Join(folder, "nats"))},
		Edge:       &config.Edge{Listen: freePort},
		HTTP:       config.HTTP{Listen: cmp.Or(options.Listen, freePort), APIKeys: []config.APIKey{{Key: s.APIKey}}},
		Authority:  config.Authority{SQL: "app.may_sync"},
		Slots:      s.Fakes.Slots(options.Pace),
	}
	if file.DatabaseURL, err = postgres.NewDatabase(ctx); err != nil {
		return err
	}
	if s.Pool, err = file.OpenPool(ctx); err != nil {
		return err
	}
	defer s.Pool.Close()
	_, err = s.Pool.Exec(ctx, options.Schema)
	if err = errors.Join(err, synchint.Migrate(ctx, s.Pool), writeKeyset(string(file.KeysetFile))); err != nil {
		return err
	}
	return s.serve(ctx, file, options.Logger, use)
}

const freePort = "127.0.0.1:0"

func writeKeyset(path string) error {
	keyset, err := devices.GenerateKeyset()
	if err != nil {
		return err
	}
	data, err := keyset.Export()
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}

func (s *Sandbox) serve(ctx context.Context, file *config.File, logger *slog.Logger, use func(context.Context, *Sandbox) error) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var group errgroup.Group
	group.Go(func() error {
		defer stop()
		return server.Run(ctx, file, server.Options{Version: "sandbox", Logger: logger, Started: func(process server.Process) {
			s.Process = process
			group.Go(func() error {
				defer stop()
				for s.Service.Ready(ctx) != nil {
					if !pipeline.Sleep(ctx, 20*time.Millisecond) {
						return nil
					}
				}
				return use(ctx, s)
			})
		}})
	})
	return group.Wait()
}

// Enroll gives a device a new token of the slot's fake, and returns the token.
func (s *Sandbox) Enroll(ctx context.Context, name devices.Name, slot string) (string, error) {
	token := s.Fakes[slot].NewToken()
	return token, s.Service.Devices().Enroll(ctx,
		devices.Enrollment{Name: name, Slot: slot, Token: providers.NewToken(token), Platform: s.Fakes[slot].Platform})
}
