//go:build browser

package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/internal/browsertest"
)

type page struct{ browsertest.Page }

func open(t *testing.T, url, user string, expected ...string) page {
	p := page{browsertest.Open(t, url+"/?as="+user, expected...)}
	p.See("Revision")
	return p
}

func (p page) write(text string) {
	p.TabTo(`e.id == "body"`)
	p.Await(`document.activeElement.setSelectionRange(1e6, 1e6) ?? true`)
	p.Do(chromedp.KeyEvent(text))
}

func (p page) toggle(member string) {
	p.TabTo(fmt.Sprintf(`e.name == %q`, member))
	p.Do(chromedp.KeyEvent(kb.Enter))
}

func noteHas(text string) string {
	return fmt.Sprintf(`document.getElementById("body").value.includes(%q)`, text)
}

// gadgetSays is the condition that a device's text matches a regular expression.
func gadgetSays(id, pattern string) string {
	return fmt.Sprintf(`/%s/s.test(document.getElementById(%q)?.innerText)`, pattern, id)
}

func TestBrowserCatchesUpAfterALostConnection(t *testing.T) {
	url, cable := start(t)
	ann, bob := open(t, url, "ann"), open(t, url, "bob", "WebSocket connection")
	const markup = "<b>Fado</b>"
	ann.write(markup)
	bob.Await(noteHas(markup))
	bob.write(" at nine")
	ann.Await(noteHas(markup + " at nine"))
	ann.Await(gadgetSays("bob-laptop", "Skipped"))

	cable.cut()
	bob.See("Reconnecting")
	ann.write("!")
	// The push comes a whole window after the invalidation, so by then Bob has missed that.
	ann.Await(gadgetSays("bob-laptop", "Push accepted"))
	require.True(t, bob.Holds("!"+noteHas("nine!")), "the change came although the connection was cut")

	cable.mend(t)
	bob.See("Live")
	bob.Await(noteHas("nine!"))
	ann.Await(gadgetSays("bob-laptop", "already synced"))
}

func TestBrowserShowsWhoIsWoken(t *testing.T) {
	url, _ := start(t)
	ann, bob := open(t, url, "ann"), open(t, url, "bob", "status of 403")
	ann.Await(gadgetSays("cat-phone", "0 pushes.*Asleep"))

	ann.toggle("dan")
	ann.See("Revision 2")
	// Fast keystrokes share a save, so waiting for each word makes it at least one revision.
	for _, word := range []string{"- Sunset", " from", " the old", " castle"} {
		ann.write(word)
		bob.Await(noteHas(word))
	}
	var burst snapshot
	require.Equal(t, http.StatusOK, call(t, url, signIn(t, url, "ann"), "GET notes/trip", "", &burst))
	require.GreaterOrEqual(t, burst.Revision, uint64(6))
	for _, id := range []string{"ann-phone", "bob-phone", "cat-phone", "cat-laptop"} {
		// On a slow machine the burst may span two windows.
		ann.Await(gadgetSays(id, fmt.Sprintf(`\b[12] push.*Push accepted.*up to revision %d$`, burst.Revision)))
	}
	ann.Await(gadgetSays("ann-laptop", "0 pushes.*made the change"))
	ann.Await(gadgetSays("bob-laptop", "already synced"))
	ann.Await(gadgetSays("dan-phone", "0 pushes.*Denied"))
	ann.Await(gadgetSays("dan-laptop", "0 pushes.*Denied"))
	for _, scheme := range []string{"light", "dark"} {
		ann.Do(browsertest.Prefer(scheme))
		ann.Screenshot("notes-" + scheme)
	}

	ann.toggle("bob")
	bob.See("You are not a member")
	assert.True(t, bob.Holds("!"+noteHas("castle")), "a removed member's page keeps the text")
	ann.Await(`document.querySelector("[name=bob]").ariaPressed == "false"`)
	ann.toggle("bob")
	bob.Await(noteHas("castle") + " && !" + browsertest.Shows("not a member"))
}

func TestBrowserAPIRefusesStrangersAndBadInput(t *testing.T) {
	url, _ := start(t)
	ann, dan := signIn(t, url, "ann"), signIn(t, url, "dan")
	require.Equal(t, http.StatusOK, call(t, url, ann, "DELETE notes/trip/members/dan", "", nil))

	const body = `{"body": "mine", "revision": "1"}`
	ofNote := []string{"GET notes/trip", "PUT notes/trip", "POST notes/trip/synced", "PUT notes/trip/members/dan", "DELETE notes/trip/members/bob"}
	for _, route := range ofNote {
		assert.Equal(t, http.StatusForbidden, call(t, url, dan, route, body, nil), route)
	}
	for _, route := range append(ofNote, "POST edge-token", "GET gadgets") {
		assert.Equal(t, http.StatusUnauthorized, call(t, url, "", route, body, nil), route)
		assert.Equal(t, http.StatusUnauthorized, call(t, url, "unknown", route, body, nil), route)
	}
	for _, bad := range []struct {
		route, body string
		status      int
	}{
		{"POST session", `{"user": "eve"}`, http.StatusNotFound},
		{"PUT notes/trip/members/eve", "", http.StatusNotFound},
		{"DELETE notes/trip/members/ann", "", http.StatusConflict},
		{"PUT notes/trip", `{`, http.StatusBadRequest},
		{"PUT notes/trip", `{"body": "\u0000"}`, http.StatusBadRequest},
		{"POST notes/trip/synced", `{"revision": "99"}`, http.StatusBadRequest},
	} {
		assert.Equal(t, bad.status, call(t, url, ann, bad.route, bad.body, nil), "%s %s", bad.route, bad.body)
	}

	var after snapshot
	require.Equal(t, http.StatusOK, call(t, url, ann, "GET notes/trip", "", &after))
	assert.EqualValues(t, 2, after.Revision, "a refused request changed the note")
	assert.Equal(t, []string{"ann", "bob", "cat"}, after.Data.Members)
}

func signIn(t *testing.T, url, user string) string {
	var s session
	require.Equal(t, http.StatusOK, call(t, url, "", "POST session", fmt.Sprintf(`{"user": %q}`, user), &s))
	return s.Token
}

// call returns the status, and decodes the reply into result unless that is nil.
func call(t *testing.T, url, token, route, body string, result any) int {
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(t.Context(), method, url+"/api/"+path, strings.NewReader(body))
	require.NoError(t, err)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	if result != nil {
		require.NoError(t, json.Unmarshal(reply, result), string(reply))
	}
	return response.StatusCode
}
