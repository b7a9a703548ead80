package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/internal/config"
	"github.com/synchint/synchint/internal/console"
	"github.com/synchint/synchint/internal/httpapi"
)

// checkExposedKeys refuses a key that other hosts could reach and guess.
func checkExposedKeys(file *config.File) error {
	const least = 16
	short := slices.IndexFunc(file.HTTP.APIKeys, func(key config.APIKey) bool { return len(key.Key) < least })
	if address, err := net.ResolveTCPAddr("tcp", ListenAddress(file)); short < 0 || err != nil || address.IP.IsLoopback() {
		return nil // listening reports a bad address
	}
	return fmt.Errorf("http.api_keys[%d].key must have at least %d characters when http.listen is not loopback; "+
		"`openssl rand -hex 32` makes one", short, least)
}

// ListenAddress is http.listen, or its default.
func ListenAddress(file *config.File) string { return cmp.Or(file.HTTP.Listen, "127.0.0.1:8080") }

func routes(file *config.File, options Options, process Process, built synchint.Config, withAPI bool) (http.Handler, error) {
	if !withAPI {
		return httpapi.Health(process.Service), nil
	}
	keys := make([]httpapi.Key, len(file.HTTP.APIKeys))
	for i, key := range file.HTTP.APIKeys {
		if key.Tenants != nil && len(key.Tenants) == 0 {
			return nil, fmt.Errorf("http.api_keys[%d].tenants is empty; name the key's tenants, or leave tenants out to allow all", i)
		}
		keys[i] = httpapi.Key{Name: key.Name, Secret: key.Key, Tenants: key.Tenants}
	}
	api, err := httpapi.New(httpapi.Config{Service: process.Service, Pool: built.Pool, Keys: keys, Edge: process.Broker.Gate,
		Version: options.Version, Logger: options.Logger})
	if err != nil {
		return nil, err
	}
	pages, err := console.New(console.Config{Service: process.Service, Pool: built.Pool, Slots: built.Slots, Keys: keys,
		Keyset: built.Keyset, Logger: options.Logger})
	return mount(console.Path, pages, api), err
}

// mount is not a ServeMux, which would rewrite the API's paths.
func mount(path string, handler, rest http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == path || strings.HasPrefix(r.URL.Path, path+"/") {
			handler.ServeHTTP(w, r)
		} else {
			rest.ServeHTTP(w, r)
		}
	})
}

// serveHTTP lets requests in progress finish when ctx ends.
func serveHTTP(ctx context.Context, listener net.Listener, handler http.Handler, logger *slog.Logger) error {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, WriteTimeout: 2 * time.Minute,
		IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10, ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelWarn)}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	if err := server.Shutdown(ctx); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return server.Close()
}
