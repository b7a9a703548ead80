package console

import (
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/synchint/synchint/internal/httpapi"
)

const cookieName = "synchint_console"

var pagePath = regexp.MustCompile(`^` + Path + `(/[a-z]+)?$`)

type loginPage struct {
	// Next is the page that was asked for.
	Next    string
	Refused bool
}

func (c *console) showLogin(w http.ResponseWriter, r *http.Request) {
	c.render(w, http.StatusOK, "login", frame{Title: "Sign in", Page: loginPage{Next: r.FormValue("next")}})
}

func (c *console) login(w http.ResponseWriter, r *http.Request) {
	next := r.PostFormValue("next")
	key, known := c.keyring.Authenticate(strings.TrimSpace(r.PostFormValue("key")))
	if !known {
		c.render(w, http.StatusForbidden, "login", frame{Title: "Sign in", Page: loginPage{Next: next, Refused: true}})
		return
	}
	setSession(w, r, c.sessions.issue(key, time.Now()), int(sessionLife.Seconds()))
	http.Redirect(w, r, withinConsole(next), http.StatusSeeOther)
}

func logout(w http.ResponseWriter, r *http.Request) {
	setSession(w, r, "", -1)
	http.Redirect(w, r, Path+"/login", http.StatusSeeOther)
}

// withinConsole keeps a link to the login page from sending its reader anywhere else.
func withinConsole(next string) string {
	if address, err := url.Parse(next); err == nil && pagePath.MatchString(address.Path) {
		return (&url.URL{Path: address.Path, RawQuery: address.Query().Encode()}).String()
	}
	return Path
}

// The browser's Origin tells whether it uses TLS, which a proxy in between would hide. Lax lets a
// link in an alert open signed in; no GET changes anything.
func setSession(w http.ResponseWriter, r *http.Request, session string, maxAge int) {
	http.SetCookie(w, &http.Cookie{Name: cookieName, Value: session, Path: Path, MaxAge: maxAge,
		HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: strings.HasPrefix(r.Header.Get("Origin"), "https://")})
}

func (c *console) signedIn(r *http.Request) (httpapi.Key, bool) {
	cookie, err := r.Cookie(cookieName)
	if err != nil {
		return httpapi.Key{}, false
	}
	return c.sessions.check(cookie.Value, time.Now())
}
