//go:build browser

package console_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"

	"github.com/synchint/synchint/internal/browsertest"
	"github.com/synchint/synchint/providers"
)

// openBrowser returns a page that has signed in.
func (r *rig) openBrowser() browsertest.Page {
	b := browsertest.Open(r.T, r.url, "status of 503")
	b.Await(`document.activeElement.name == "key"`)
	b.Do(chromedp.KeyEvent(adminKey + kb.Enter))
	b.See("Pipeline")
	return b
}

func TestBrowserReconcilesByKeyboardAlone(t *testing.T) {
	r := newRig(t)
	r.push("acme", markup, providers.Uncertain)
	b := r.openBrowser()
	assert.True(t, b.Holds(`document.cookie == ""`), "scripts cannot read the session")

	b.Press("Quarantine", kb.Enter)
	b.See("safe to leave them")
	b.Press("acme", kb.Enter)
	b.See(markup)
	b.Press("Reconcile", kb.Enter)
	b.See("What did the provider do?")
	b.Press("accepted", " ")
	b.Do(chromedp.KeyEvent(kb.Tab + "seen in the log"))
	b.Press("Record evidence", kb.Enter)
	b.See("Try 1 was reconciled as accepted")
	b.Press(markup, kb.Enter)
	b.See("Accepted by the provider")
	b.Press("Sign out", kb.Enter)
	b.See("API key")
}

func TestBrowserKeepsTheOverviewLive(t *testing.T) {
	r := newRig(t)
	b := r.openBrowser()
	b.See("No attempt has ended")
	r.push("acme", "ada", providers.Accepted)
	b.Await(`document.querySelector("#charts rect.accepted")?.getBoundingClientRect().height > 100`)

	b.Press("Pause", kb.Enter)
	time.Sleep(time.Second) // for an update already on its way
	r.exec(tripIOS)
	assert.Never(t, func() bool { return b.Holds(browsertest.Shows("Slot ios went down")) }, 3*time.Second, tick)
	b.Press("Resume", kb.Enter)
	b.See("Slot ios went down")

	r.exec(`ALTER TABLE synchint.tallies RENAME TO away`)
	b.See("out of date")
	r.exec(`ALTER TABLE synchint.away RENAME TO tallies`)
	b.Await("!" + browsertest.Shows("out of date"))
}

// sampleHour fills the last hour's charts, with a short outage of one slot.
const sampleHour = `
INSERT INTO synchint.tallies
SELECT date_trunc('minute', now()) - ago * interval '1 minute', '1 minute',
    weight * (1 + sin(ago / 7.0) / 4 + random() / 6) * (0.6 + random() * 0.8) ^ (state <> 'accepted')::integer
        * CASE WHEN slot = 'android' AND ago BETWEEN 21 AND 24 THEN in_outage ELSE usual END,
    state::synchint.attempt_state, '', slot
FROM generate_series(0, 59) ago, (VALUES ('ios', 4200), ('android', 3100), ('web', 700)) slots(slot, weight),
    (VALUES ('accepted', 1, 0.2), ('denied', 0.03, 0.01), ('rejected', 0.008, 0), ('failed', 0.0004, 0.11), ('expired', 0, 0.04))
        states(state, usual, in_outage)
ON CONFLICT DO NOTHING`

func TestBrowserFitsEveryPageInLightDarkAndOnAPhone(t *testing.T) {
	r := newRig(t)
	r.exec(sampleHour)
	r.enroll("acme", "ada", "iphone", "ios", providers.Accepted)
	r.enroll("acme", "ada", "old-ipad", "ios", providers.TokenDead)
	r.enroll("acme", "ada", "pixel", "android", providers.Uncertain)
	r.change("acme", "notes/roadmap", "ada")
	unsure := r.change("acme", "notes/groceries", "ada")
	r.exec(`SELECT synchint.synced('acme', 'ada', 'iphone', topic, 2) FROM unnest('{notes/roadmap,notes/groceries}'::text[]) topic`)
	long := strings.Repeat("W", 256)
	longAttempt := r.push(long, long, providers.Uncertain)
	pages := map[string]string{
		"overview": "?period=1h", "recipient": "/recipient?tenant=acme&recipient=ada", "tenants": "/quarantine", "quarantine": "/quarantine?tenant=acme",
		"lookup": "/recipient", "login": "/login", "long-overview": "?tenant=" + long, "long-recipient": "/recipient?tenant=" + long + "&recipient=" + long,
		"long-quarantine": "/quarantine?tenant=" + long, "long-attempt": attemptPage(long, longAttempt),
	}
	for _, attempt := range unsure {
		if attempt.State == "quarantined" {
			pages["attempt"] = attemptPage("acme", attempt)
		}
	}
	r.keepBusy()
	b := r.openBrowser()

	for name, page := range pages {
		b.Do(chromedp.Navigate(r.url + page))
		b.Await(`!document.getElementById("flow")?.innerText.includes("–")`)
		for _, look := range []struct {
			name, scheme, background string
			width                    int64
		}{{"light", "light", "246, 247, 249", 1280}, {"dark", "dark", "13, 17, 23", 1280}, {"phone", "light", "246, 247, 249", 360}} {
			b.Do(chromedp.EmulateViewport(look.width, 720), browsertest.Prefer(look.scheme))
			b.Await(fmt.Sprintf(`innerWidth == %d && getComputedStyle(document.body).backgroundColor == "rgb(%s)"`, look.width, look.background))
			assert.True(t, b.Holds(`document.documentElement.scrollWidth <= innerWidth`), "%s is too wide in %s", name, look.name)
			b.Screenshot(name + "-" + look.name)
		}
	}
}
