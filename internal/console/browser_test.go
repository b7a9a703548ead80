//go:build browser

package console_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/providers"
)

var screenshots = flag.String("screenshots", "", "a folder to save a picture of every page in")

type browser struct {
	*rig
	ctx context.Context
}

// openBrowser fails the test on any complaint of the browser's, such as a blocked script or style.
func (r *rig) openBrowser() browser {
	ctx, cancel := context.WithTimeout(context.Background(), 5*patience)
	r.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.Flag("disable-component-update", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	r.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	b := browser{r, ctx}
	b.do(chromedp.EmulateViewport(1280, 800))
	messages, done := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(done)
		for message, err := range messages {
			if err == nil && !strings.Contains(message.Text, "status of 503") && message.Type != "debug" {
				assert.Fail(r, "the browser complained", message.Text)
			}
		}
	}()
	r.Cleanup(func() {
		cancel()
		<-done
	})
	b.do(chromedp.Navigate(r.url))
	b.await(`document.activeElement.name == "key"`)
	b.do(chromedp.KeyEvent(adminKey + kb.Enter))
	b.see("Pipeline")
	return b
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	require.NoError(b, chromedp.Do(b.ctx, steps...))
}

func (b browser) holds(condition string) bool {
	holds, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool](`document.readyState == "complete" && Boolean(`+condition+`)`))
	return err == nil && holds
}

func (b browser) await(condition string) {
	b.Helper()
	require.Eventually(b, func() bool { return b.holds(condition) }, patience, tick, condition)
}

func shows(text string) string { return fmt.Sprintf(`document.body.innerText.includes(%q)`, text) }

func (b browser) see(text string) {
	b.Helper()
	b.await(shows(text))
}

// press tabs to the control with this text or value, and presses a key on it.
func (b browser) press(control, key string) {
	b.Helper()
	for tabs := 0; !b.holds(fmt.Sprintf(`[document.activeElement.innerText, document.activeElement.value].includes(%q)`, control)); tabs++ {
		require.Less(b, tabs, 40, "the keyboard does not reach %q", control)
		b.do(chromedp.KeyEvent(kb.Tab))
	}
	b.do(chromedp.KeyEvent(key))
}

func TestBrowserReconcilesByKeyboardAlone(t *testing.T) {
	r := newRig(t)
	r.push("acme", markup, providers.Uncertain)
	b := r.openBrowser()
	assert.True(t, b.holds(`document.cookie == ""`), "scripts cannot read the session")

	b.press("Quarantine", kb.Enter)
	b.see("safe to leave them")
	b.press("acme", kb.Enter)
	b.see(markup)
	b.press("Reconcile", kb.Enter)
	b.see("What did the provider do?")
	b.press("accepted", " ")
	b.do(chromedp.KeyEvent(kb.Tab + "seen in the log"))
	b.press("Record evidence", kb.Enter)
	b.see("Try 1 was reconciled as accepted")
	b.press(markup, kb.Enter)
	b.see("Accepted by the provider")
	b.press("Sign out", kb.Enter)
	b.see("API key")
}

func TestBrowserKeepsTheOverviewLive(t *testing.T) {
	r := newRig(t)
	b := r.openBrowser()
	b.see("No attempt has ended")
	r.push("acme", "ada", providers.Accepted)
	b.await(`document.querySelector("#charts rect.accepted")?.getBoundingClientRect().height > 100`)

	b.press("Pause", kb.Enter)
	time.Sleep(time.Second) // for an update already on its way
	r.exec(tripIOS)
	assert.Never(t, func() bool { return b.holds(shows("Slot ios went down")) }, 3*time.Second, tick)
	b.press("Resume", kb.Enter)
	b.see("Slot ios went down")

	r.exec(`ALTER TABLE synchint.tallies RENAME TO away`)
	b.see("out of date")
	r.exec(`ALTER TABLE synchint.away RENAME TO tallies`)
	b.await("!" + shows("out of date"))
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
		b.do(chromedp.Navigate(r.url + page))
		b.await(`!document.getElementById("flow")?.innerText.includes("–")`)
		for _, look := range []struct {
			name, scheme, background string
			width                    int64
		}{{"light", "light", "246, 247, 249", 1280}, {"dark", "dark", "13, 17, 23", 1280}, {"phone", "light", "246, 247, 249", 360}} {
			b.do(chromedp.EmulateViewport(look.width, 720), prefer(look.scheme))
			b.await(fmt.Sprintf(`innerWidth == %d && getComputedStyle(document.body).backgroundColor == "rgb(%s)"`, look.width, look.background))
			assert.True(t, b.holds(`document.documentElement.scrollWidth <= innerWidth`), "%s is too wide in %s", name, look.name)
			if *screenshots != "" {
				picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
				require.NoError(t, err)
				require.NoError(t, os.WriteFile(filepath.Join(*screenshots, name+"-"+look.name+".png"), picture, 0o644))
			}
		}
	}
}

func prefer(scheme string) chromedp.Action[chromedp.Void] {
	return chromedp.Func(func(ctx context.Context, target *chromedp.Target) error {
		_, err := cdp.Call(ctx, target, emulation.SetEmulatedMedia,
			emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
		return err
	})
}
