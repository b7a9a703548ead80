package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	_ "net/http/pprof" // on the default mux, which only --pprof serves

	"github.com/synchint/synchint/internal/server"
)

type serveCmd struct {
	Stages []string `placeholder:"a,b" env:"SYNCHINT_STAGES" help:"Run only these stages: ${stages}."`
	Pprof  string   `placeholder:"ADDR" help:"Serve Go profiles at this address, with no login. Keep it on loopback."`
}

func (c serveCmd) Run(ctx context.Context, env *environment) error {
	file, err := env.load()
	if err != nil {
		return err
	}
	logger, err := file.Logger(env.stderr)
	if err != nil {
		return err
	}
	if c.Pprof != "" {
		listener, err := net.Listen("tcp", c.Pprof)
		if err != nil {
			return fmt.Errorf("--pprof: %w", err)
		}
		defer listener.Close()
		go func() { _ = http.Serve(listener, nil) }() // ends when the listener closes
	}
	defer server.Headroom()()
	return server.Run(ctx, file, server.Options{Stages: c.Stages, Version: version(), Logger: logger})
}
