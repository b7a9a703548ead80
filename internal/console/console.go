// Package console serves the operator's web pages. They are drawn on the server from embedded
// files, work without scripts, and load nothing from anywhere else.
//
// Ids travel in queries and never in paths, where a proxy or a browser would rewrite "." and "/".
package console

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/devices"
	"github.com/synchint/synchint/internal/httpapi"
	"github.com/synchint/synchint/internal/store"
)

// Path is where the console must be mounted.
const Path = "/console"

const (
	pageTimeout  = 5 * time.Second
	maxFormBytes = 64 << 10
	policy       = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

// Config needs every field.
type Config struct {
	Service *synchint.Service
	Pool    *pgxpool.Pool
	Slots   map[string]synchint.Slot
	// Keys may sign in. Keyset signs their sessions.
	Keys   []httpapi.Key
	Keyset *devices.Keyset
	Logger *slog.Logger
}

type console struct {
	Config
	store    *store.Store
	keyring  *httpapi.Keyring
	sessions sessions
	rates    rates
}

// New returns the handler of Path and everything below it.
func New(config Config) (http.Handler, error) {
	keyring, err := httpapi.NewKeyring(config.Keys)
	if err != nil {
		return nil, err
	}
	c := &console{Config: config, store: store.New(config.Pool), keyring: keyring, sessions: sessions{keyset: config.Keyset}}
	for _, key := range config.Keys {
		named, _ := keyring.Authenticate(key.Secret)
		c.sessions.keys = append(c.sessions.keys, named)
	}

	mux := http.NewServeMux()
	mux.Handle("GET "+Path+"/static/{file}", http.StripPrefix(Path, http.FileServerFS(static)))
	mux.HandleFunc("GET "+Path+"/login", c.showLogin)
	mux.HandleFunc("POST "+Path+"/login", c.login)
	mux.HandleFunc("POST "+Path+"/logout", logout)
	mux.Handle("GET "+Path+"/{$}", http.RedirectHandler(Path, http.StatusSeeOther))
	mux.Handle("GET "+Path, c.page("overview", "Overview", c.overview))
	mux.Handle("GET "+Path+"/recipient", c.page("recipient", "Recipients", c.recipient))
	mux.Handle("GET "+Path+"/quarantine", c.page("quarantine", "Quarantine", c.quarantine))
	mux.Handle("GET "+Path+"/attempt", c.page("attempt", "Attempt", c.attempt))
	mux.Handle("POST "+Path+"/attempt", c.page("attempt", "Attempt", c.reconcile))

	guarded := http.NewCrossOriginProtection().Handler(http.MaxBytesHandler(mux, maxFormBytes))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "same-origin")
		w.Header().Set("Cache-Control", "no-store")
		guarded.ServeHTTP(w, r)
	}), nil
}

// visit is a request by someone who has signed in, and may see its tenant.
type visit struct {
	*http.Request
	key httpapi.Key
	// tenant is empty, for all tenants, only if the key is for all.
	tenant string
}

// tenants is the visit's scope, as the store takes it.
func (v visit) tenants() []string {
	if v.tenant == "" {
		return nil
	}
	return []string{v.tenant}
}

// result is what a page shows, or where it sends the browser instead.
type result struct {
	page any
	// problem is shown above a page that can be drawn in spite of it.
	problem  error
	redirect string
}

var errForbidden = errors.New("this key may not see this tenant")

// page is the one place that checks the session and the tenant.
func (c *console) page(template, title string, load func(visit) (result, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		key, signedIn := c.signedIn(r)
		if !signedIn {
			http.Redirect(w, r, Path+"/login?next="+url.QueryEscape(r.URL.RequestURI()), http.StatusSeeOther)
			return
		}
		ctx, cancel := context.WithTimeout(r.Context(), pageTimeout)
		defer cancel()
		v := visit{r.WithContext(ctx), key, r.URL.Query().Get("tenant")}
		if v.tenant == "" && len(key.Tenants) > 0 {
			v.tenant = key.Tenants[0]
		}
		f := frame{Title: title, KeyName: key.Name, Tenants: key.Tenants}
		shown, err := result{}, errForbidden
		if key.Allows(v.tenant) {
			f.Tenant = v.tenant
			shown, err = load(v)
		}
		if shown.redirect != "" {
			http.Redirect(w, r, shown.redirect, http.StatusSeeOther)
			return
		}
		status, name := http.StatusOK, template
		if problem := cmp.Or(err, shown.problem); problem != nil {
			status, f.Problem = c.describe(problem)
		}
		if f.Page = shown.page; err != nil {
			name = "problem"
		}
		c.render(w, status, name, f)
	})
}

// describe tells the reader what they can mend. The cause of anything else goes only to the log.
func (c *console) describe(err error) (status int, text string) {
	switch status, detail := httpapi.CallersFault(err); {
	case status != 0:
		return status, sentence(detail)
	case errors.Is(err, errForbidden):
		return http.StatusForbidden, sentence(err.Error())
	case !errors.Is(err, context.Canceled):
		c.Logger.Error("a console page failed", "error", err)
	}
	return http.StatusServiceUnavailable, "PostgreSQL is not available. The server's log has the cause."
}
