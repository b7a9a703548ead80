package httpapi

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/synchint/synchint"
)

const readyTimeout = 2 * time.Second

// Health returns the handler of /healthz and /readyz alone, for a process that serves no API.
func Health(service *synchint.Service) http.Handler {
	routes := newRouter()
	routeHealth(routes, service)
	return routes
}

func routeHealth(routes router, service *synchint.Service) {
	ok := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"status":"ok"}`+"\n")
	}
	routes.HandleFunc("GET /healthz", ok)
	routes.HandleFunc("GET /readyz", func(w http.ResponseWriter, request *http.Request) {
		ctx, cancel := context.WithTimeout(request.Context(), readyTimeout)
		defer cancel()
		if service.Ready(ctx) != nil { // the error names hosts and users, and this route needs no key
			writeProblem(w, http.StatusServiceUnavailable,
				"this process is starting, stopping, or cannot use PostgreSQL or NATS; its log and `synchint doctor` say which")
			return
		}
		ok(w, request)
	})
}
