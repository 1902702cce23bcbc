package console_test

import (
	"context"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/tenure-lease/tenure/embedded"
	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

func slowAndLostReads(browser context.Context, n node) {
	n.acquire(&claim{Name: "reads/old"})
	n.acquire(&claim{Name: "reads/new"})
	b := openTab(browser, n, "#prefix=reads/o")
	b.shows("tbody", "reads/old")

	release := b.holdReplies("List")
	b.shows("#problem", "slow to answer; what you see is from")
	b.shows("#view.outdated", "reads/old")
	b.inject(loseRequest, "List")
	b.paste("#prefix", "reads/n")
	b.shows("#view", `\AThis cannot be shown.*Cannot reach the server`)
	release() // The answer to the old search comes after all.
	b.lists("tbody a", "reads/new")
	b.lacks("#problem")

	b.inject(loseReply, "List", "Status")
	b.shows("#problem", "Cannot reach the server.*what you see is from")
	b.shows(".standing", `\Adisconnected`)
	b.inject(nil, "List", "Status")
	b.lacks("#problem, #connection, .outdated")

	release = b.holdReplies("Get")
	b.click("tbody a")
	b.shows("#view", `\ALoading…\z`)
	b.shows(".tenures", "held") // One slow part does not keep the other waiting.
	release()
	b.shows(".holding", "Time left")

	b.inject(runOutOfTime, "Jobs")
	b.click("#to-jobs")
	b.shows("#view", "This cannot be shown.*No leader answered in time. Trying again")
}

func (b *tab) enterKey(key string) {
	b.t.Helper()
	b.paste("#key", key)
	b.press(kb.Enter)
}

// keysAndOutages needs a cluster of its own, which first loses its majority and then its last node.
func keysAndOutages(browser context.Context, shared node) {
	const adminKey = "an-admin-key-for-this-test-alone-0123456789"
	t := shared.t
	founders := map[string]string{"n1": testenv.FreeAddr(t), "n2": testenv.FreeAddr(t)}
	n1 := startNode(t, embedded.Config{Node: "n1", Cluster: founders, AdminKey: adminKey})
	n2 := startNode(t, embedded.Config{Node: "n2", Cluster: founders, AdminKey: adminKey})
	readKey := call(n1, rpc.Server.CreateKey, &tenurev1.CreateKeyRequest{Name: "team", Role: "read", Prefixes: []string{"team/"}}).Secret

	b := openTab(browser, n1, "")
	b.shows("#key-form", "Access key needed")
	b.focusIsOn("#key")
	b.enterKey("wrong")
	b.shows("#key-problem", "not accepted")
	b.enterKey(" " + adminKey + " ")
	b.shows("#view", "No lease is held")
	b.focusIsOn("#title")
	n1.acquire(&claim{Name: "private"})
	n1.acquire(&claim{Name: "team/survivor"})
	b.shows("#summary", "2 leases.*2 of 2 nodes ready")
	b.shows("tbody", "private.*Revoke…")

	b.click("#forget-key")
	b.enterKey(readKey)
	b.lists("tbody a", "team/survivor")
	b.shows("#summary", `\A1 lease for this key`)
	b.lacks("button.revoke")
	for _, name := range []string{"private/job", "team/job"} {
		n1.release(n1.acquire(&claim{Name: name, Schedule: &tenurev1.Schedule{Expression: "@daily"}}), "succeeded")
	}
	b.click("#to-jobs")
	b.lists(".jobs td:first-child a", "team/job")
	b.click("#to-leases")

	n2.stop()
	b.shows("#problem", "No leader answers")
	b.shows("#summary", "no leader")
	b.do(chromedp.Reload())
	b.click("tbody a")
	b.shows(".holding", "Time left")
	b.shows("#history", "Loading…|cannot be shown")
	b.click("#to-nodes")
	b.shows(".nodes", `n1.*not ready.*n2.*unreachable\s+voter[\s–]+\z`)
	b.shows("#problem", "No leader answers")

	b.click("#forget-key")
	b.enterKey("mistyped")
	b.shows("#key-problem", `\S`)
	b.focusIsOn("#key")
	b.enterKey(readKey)
	b.click("#to-leases")
	b.shows("tbody", "team/survivor")

	n1.stop()
	b.shows("#problem", "Cannot reach the server")
	b.click("#forget-key")
	b.shows("#key-form", "Access key needed")
	b.has(`[/survivor|n1|1 lease/.test(document.body.textContent), sessionStorage.length]`, "false,0")
}
