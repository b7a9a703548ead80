package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"
)

// healthCmd exists for container images, which have no curl.
type healthCmd struct {
	URL string `default:"http://127.0.0.1:8080/readyz" help:"The address to ask."`
}

func (c healthCmd) Run(ctx context.Context, env *environment) error {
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
