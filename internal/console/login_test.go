package console_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/providers"
)

func TestEveryPageNeedsALogin(t *testing.T) {
	r := newRig(t)
	attempt := attemptPage("acme", r.push("acme", "ada", providers.Uncertain))
	u := r.visitor()
	for _, page := range []string{"", "/", "/recipient?tenant=acme&recipient=ada", "/quarantine?tenant=acme", attempt} {
		assert.Contains(t, u.get(page).path, "/console/login?next=")
	}
	assert.Contains(t, u.post(attempt, evidence("accepted", "log")).path, "/console/login")
	assert.Equal(t, http.StatusForbidden, u.post("/login", url.Values{"key": {"secret-of-nobody"}}).status)
	assert.Contains(t, u.get("").path, "/console/login")

	page := u.post("/login", url.Values{"key": {" " + adminKey + "\n"}, "next": {"/console" + attempt}})
	assert.Equal(t, "/console"+attempt, page.path)
	assert.Contains(t, page.body, "Reconcile try 1", "the evidence given before signing in did nothing")
	assert.Contains(t, page.header.Get("Content-Security-Policy"), "default-src 'none'")

	u.post("/logout", nil)
	assert.Contains(t, u.get("").path, "/console/login")
}

func TestLoginSetsAGuardedCookieAndStaysInTheConsole(t *testing.T) {
	u := newRig(t).visitor()
	u.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	for _, next := range []string{"", "https://other.invalid/", "//other.invalid/console", `/\other.invalid`, "/console/../v1", "/console//x", "%"} {
		assert.Equal(t, "/console", u.post("/login", url.Values{"key": {adminKey}, "next": {next}}).header.Get("Location"), next)
	}
	for _, scheme := range []string{"http", "https"} {
		page := u.post("/login", url.Values{"key": {adminKey}}, "Origin", scheme+"://console.invalid", "Sec-Fetch-Site", "same-origin")
		cookie, err := http.ParseSetCookie(page.header.Get("Set-Cookie"))
		require.NoError(t, err)
		assert.True(t, cookie.HttpOnly)
		assert.Equal(t, http.SameSiteLaxMode, cookie.SameSite)
		assert.Equal(t, scheme == "https", cookie.Secure)
		assert.NotContains(t, cookie.Value, adminKey)
	}
}

func TestASessionWorksOnEveryReplicaThatHasItsKey(t *testing.T) {
	r := newRig(t)
	u := r.signIn(acmeKey) // cookies ignore the port
	assert.Equal(t, "/console", u.do(http.MethodGet, r.serve(r.config), nil).path)

	without := r.config
	without.Keys = without.Keys[:1]
	assert.Contains(t, u.do(http.MethodGet, r.serve(without), nil).path, "/console/login")
}

func TestCrossSiteFormsAreRefused(t *testing.T) {
	r := newRig(t)
	attempt := attemptPage("acme", r.push("acme", "ada", providers.Uncertain))
	u := r.signIn(adminKey)
	form := evidence("accepted", "log")
	form.Set("key", acmeKey)
	for _, header := range [][]string{{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "https://other.invalid"}} {
		for _, page := range []string{attempt, "/logout", "/login"} {
			assert.Equal(t, http.StatusForbidden, u.post(page, form, header...).status, "%s %s", page, header)
		}
	}
	assert.Contains(t, u.get(attempt+"&"+form.Encode()).body, "Reconcile try 1", "nor does a GET change anything")
}

func TestALimitedKeySeesOnlyItsTenants(t *testing.T) {
	r := newRig(t)
	r.push("acme", "ada", providers.Uncertain)
	theirs := r.push("globex", "hank", providers.Uncertain)
	r.push("globex", "homer", providers.Accepted)
	r.tally()
	r.exec(`INSERT INTO synchint.set_aside VALUES ('prepare', 'closed', 1, 'undecodable')`)
	u := r.signIn(acmeKey)

	for _, page := range []string{"?tenant=globex", "/recipient?tenant=globex&recipient=hank", "/quarantine?tenant=globex", attemptPage("globex", theirs)} {
		assert.Equal(t, http.StatusForbidden, u.get(page).status, page)
	}
	assert.Equal(t, http.StatusForbidden, u.post(attemptPage("globex", theirs), evidence("accepted", "log")).status)
	assert.Equal(t, http.StatusNotFound, u.get(attemptPage("acme", theirs)).status)
	form := evidence("accepted", "log")
	form.Set("tenant", "globex")
	assert.Equal(t, http.StatusNotFound, u.post(attemptPage("acme", theirs), form).status)

	for _, page := range []string{"", "?tenant=", "/quarantine", "/quarantine?tenant=acme&tenant=globex", "/recipient?recipient=hank"} {
		got := u.get(page)
		assert.Equal(t, http.StatusOK, got.status, page)
		for _, hidden := range []string{"globex", "parcels", "set aside", "Lag"} {
			assert.False(t, strings.Contains(got.body, hidden), "%s shows %q", page, hidden)
		}
	}
	assert.Regexp(t, `Accepted 0 .* In quarantine 1 .* Quarantined 1 `, text(u.get("")))
	assert.Regexp(t, `set aside: 1.* Accepted 1 .* In quarantine 2 .* Quarantined 2 `, text(r.signIn(adminKey).get("")))
}
