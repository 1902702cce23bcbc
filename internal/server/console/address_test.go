package console_test

import (
	"context"
	"fmt"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// paging checks that the address and the history hold all of the page's state.
func paging(browser context.Context, n node) {
	for i := range 240 {
		n.acquire(&claim{Name: fmt.Sprintf("many/%03d", i)})
	}
	b := openTab(browser, n, "")
	b.paste("#prefix", "many/")
	b.shows("tbody", `\Amany/000.*many/099`)
	b.press(kb.Tab + kb.Tab)
	b.focusIsOn("#top-pager .next")
	b.press(kb.Enter)
	b.shows("tbody", `\Amany/100`)
	b.focusIsOn("#top-pager .next")
	b.click("#bottom-pager .next")
	b.shows("tbody", `\Amany/200`)
	b.focusIsOn("#top-pager .next")
	b.has("scrollY", "0")

	const link = `a[href="#name=many/230"]`
	b.eval(element(link) + ".focus()")
	place := b.eval("scrollY")
	if place == "0" {
		n.t.Fatal("the link was in sight without scrolling")
	}
	b.press(kb.Enter)
	b.shows("#title", "many/230")
	b.back()
	b.focusIsOn(link)
	b.has("scrollY", place)
	b.do(chromedp.Reload())
	b.shows("tbody", `\Amany/200`)
	b.shows("#top-pager", "Page 3")
	b.has("scrollY", place)

	b.click(`button[data-name="many/230"]`)
	b.shows("#revoke", "many/230")
	b.back()
	b.lacks("#revoke")
	b.focusIsOn(`button[data-name="many/230"]`)
	b.click("#top-pager .previous")
	b.shows("tbody", `\Amany/100`)

	b.click("#to-leases")
	b.shows("#top-pager", "Page 1")
	b.has("location.hash + "+element("#prefix")+".value", "")
}
