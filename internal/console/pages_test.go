package console_test

import (
	"html"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/providers"
)

const (
	markup  = `"><img src=x onerror=alert(1)>/../&#`
	tripIOS = `INSERT INTO synchint.breakers VALUES ('ios', 1, 'InvalidProviderToken', now(), now() + '1 hour', now() + '2 hours')`
)

var tags = regexp.MustCompile(`(\s|<[^>]*>)+`)

func text(page reply) string { return html.UnescapeString(tags.ReplaceAllString(page.body, " ")) }

func (u user) awaitText(page, pattern string) {
	u.Helper()
	require.EventuallyWithT(u, func(t *assert.CollectT) { assert.Regexp(t, pattern, text(u.get(page))) }, patience, 5*tick)
}

func TestOverviewShowsRates(t *testing.T) {
	r := newRig(t)
	r.keepBusy()
	u := r.signIn(adminKey)
	const moving = ` (0\.)?[1-9][0-9.]* `
	u.awaitText("", `Outbox`+moving+`intents/s .* Coalesce`+moving+`parcels/s Lag \d .* Dispatch`+moving+`.* Receipts`+moving)
}

func TestOverviewShowsOutcomesAndTroubles(t *testing.T) {
	r := newRig(t)
	u := r.signIn(adminKey)
	assert.Regexp(t, `Overview Healthy .* No attempt has ended`, text(u.get("")))

	r.push("acme", "ada", providers.Accepted)
	r.push("acme", "bob", providers.TokenDead)
	for _, period := range []string{"15m", "1h", "24h", "7d", "unknown"} { // tallied by the sweeper
		u.awaitText("?period="+period, `Accepted 1 Denied 0 Rejected 1 .* ios apns Healthy .* 2 50% web`)
	}

	r.exec(tripIOS)
	assert.Regexp(t, `Needs attention .* Slot ios went down .* ios apns Down InvalidProviderToken · next probe in 59 min`, text(u.get("")))
	r.exec(`UPDATE synchint.breakers SET name = ':authority'`)
	assert.Contains(t, text(u.get("")), "The authority is unavailable")
	r.exec(`DELETE FROM synchint.breakers`)

	r.nats.Stop()
	u.awaitText("", `cannot use NATS`)
	r.exec(`SELECT synchint.notify('acme', 'notes', 9, '{ada,bob}'); UPDATE synchint.outbox SET notified_at = now() - interval '5 minutes'`)
	assert.Regexp(t, `Work has waited 5 min at Outbox.* Due 2 · 5 min`, text(u.get("")))

	r.exec(`ALTER TABLE synchint.tallies RENAME TO away`)
	page := u.get("")
	assert.Equal(t, http.StatusServiceUnavailable, page.status)
	assert.NotContains(t, page.body, "tallies", "the cause goes only to the log")
}

func TestRecipientShowsEachDevicesAnswerAndTimeline(t *testing.T) {
	r := newRig(t)
	r.enroll("acme", "ada", "phone", "ios", providers.Accepted)
	r.enroll("acme", "ada", "tablet", "android", providers.TokenDead)
	r.change("acme", "notes", "ada")
	r.exec(`SELECT synchint.synced('acme', 'ada', 'phone', 'notes', 1)`)
	r.exec(tripIOS)
	r.exec(`SELECT synchint.notify('acme', 'photos', 2, '{ada}')`)
	u := r.signIn(adminKey)

	u.awaitText("/recipient?tenant=acme&recipient=ada", `phone Slot down Slot ios is down .* Batch opened .* photos `+
		`Confirmed a sync .* Accepted .* Batch 1 · notes Enrolled .* tablet Token dead .* Rejected Unregistered`)
	assert.Contains(t, text(u.get("/recipient?tenant=acme&recipient=nobody")), "Not enrolled")
	for _, query := range []string{"recipient=ada", "tenant=acme&recipient=%00", "tenant=%ff&recipient=a", "tenant=acme&recipient=" + strings.Repeat("x", 257)} {
		page := u.get("/recipient?" + query)
		assert.Equal(t, http.StatusUnprocessableEntity, page.status, query)
		assert.Contains(t, page.body, "Look up")
	}
}

func TestReconcile(t *testing.T) {
	r := newRig(t)
	attempt := attemptPage("acme", r.push("acme", "ada", providers.Uncertain))
	u := r.signIn(adminKey)
	assert.Contains(t, text(u.get("/quarantine")), "acme 1")
	assert.Contains(t, text(u.get("/quarantine?tenant=acme")), "ada phone ios timeout")

	assert.Equal(t, http.StatusUnprocessableEntity, u.post(attempt, evidence("refused", " ")).status)
	page := u.post(attempt, evidence("perhaps", "long story"))
	assert.Regexp(t, `Outcome must be accepted or refused.* long story`, text(page), "what was typed is kept")

	assert.Contains(t, text(u.post(attempt, evidence("refused", "not in the log"))), "Try 1 was reconciled as refused not in the log By ops")
	u.awaitText(attempt, "Reconcile try 2")
	assert.Equal(t, http.StatusConflict, u.post(attempt, evidence("refused", "the same form again")).status)

	form := evidence("accepted", "in the log")
	form.Set("try", "2")
	assert.Contains(t, text(u.post(attempt, form)), "Attempt Accepted")
	assert.Contains(t, text(u.get("/quarantine")), "Nothing is in quarantine")
	assert.Equal(t, http.StatusUnprocessableEntity, u.get("/attempt?tenant=acme&id=7").status)
}

func TestQuarantineIsPaged(t *testing.T) {
	r := newRig(t)
	for i := range 60 {
		r.enroll("acme", "ada", strconv.Itoa(i), "ios", providers.Accepted)
	}
	r.change("acme", "notes", "ada")
	r.exec(`UPDATE synchint.attempt_spans SET state = 'quarantined'`)
	u := r.signIn(acmeKey)

	first := u.get("/quarantine").body
	assert.Equal(t, 50, strings.Count(first, ">Reconcile<"))
	next := regexp.MustCompile(`rel="next" href="/console([^"]+)"`).FindStringSubmatch(first)
	require.NotNil(t, next)
	last := u.get(html.UnescapeString(next[1])).body
	assert.Equal(t, 10, strings.Count(last, ">Reconcile<"))
	assert.NotContains(t, last, `rel="next"`)
}

func TestIdsStayText(t *testing.T) {
	r := newRig(t)
	id := markup + "\u202e\n"
	r.enroll(id, id, id, "ios", providers.Uncertain)
	attempt := attemptPage(id, r.change(id, id, id)[0])
	u := r.signIn(adminKey)
	check := func(page reply) {
		assert.Equal(t, http.StatusOK, page.status, page.path)
		assert.NotContains(t, page.body, "<img src=x", page.path)
		assert.Contains(t, text(page), markup+`\u202e\n`, page.path)
	}
	query := "?" + url.Values{"tenant": {id}, "recipient": {id}}.Encode()
	for _, page := range []string{query, "/recipient" + query, "/quarantine", "/quarantine" + query, attempt} {
		check(u.get(page))
	}
	check(u.post(attempt, evidence("accepted", markup)))
}
