package console_test

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

// A browser is a headless Chromium with one tab. Its test fails if the page
// throws, or breaks its content security policy.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func openBrowser(t *testing.T, url string) *browser {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testenv.Need(t, "chromium", "chromium")),
		chromedp.WSURLReadTimeout(time.Minute),
		chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // Its sandbox refuses root.
	)
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	ctx, quit := chromedp.NewExecAllocator(ctx, options...)
	ctx, closeTab := chromedp.NewContext(ctx)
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
		quit()
		cancel()
		reading.Wait()
	})
	b := &browser{t, ctx}
	b.do(chromedp.Navigate(url))
	return b
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

func (b *browser) click(selector string) {
	b.t.Helper()
	b.do(chromedp.Click(chromedp.CSS(selector)))
}

// press types into whatever has the focus.
func (b *browser) press(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

func (b *browser) eval(expression string) string {
	b.t.Helper()
	result, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	if err != nil {
		b.t.Fatal(err)
	}
	return result
}

// shows waits until the element is visible and its text matches pattern, in
// which a dot also matches a newline.
func (b *browser) shows(selector, pattern string) {
	b.t.Helper()
	wanted, last := regexp.MustCompile("(?s)"+pattern), ""
	defer func() {
		if b.t.Failed() {
			b.t.Logf("%s showed: %s", selector, last)
		}
	}()
	testenv.Eventually(b.t, selector+" to show "+pattern, func() bool {
		last = b.eval(fmt.Sprintf("(e => e?.checkVisibility() ? e.innerText : '')(document.querySelector(%q))", selector))
		return wanted.MatchString(last)
	})
}
