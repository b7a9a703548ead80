package console

import (
	"bytes"
	"embed"
	"html/template"
	"net/http"
	"net/url"
	"strings"
)

//go:embed static
var static embed.FS

//go:embed templates
var templateFiles embed.FS

// frame is what every page has around it.
type frame struct {
	Title string
	// KeyName is empty before signing in.
	KeyName string
	// Tenant is the one in view, and Tenants are those of a limited key.
	Tenant  string
	Tenants []string
	Problem string
	Page    any
}

var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"link": link, "visible": visible, "grouped": grouped, "bounded": bounded, "share": share, "relative": relative, "words": words, "seconds": seconds,
	"tone":     func(state string) string { return tones[state] },
	"outcomes": func() []outcome { return outcomes[:] },
	"periods":  func() []period { return periods },
}).ParseFS(templateFiles, "templates/*.html"))

// tones colour the states of devices and breakers. The rest are neutral.
var tones = map[string]string{
	"ok": "good", "synced": "good", "accepted": "good",
	"sending": "busy", "queued": "busy", "waiting_for_window": "busy", "waiting_for_budget": "busy",
	"probing": "warn", "retrying": "warn", "quarantined": "warn", "expired": "warn", "enrollment_expired": "warn", "paused": "warn",
	"down": "bad", "slot_down": "bad", "authority_unavailable": "bad", "token_dead": "bad", "failed": "bad",
}

// link is the address of a page, with a query made of pairs of name and value. Empty values are left out.
func link(page string, pairs ...string) string {
	query := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			query.Set(pairs[i], pairs[i+1])
		}
	}
	return (&url.URL{Path: strings.TrimSuffix(Path+"/"+page, "/"), RawQuery: query.Encode()}).String()
}

// render draws the whole page first, so that a fault never shows as half of one.
func (c *console) render(w http.ResponseWriter, status int, name string, f frame) {
	var page bytes.Buffer
	if err := templates.ExecuteTemplate(&page, name+".html", f); err != nil {
		c.Logger.Error("a console page could not be drawn", "page", name, "error", err)
		http.Error(w, "The page could not be drawn. The server's log has the cause.", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = page.WriteTo(w) // the reader has gone
}
