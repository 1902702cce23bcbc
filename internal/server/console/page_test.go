package console_test

import (
	"context"
	"fmt"
	"regexp"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/tenure-lease/tenure/embedded"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

const markup = `<script>document.title='run'</script><img src=x>`

// TestPage's scenarios share one browser, and one node on which each has names of its own.
func TestPage(t *testing.T) {
	testenv.Slow(t)
	browser := startBrowser(t)
	shared := startNode(t, embedded.Config{})
	for name, scenario := range map[string]func(context.Context, node){
		"by keyboard":         byKeyboard,
		"paging":              paging,
		"slots across pages":  slotsAcrossPages,
		"who held it at":      whoHeldItAt,
		"near misses":         nearMisses,
		"users' text":         usersText,
		"readers and yields":  readersAndYields,
		"jobs":                scheduledJobs,
		"slow revoke":         slowRevoke,
		"lost revoke":         lostRevoke,
		"second revoke":       secondRevoke,
		"slow and lost reads": slowAndLostReads,
		"keys and outages":    keysAndOutages,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := shared
			n.t = t
			scenario(browser, n)
		})
	}
}

// byKeyboard has an operator find a lease, revoke it and then free it, with no mouse.
func byKeyboard(browser context.Context, n node) {
	const name = "keys/a&b=<i>%zz"
	lease := n.acquire(&claim{Name: name, Holder: markup, Value: markup})
	b := openTab(browser, n, "#nodes")
	b.shows(".nodes", "ready.*voter.*range 0")
	b.shows("#summary", "1 of 1 node ready")

	b.press("/")
	b.focusIsOn("#prefix")
	b.paste("#prefix", name)
	b.shows(".leases", regexp.QuoteMeta(markup)+fmt.Sprint(".*", lease.Token))
	b.press(kb.Enter)
	b.shows("#title", regexp.QuoteMeta(name))
	b.shows(".holding", regexp.QuoteMeta(markup)+".*"+regexp.QuoteMeta(markup))

	b.press(kb.Tab + kb.Tab + kb.Tab)
	b.focusIsOn("button.revoke")
	n.wait(&claim{Name: name, Holder: "next"})
	b.shows(".waiters", "next")
	b.press(kb.Enter) // The focus has outlived the refreshes.
	b.shows("#revoke", fmt.Sprint(lease.Token))
	b.press(kb.Escape)
	b.lacks("#revoke")
	b.focusIsOn("button.revoke")

	b.press(kb.Enter + "stuck" + kb.Enter)
	b.shows(".holding", "Revoked by console: stuck")
	b.lists(".tenures .badge", "revoked, not yet ended")
	b.shows(".waiters", "next")
	b.focusIsOn("button.revoke")

	b.press(kb.Enter)
	b.paste("#reason", markup)
	b.press(kb.Tab + " " + kb.Enter)
	b.shows(".tenures", "next.*held.*forced.*by console: "+regexp.QuoteMeta(markup))
	b.shows(".holding", "next")
	b.focusIsOn("#title") // Another Enter must not start on the successor.
	b.has(`document.querySelectorAll("rect").length`, "2")
	b.has(`document.querySelectorAll("main script, main img, main i").length`, "0")

	b.press("/")
	b.focusIsOn("#prefix")
}
