//go:build browser

// Package browsertest drives a real Chromium, which can reach loopback only.
package browsertest

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	patience = time.Minute
	tick     = 20 * time.Millisecond
)

var screenshots = flag.String("screenshots", "", "a folder to save a picture of every page in")

// Page is the one tab of a Chromium of its own, so it shares no cookies and is always visible.
type Page struct {
	t   *testing.T
	ctx context.Context
}

// Open loads url. Any complaint of the browser's, such as a blocked script or style, fails the test
// unless it contains one of the expected texts.
func Open(t *testing.T, url string, expected ...string) Page {
	ctx, cancel := context.WithTimeout(context.Background(), 5*patience)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.Flag("no-sandbox", os.Getuid() == 0), // Chromium's sandbox refuses to run as root
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	p := Page{t, ctx}
	p.Do(chromedp.EmulateViewport(1280, 720))
	messages, done := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(done)
		for message, err := range messages {
			if err == nil && message.Type != "debug" &&
				!slices.ContainsFunc(expected, func(text string) bool { return strings.Contains(message.Text, text) }) {
				assert.Fail(t, "the browser complained", message.Text)
			}
		}
	}()
	t.Cleanup(func() {
		cancel()
		<-done
	})
	p.Do(chromedp.Navigate(url))
	return p
}

// Do runs steps, which must succeed.
func (p Page) Do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	require.NoError(p.t, chromedp.Do(p.ctx, steps...))
}

// Holds reports whether the page has loaded and a JavaScript condition is true.
func (p Page) Holds(condition string) bool {
	holds, err := chromedp.Run(p.ctx, chromedp.Evaluate[bool](`document.readyState == "complete" && Boolean(`+condition+`)`))
	return err == nil && holds
}

// Await waits until the condition holds.
func (p Page) Await(condition string) {
	p.t.Helper()
	require.Eventually(p.t, func() bool { return p.Holds(condition) }, patience, tick, condition)
}

// Shows is the condition that the page shows text.
func Shows(text string) string { return fmt.Sprintf(`document.body.innerText.includes(%q)`, text) }

// See waits until the page shows text.
func (p Page) See(text string) {
	p.t.Helper()
	p.Await(Shows(text))
}

// TabTo tabs until the focused element, which the condition calls e, meets it.
func (p Page) TabTo(condition string) {
	p.t.Helper()
	for tabs := 0; !p.Holds(`(e => ` + condition + `)(document.activeElement)`); tabs++ {
		require.Less(p.t, tabs, 40, "the keyboard does not reach %s", condition)
		p.Do(chromedp.KeyEvent(kb.Tab))
	}
}

// Press tabs to the control with this text or value, and presses a key on it.
func (p Page) Press(control, key string) {
	p.t.Helper()
	p.TabTo(fmt.Sprintf(`[e.innerText, e.value].includes(%q)`, control))
	p.Do(chromedp.KeyEvent(key))
}

// Screenshot saves the page as name.png, if -screenshots names a folder.
func (p Page) Screenshot(name string) {
	p.t.Helper()
	if *screenshots == "" {
		return
	}
	picture, err := chromedp.Run(p.ctx, chromedp.FullScreenshot(100))
	require.NoError(p.t, err)
	require.NoError(p.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o644))
}

// Prefer sets the colour scheme: light or dark.
func Prefer(scheme string) chromedp.Action[chromedp.Void] {
	return chromedp.Func(func(ctx context.Context, target *chromedp.Target) error {
		_, err := cdp.Call(ctx, target, emulation.SetEmulatedMedia,
			emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
		return err
	})
}
