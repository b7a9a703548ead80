// Package httpapi serves synchint's HTTP API and generates its OpenAPI document from the handlers.
//
// A request passes the router, then the guard (key, rate, tenant, size), and only then is its body
// read. No reply quotes a request's body, since any part of it may be a token (P8).
package httpapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/time/rate"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/internal/store"
	"github.com/synchint/synchint/invalidation/edgeauth"
)

// Config holds what the API serves.
type Config struct {
	// Service and Pool are required.
	Service *synchint.Service
	Pool    *pgxpool.Pool
	Keys    []Key
	// Edge mints edge tokens. Without it, that route says how to configure the edge.
	Edge *edgeauth.Gate
	// Version is shown in the OpenAPI document. Default "dev".
	Version string
	// Logger gets the causes of 500 and 503 replies. Default slog.Default.
	Logger *slog.Logger
}

type api struct {
	Config
	huma     huma.API
	store    *store.Store
	call     store.Caller
	keyring  *Keyring
	limiters []*rate.Limiter
	// largeBodies holds a value for each large request being served.
	largeBodies chan struct{}
	// outageLog keeps an outage from costing a log line per request.
	outageLog rate.Sometimes
}

// New returns the handler of /v1/..., /healthz, /readyz and /openapi.json. Do not put an
// http.ServeMux in front of /v1/: it redirects a path whose id is "." or ".." to another resource.
func New(config Config) (http.Handler, error) {
	a, err := newAPI(config)
	if err != nil {
		return nil, err
	}
	return a.handler()
}

func newAPI(config Config) (*api, error) {
	if config.Service == nil || config.Pool == nil {
		return nil, errors.New("the HTTP API needs a Service and a Pool")
	}
	keyring, err := NewKeyring(config.Keys)
	if err != nil {
		return nil, err
	}
	config.Version, config.Logger = cmp.Or(config.Version, "dev"), cmp.Or(config.Logger, slog.Default())
	db := store.New(config.Pool)
	a := &api{Config: config, store: db, call: db.Call, keyring: keyring,
		largeBodies: make(chan struct{}, maxLargeBodies), outageLog: rate.Sometimes{Interval: time.Second}}
	for range config.Keys {
		a.limiters = append(a.limiters, rate.NewLimiter(requestsPerSecond, requestsPerSecond))
	}
	return a, nil
}

func (a *api) handler() (http.Handler, error) {
	routes := newRouter()
	a.huma = humago.New(routes, huma.Config{
		OpenAPI: &huma.OpenAPI{
			Info: &huma.Info{Title: "synchint", Version: a.Version,
				Description: "Tells a user's other devices that something changed. Ids are 1 to 256 bytes of UTF-8, percent-encoded in paths."},
			Components: &huma.Components{SecuritySchemes: map[string]*huma.SecurityScheme{"key": {Type: "http", Scheme: "bearer"}}},
			Security:   []map[string][]string{{"key": {}}},
		},
		Formats:                      map[string]huma.Format{"application/json": jsonFormat, "json": jsonFormat},
		Transformers:                 []huma.Transformer{withoutValues},
		RejectUnknownQueryParameters: true,
	})
	a.huma.UseMiddleware(a.guard)
	a.routeChanges()
	a.routeDevices()
	a.routeRecipients()
	a.routeAttempts()

	document, err := json.MarshalIndent(a.huma.OpenAPI(), "", "  ")
	routes.HandleFunc("GET /openapi.json", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(document)
	})
	routeHealth(routes, a.Service)
	return routes, err
}

// reply is a response with a JSON body, and noReply one without.
type (
	reply[T any] struct{ Body T }
	noReply      struct{}
)

func replyWith[T any](body T, err error) (*reply[T], error) { return &reply[T]{body}, err }

// route registers a handler that has timeout to finish, and turns its errors into problems.
func route[In, Out any](a *api, op huma.Operation, timeout time.Duration, handle func(context.Context, *In) (*Out, error)) {
	op.MaxBodyBytes = cmp.Or(op.MaxBodyBytes, maxBodyBytes)
	op.BodyReadTimeout = cmp.Or(op.BodyReadTimeout, shortTimeout)
	// The decoder and the library check a body in one pass. The schema would take a second.
	op.SkipValidateBody = true
	if timeout > shortTimeout {
		op.Middlewares = append(op.Middlewares, func(ctx huma.Context, next func(huma.Context)) {
			_, w := humago.Unwrap(ctx) // the server's own WriteTimeout would cut the reply off
			_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(op.BodyReadTimeout + timeout + shortTimeout))
			next(ctx)
		})
	}
	huma.Register(a.huma, op, func(ctx context.Context, in *In) (*Out, error) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		out, err := handle(ctx, in)
		if err != nil {
			return nil, a.problemFor(op.OperationID, err)
		}
		return out, nil
	})
}
