package console_test

import (
	"context"
	"strings"

	"github.com/chromedp/chromedp/kb"

	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

func (b *tab) openRevoke(name string) {
	b.t.Helper()
	b.click(`button[data-name="` + name + `"]`)
	b.shows("#revoke-title", name)
}

func slowRevoke(browser context.Context, n node) {
	n.acquire(&claim{Name: "slow/a"})
	n.acquire(&claim{Name: "slow/b"})
	b := openTab(browser, n, "#prefix=slow/")
	release := b.holdReplies("Revoke")
	b.openRevoke("slow/a")
	b.shows("#reason-limit", "Required. 0 of at most 256 bytes")
	b.press(" " + kb.Enter)
	b.paste("#reason", strings.Repeat("é", 129))
	b.shows("#reason-limit", "258 bytes is too long")
	b.press(kb.Enter)

	b.paste("#reason", strings.Repeat("é", 128))
	b.press(kb.Enter + kb.Enter)
	b.click("#revoke-confirm")
	b.shows("#revoke", "closing this does not take it back.*Close.*Revoking…")
	b.shows(".leases", "Revoked by console: é")
	b.click("#revoke-cancel")
	b.lacks("#revoke")

	b.openRevoke("slow/b")
	b.press("half typed")
	release()
	b.shows("#toasts", "slow/a: Revoked")
	b.shows("#revoke-title", "slow/b")
	b.has(element("#reason")+".value", "half typed")
	if got := b.callsTo("Revoke"); got != 1 {
		n.t.Errorf("the page made %d calls to Revoke, want 1", got)
	}
}

func lostRevoke(browser context.Context, n node) {
	for _, name := range []string{"lost/reply", "lost/forced", "lost/silent", "lost/request"} {
		n.acquire(&claim{Name: name})
	}
	b := openTab(browser, n, "#prefix=lost/")
	b.inject(loseReply, "Revoke")
	b.openRevoke("lost/reply")
	b.press("why" + kb.Enter)
	b.shows("#toasts", "lost/reply: Revoked. It ends")
	b.lacks("#revoke")

	b.openRevoke("lost/forced")
	b.press("why" + kb.Tab + " " + kb.Enter)
	b.shows("#toasts", "lost/forced: Revoked and freed")
	b.lacks(`#revoke, tr[data-key="lost/forced"]`)

	b.holdReplies("Revoke")
	b.openRevoke("lost/silent")
	b.press("why" + kb.Enter)
	b.shows(`tr[data-key="lost/silent"]`, "Revoked by console")
	b.eval("timeOutCalls()")
	b.shows("#toasts", "lost/silent: Revoked")
	b.lacks("#revoke, #problem")

	b.inject(loseRequest, "Revoke", "History")
	b.openRevoke("lost/request")
	b.press("why" + kb.Enter)
	b.shows("#revoke-problem", "may or may not have been revoked")
	b.inject(nil, "History")
	b.press(kb.Enter)
	b.shows("#revoke-problem", "has had no effect so far")
	b.inject(nil, "Revoke")
	b.press(kb.Enter)
	b.shows("#toasts", "lost/request: Revoked")
}

// secondRevoke has someone else get there first while the dialog is open.
func secondRevoke(browser context.Context, n node) {
	lease := n.acquire(&claim{Name: "twice", Holder: "first"})
	b := openTab(browser, n, "#name=twice")
	b.openRevoke("twice")
	call(n, rpc.Server.Revoke, &tenurev1.RevokeRequest{Name: lease.Name, Token: lease.Token, By: "ops", Reason: "theirs"})
	b.press("mine" + kb.Enter)
	b.shows("#revoke-problem", "Your reason was not recorded.*by ops: theirs")
	b.press(kb.Escape)
	b.lacks("#revoke")

	b.shows(".holding", "Free…")
	b.openRevoke("twice")
	b.shows("#revoke", "already revoked by ops: theirs")
	b.press("mine" + kb.Enter)
	b.focusIsOn("#force") // Nothing else is left to do to it.

	n.release(lease, "")
	n.acquire(&claim{Name: "twice", Holder: "successor"})
	b.press(" " + kb.Enter)
	b.shows("#revoke-problem", "Your reason was not recorded")
	b.shows(".holding", "successor.*Revoke…")
}
