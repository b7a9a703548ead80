package main

import (
	"context"

	"github.com/synchint/synchint/internal/demo"
)

type demoCmd struct {
	Serve  bool   `help:"Keep a simulated workload running, and print the console's address."`
	Listen string `placeholder:"ADDR" help:"The console's address with --serve. Default: a free loopback port."`
}

func (c demoCmd) Run(ctx context.Context, env *environment) error {
	if c.Serve {
		return demo.Serve(ctx, c.Listen, env.stdout, env.stderr)
	}
	return demo.Tell(ctx, env.stdout, env.stderr)
}
