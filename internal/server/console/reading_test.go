package console_test

import (
	"context"
	"net/url"
	"strings"

	"github.com/chromedp/chromedp"
)

// usersText checks that awkward text can be read, on a phone too.
func usersText(browser context.Context, n node) {
	const rightToLeft = "text/מאגר"
	long := "text/" + strings.Repeat("x", 300)
	n.acquire(&claim{Name: "text/zero\u200bwidth ", Holder: "a\u202eb\x1b👩‍💻"})
	n.acquire(&claim{Name: rightToLeft, Slots: 2})
	n.acquire(&claim{Name: long, Holder: strings.Repeat("h", 200), Value: "one\r\n\ttwo\n" + strings.Repeat("v", 500)})
	n.wait(&claim{Name: long, Holder: "waiter"})

	b := openTab(browser, n, "#prefix=text/")
	b.shows(".leases", `text/zeroU\+200Bwidth␣\s+aU\+202EbU\+001B👩‍💻`)
	// The badge is in one piece, after the name, and so is the slot's number.
	b.has(`[...document.querySelectorAll(".group .badge, .member a bdi:last-child")].map(e => {
		const [name, parts] = [e.previousElementSibling.getBoundingClientRect(), e.getClientRects()];
		return parts.length === 1 && parts[0].left >= name.right - 1;
	})`, "true,true")

	for _, width := range []int64{1000, 320} { // The narrowest with tables, and a small phone.
		b.do(chromedp.EmulateViewport(width, 700))
		b.visit("#nodes")
		b.shows(".nodes", "ready")
		b.fits()
		b.visit("#prefix=text/")
		b.shows(".leases", "of 1h.*Revoke…")
		b.fits()
		b.visit("#name=" + url.QueryEscape(long))
		b.shows("#page", "Value\none\r?\n\ttwo\nvvv.*waiter.*held")
		b.fits()
	}
	b.click("button.revoke")
	b.shows("#revoke", "hhh")
	b.fits()
}
