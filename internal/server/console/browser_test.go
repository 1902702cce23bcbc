package console_test

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"

	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

// startBrowser returns the context of a headless Chromium, whose zone is not the server's.
func startBrowser(t *testing.T) context.Context {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testenv.Need(t, "chromium", "chromium")),
		chromedp.WSURLReadTimeout(time.Minute),
		chromedp.Env("TZ=America/New_York"),
		chromedp.WindowSize(1200, 800),
		chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // Its sandbox refuses root.
	)
	ctx, cancel := context.WithTimeout(context.Background(), 8*time.Minute)
	t.Cleanup(cancel)
	ctx, quit := chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(quit)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	if err := chromedp.Do(ctx); err != nil {
		t.Fatal(err)
	}
	return ctx
}

// clocks runs before the page does. It puts the browser's date three days out,
// and has calls time out when the test says so, however slow the machine is.
const clocks = `
	Date = class extends Date {
		constructor(...given) { super(...(given.length ? given : [Date.now()])) }
		static now() { return super.now() + 3 * 86400e3 }
	};
	let patience = new AbortController();
	AbortSignal.timeout = () => patience.signal;
	globalThis.timeOutCalls = () => { patience.abort(); patience = new AbortController() };`

// A tab shows the console of one node, which it reaches through a proxy of its
// own. Its test fails if the page throws, or breaks its content security policy.
type tab struct {
	*proxy
	t   *testing.T
	ctx context.Context
}

func openTab(browser context.Context, n node, address string) *tab {
	t := n.t
	t.Helper()
	p := startProxy(t, n.url)
	ctx, closeTab := chromedp.NewContext(browser)
	messages := chromedp.Console(ctx)
	var reading sync.WaitGroup
	reading.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			if message.IsException() || message.Source == "security" {
				t.Errorf("the page logged: %v", message)
			}
		}
	})
	t.Cleanup(func() {
		closeTab()
		reading.Wait()
	})
	if _, err := chromedp.Call(ctx, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{Source: clocks}); err != nil {
		t.Fatal(err)
	}
	// Tabs are driven side by side, and each must take itself for the one in front.
	if _, err := chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true}); err != nil {
		t.Fatal(err)
	}
	b := &tab{p, t, ctx}
	b.do(chromedp.Navigate(p.url + "/" + address))
	return b
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

func (b *tab) eval(expression string) string {
	b.t.Helper()
	result, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("(async () => String(await ("+expression+")))()", chromedp.EvalAwaitPromise))
	if err != nil {
		b.t.Fatal(err)
	}
	return result
}

func element(selector string) string { return fmt.Sprintf("document.querySelector(%q)", selector) }

// visit is like editing the address bar.
func (b *tab) visit(address string) {
	b.t.Helper()
	b.eval(fmt.Sprintf("new Promise(done => { addEventListener('hashchange', done); location.hash = %q })", address))
}

func (b *tab) back() {
	b.t.Helper()
	b.eval("new Promise(done => { addEventListener('popstate', done); history.back() })")
}

func (b *tab) click(selector string) {
	b.t.Helper()
	b.has(element(selector)+"?.checkVisibility()", "true")
	b.do(chromedp.Click(chromedp.CSS(selector)))
}

// press types into whatever has the focus.
func (b *tab) press(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

// paste replaces a field's text.
func (b *tab) paste(selector, text string) {
	b.t.Helper()
	b.has(element(selector)+"?.checkVisibility()", "true")
	b.eval(fmt.Sprintf("(e => { e.focus(); e.select(); document.execCommand('insertText', false, %q) })(%s)", text, element(selector)))
}

// matches waits until the expression's value matches pattern, in which a dot also matches a newline.
func (b *tab) matches(expression, pattern string) {
	b.t.Helper()
	wanted, last, found := regexp.MustCompile("(?s)"+pattern), "", false
	defer func() {
		if !found {
			b.t.Logf("it was: %.2000s", last)
		}
	}()
	testenv.Eventually(b.t, expression+" to match "+pattern, func() bool {
		last = b.eval(expression)
		found = wanted.MatchString(last)
		return found
	})
}

// has waits until the expression has a value.
func (b *tab) has(expression, want string) {
	b.t.Helper()
	b.matches(expression, `\A`+regexp.QuoteMeta(want)+`\z`)
}

func textOf(selector string) string {
	return "(e => e?.checkVisibility() ? e.innerText : '')(" + element(selector) + ")"
}

// shows waits until the element is visible and its text matches pattern.
func (b *tab) shows(selector, pattern string) {
	b.t.Helper()
	b.matches(textOf(selector), pattern)
}

// lacks waits until no such element is visible.
func (b *tab) lacks(selector string) {
	b.t.Helper()
	b.has(fmt.Sprintf("[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).length", selector), "0")
}

// lists waits until the texts of all such elements are want, with commas between them.
func (b *tab) lists(selector, want string) {
	b.t.Helper()
	b.has(fmt.Sprintf("[...document.querySelectorAll(%q)].map(e => e.innerText.trim())", selector), want)
}

func (b *tab) focusIsOn(selector string) {
	b.t.Helper()
	b.has(fmt.Sprintf("(e => e.matches(%q) || e.cloneNode().outerHTML)(document.activeElement)", selector), "true")
}

// fits fails if anything has to be scrolled sideways to be seen, or runs over its neighbour.
func (b *tab) fits() {
	b.t.Helper()
	b.has(`[...document.querySelectorAll('body :is(a, button, input, td, dd, .badge, .strip)')]
		.filter(e => e.getBoundingClientRect().right > document.documentElement.clientWidth || e.matches('td') && e.scrollWidth > e.clientWidth + 1)
		.map(e => e.outerHTML)`, "")
}
