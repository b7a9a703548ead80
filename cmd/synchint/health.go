package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/synchint/synchint/internal/server"
)

// healthCmd exists for container images, which have no curl.
type healthCmd struct {
	URL string `help:"The address to ask. Default: /readyz at the configuration's http.listen."`
}

func (c healthCmd) Run(ctx context.Context, env *environment) error {
	if c.URL == "" {
		file, err := env.load()
		if err != nil {
			return fmt.Errorf("%w; or pass --url", err)
		}
		c.URL = "http://" + server.ListenAddress(file) + "/readyz"
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.URL, nil)
	if err != nil {
		return fmt.Errorf("--url: %w", err)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		body, _ := io.ReadAll(io.LimitReader(response.Body, 512)) // the status says enough without it
		return fmt.Errorf("not ready: %s: %q", response.Status, body)
	}
	fmt.Fprintln(env.stdout, "ready")
	return nil
}
