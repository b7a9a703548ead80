package httpapi

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"

	"github.com/synchint/synchint/invalidation"
)

// router is a ServeMux whose wildcards take any text. ServeMux alone matches no id "/", and it
// redirects DELETE /v1/tenants/t/recipients/.. to DELETE /v1/tenants/t. So it is shown each segment
// escaped once more, and the extra escaping is taken off the values that it finds.
type router struct{ mux *http.ServeMux }

func newRouter() router { return router{http.NewServeMux()} }

// HandleFunc registers a handler for a pattern of the form "METHOD /path".
func (r router) HandleFunc(pattern string, handle func(http.ResponseWriter, *http.Request)) {
	var wildcards []string
	for segment := range strings.SplitSeq(pattern, "/") {
		if strings.HasPrefix(segment, "{") {
			wildcards = append(wildcards, strings.Trim(segment, "{}"))
		}
	}
	r.mux.HandleFunc(pattern, func(w http.ResponseWriter, request *http.Request) {
		for _, name := range wildcards {
			request.SetPathValue(name, unescape(request.PathValue(name)))
		}
		handle(w.(*unrouted).ResponseWriter, request)
	})
}

func (r router) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	routed, address := *request, *request.URL
	// EscapedPath alone would forget a %2F in a path that also has a byte left unescaped.
	path := cmp.Or(address.RawPath, address.EscapedPath())
	if strings.HasPrefix(path, "/v1/") {
		segments := strings.Split(path, "/")
		for i, segment := range segments {
			segments[i] = invalidation.Escape(unescape(segment))
		}
		address.Path, address.RawPath, routed.URL = strings.Join(segments, "/"), "", &address
	}
	r.mux.ServeHTTP(&unrouted{w}, &routed)
}

// unescape cannot fail: the server has refused any path with a malformed escape.
func unescape(segment string) string {
	text, _ := url.PathUnescape(segment)
	return text
}

// unrouted turns the replies that ServeMux writes itself into problems.
type unrouted struct{ http.ResponseWriter }

func (w *unrouted) WriteHeader(status int) {
	w.Header().Del("Location")
	switch status {
	case http.StatusMethodNotAllowed:
		writeProblem(w.ResponseWriter, status, "this path takes only "+w.Header().Get("Allow"))
	case http.StatusNotFound:
		writeProblem(w.ResponseWriter, status, "there is no such route; /openapi.json lists them. Ids must not be empty, and a / in one is written %2F")
	default: // a redirect to a cleaned path
		writeProblem(w.ResponseWriter, http.StatusBadRequest, "the path has an empty segment; a tenant, recipient or device must be 1 to 256 bytes")
	}
}

func (w *unrouted) Write(text []byte) (int, error) { return len(text), nil }
