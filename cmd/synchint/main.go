// Command synchint runs and operates the pipeline.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/synchint/synchint/internal/server"
)

type cli struct {
	Config string `short:"c" default:"synchint.yaml" env:"SYNCHINT_CONFIG" placeholder:"FILE" help:"The configuration file (default synchint.yaml)."`

	Demo    demoCmd    `cmd:"" group:"Set up" help:"Watch the real pipeline work, with no configuration and no accounts."`
	Keygen  keygenCmd  `cmd:"" group:"Set up" help:"Print a new keyset, VAPID key or edge issuer."`
	Migrate migrateCmd `cmd:"" group:"Set up" help:"Create or upgrade the synchint schema."`
	Doctor  doctorCmd  `cmd:"" group:"Set up" help:"Check the configuration and everything that it names."`
	Serve   serveCmd   `cmd:"" group:"Set up" help:"Run the pipeline and the HTTP API."`

	Explain   explainCmd   `cmd:"" group:"Operate" help:"Say why each device of a recipient has or has not been woken."`
	Status    statusCmd    `cmd:"" group:"Operate" help:"Show the backlog, the oldest pending work and the health of each slot."`
	Reconcile reconcileCmd `cmd:"" group:"Operate" help:"Settle a quarantined try with evidence."`
	Recover   recoverCmd   `cmd:"" group:"Operate" help:"Quarantine unfinished attempts after a restore or a lossy failover."`
	Devices   devicesCmd   `cmd:"" group:"Operate" help:"Import devices from another system."`
	Keys      keysCmd      `cmd:"" group:"Operate" help:"Rotate the keys that seal tokens."`
	Health    healthCmd    `cmd:"" group:"Operate" help:"Exit 0 if a running process is ready."`

	Version    versionCmd    `cmd:"" help:"Print the version."`
	Completion completionCmd `cmd:"" help:"Print a completion script for bash, zsh or fish."`
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := run(ctx, os.Args[1:], os.Stdout, os.Stderr); err != nil {
		fmt.Fprintln(os.Stderr, "synchint:", strings.ReplaceAll(err.Error(), "\n", "\nsynchint: "))
		if _, usage := errors.AsType[*kong.ParseError](err); usage {
			fmt.Fprintln(os.Stderr, "See `synchint --help`.")
			os.Exit(2)
		}
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	switch {
	case len(args) == 0:
		args = []string{"--help"}
	case args[0] == "help":
		args = append(slices.Clone(args[1:]), "--help")
	case args[0] == "--version":
		args = []string{"version"}
	}
	var (
		flags  cli
		helped bool
	)
	parser, err := kong.New(&flags, kong.Name("synchint"), kong.Writers(stdout, stderr), kong.Exit(func(int) { helped = true }),
		kong.Description("Tell a user's other devices that something changed, from your Postgres transaction."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}), kong.Vars{"stages": strings.Join(server.StageNames(), ", ")},
		kong.BindTo(ctx, (*context.Context)(nil)))
	if err != nil {
		return err
	}
	command, err := parser.Parse(args)
	if helped {
		return nil
	}
	if err != nil {
		return err
	}
	return command.Run(&environment{configPath: flags.Config, stdout: stdout, stderr: stderr})
}
