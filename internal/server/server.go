// Package server is `synchint serve`: it builds a process from a configuration file and runs it.
package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/internal/config"
	"github.com/synchint/synchint/internal/telemetry"
	"github.com/synchint/synchint/pipeline"
)

// stageHTTP is the API and the console. Health is served whatever the stages.
const stageHTTP = "http"

// StageNames lists what Options.Stages may name.
func StageNames() []string { return append(synchint.StageNames(), stageHTTP) }

// Options are what the command line adds to the file.
type Options struct {
	// Stages to run. Empty means all.
	Stages  []string
	Version string
	Logger  *slog.Logger
	// Started, if set, is called once the process is built and listening.
	Started func(Process)

	// rehearsal, if set, is called in place of running the process.
	rehearsal func(Process) error
}

// Process is what a caller in the same program may use while Run runs.
type Process struct {
	Service *synchint.Service
	Broker  *config.Broker
	Addr    net.Addr
}

// Run blocks until ctx ends and the process has drained.
func Run(ctx context.Context, file *config.File, options Options) error {
	stages, err := chooseStages(options.Stages)
	if err != nil {
		return err
	}
	pool, err := file.OpenPool(ctx)
	if err != nil {
		return err
	}
	defer pool.Close()
	keyset, keysetErr := file.ReadKeyset()
	authority, authorityErr := file.BuildAuthority(pool)
	slots, slotsErr := file.BuildSlots()
	defer config.CloseSlots(slots)
	if err := errors.Join(keysetErr, authorityErr, slotsErr, file.CheckNATS(), checkExposedKeys(file)); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", ListenAddress(file))
	if err != nil {
		return fmt.Errorf("http.listen: %w; write host:port, and give each process on a host an address of its own", err)
	}
	defer listener.Close()
	broker, err := file.OpenNATS(keyset, options.Logger)
	if err != nil {
		return err
	}
	defer broker.Close()

	exporters, err := telemetry.New(ctx, options.Logger)
	if err != nil {
		return err
	}
	defer exporters.Close()

	built := synchint.Config{
		Pool: pool, NATS: broker.Conn, PrivateNATS: broker.Embedded != nil, Namespace: file.NATS.Namespace,
		StreamReplicas: file.NATS.Replicas, StreamMaxBytes: file.NATS.MaxBytes,
		Keyset: keyset, Authority: authority, Slots: slots, Delivery: pipeline.Delivery(file.Delivery), Retention: file.Retention,
		Stages: slices.DeleteFunc(slices.Clone(stages), func(name string) bool { return name == stageHTTP }), Logger: options.Logger,
		MeterProvider: exporters.MeterProvider, TracerProvider: exporters.TracerProvider,
	}
	service, err := synchint.New(built)
	if err != nil {
		return err
	}
	process := Process{service, broker, listener.Addr()}
	handler, err := routes(file, options, process, built, slices.Contains(stages, stageHTTP))
	if err != nil {
		return err
	}
	if options.rehearsal != nil {
		return options.rehearsal(process)
	}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return service.Run(ctx) })
	group.Go(func() error {
		return serveHTTP(ctx, listener, mount("/metrics", exporters.Metrics, handler), options.Logger)
	})
	group.Go(func() error { watchKeyset(ctx, file, keyset, service.Devices(), options.Logger); return nil })
	if file.Authority.SQL != "" {
		group.Go(func() error {
			if _, err := authority.Check(ctx, nil); err != nil && ctx.Err() == nil {
				options.Logger.Error("the authority cannot be called, and no push is sent until it can; see `synchint doctor`", "error", err)
			}
			return nil
		})
	}
	if broker.AuthConn != nil {
		group.Go(func() error { return broker.Gate.Serve(ctx, broker.AuthConn) })
	}
	options.Logger.Info("synchint is starting", "version", options.Version, "http", process.Addr.String(), "stages", strings.Join(stages, ","))
	if options.Started != nil {
		options.Started(process)
	}
	return group.Wait()
}

func chooseStages(names []string) ([]string, error) {
	if len(names) == 0 {
		return StageNames(), nil
	}
	chosen := make([]string, len(names))
	for i, name := range names {
		if chosen[i] = strings.ToLower(strings.TrimSpace(name)); !slices.Contains(StageNames(), chosen[i]) {
			return nil, fmt.Errorf("--stages: unknown stage %q; the stages are %s", name, strings.Join(StageNames(), ", "))
		}
	}
	return chosen, nil
}
