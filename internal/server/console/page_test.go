package console_test

import (
	"fmt"
	"net/url"
	"regexp"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-lease/tenure/embedded"
	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

const markup = `<script>document.title='run'</script><img src=x>`

func (n *node) acquire(req *tenurev1.AcquireRequest) *tenurev1.Lease {
	n.t.Helper()
	req.Ttl = durationpb.New(time.Hour)
	reply, err := rpc.Call(n.t.Context(), n.client, rpc.Server.Acquire, req)
	if err != nil {
		n.t.Fatal(err)
	}
	return reply.Lease
}

func TestOperatorFindsALeaseAndRevokesIt(t *testing.T) {
	t.Parallel()
	n := startNode(t, embedded.Config{})
	b := openBrowser(t, n.url)
	b.shows("#view", "No lease is held")
	b.shows("#summary", "1 of 1 node ready")

	const name = "jobs/a&b=<i>%zz"
	lease := n.acquire(&tenurev1.AcquireRequest{Name: name, Holder: markup, Value: markup})
	n.acquire(&tenurev1.AcquireRequest{Name: "other"})
	b.shows("#view", regexp.QuoteMeta(markup)+fmt.Sprintf(".*%d.*other", lease.Token))

	// From here on, by keyboard alone.
	// Unlike a keyboard, chromedp types the slash though the page has consumed its key.
	b.press("/" + kb.Backspace + "jobs/")
	b.shows("tbody", `\Ajobs/.*Revoke…\s*\z`)
	b.do(chromedp.WaitNotPresent(chromedp.CSS(`tr[data-key=other]`)))
	b.press(kb.Tab + kb.Enter)
	b.shows("#title", regexp.QuoteMeta(name))

	granted := make(chan error, 1)
	go func() {
		hour := durationpb.New(time.Hour)
		_, err := rpc.Call(t.Context(), n.client, rpc.Server.Acquire, &tenurev1.AcquireRequest{Name: name, Holder: "next\x1b", Ttl: hour, Wait: hour})
		granted <- err
	}()
	b.shows(".holding", regexp.QuoteMeta(markup)+".*"+regexp.QuoteMeta(markup))
	b.do(chromedp.Focus(chromedp.CSS("button.revoke")))
	b.shows(".waiters", `next\\u001b`)
	b.press(kb.Enter) // The focus has outlived the refreshes.
	b.shows("#revoke", fmt.Sprint(lease.Token))
	b.press(markup + kb.Enter)
	b.shows(".holding", "revoked")
	select {
	case err := <-granted:
		t.Fatalf("an unforced revoke ended the wait: %v", err)
	default:
	}

	b.press(kb.Enter)
	b.press(markup + kb.Tab + " " + kb.Enter)
	b.shows(".tenures", "next.*held.*forced.*by console: "+regexp.QuoteMeta(markup))
	if err := <-granted; err != nil {
		t.Fatal(err)
	}
	if got := b.eval(`["rect", "main script, main img, main i"].map(s => document.querySelectorAll(s).length)`); got != "2,0" {
		t.Errorf("bars in the timeline, and elements made of users' text: got %s, want 2,0", got)
	}

	b.click("#to-nodes")
	b.shows(".nodes", "voter.*range 0.*ready")
	n.stop()
	b.shows("#problem", "Cannot reach the server.*what you see is from")
}

func TestPagesAndSlots(t *testing.T) {
	t.Parallel()
	n := startNode(t, embedded.Config{})
	for i := range 101 {
		n.acquire(&tenurev1.AcquireRequest{Name: fmt.Sprintf("many/%03d", i)})
	}
	for range 11 {
		n.acquire(&tenurev1.AcquireRequest{Name: "pool", Slots: 11})
	}
	b := openBrowser(t, n.url)
	b.shows("tbody", `\Amany/000.*many/099`)
	b.click("#next")
	b.shows("tbody", `\Amany/100.*pool 11 slots.*pool#2.*pool#10`)
	b.click("#previous")
	b.shows("tbody", `\Amany/000`)

	b.do(chromedp.Navigate(n.url + "/#name=" + url.QueryEscape("pool")))
	b.shows(".leases", `11 slots.*pool#0.*pool#10`)
	b.shows(".tenures", `#10.*#0`)
	b.eval(`(at => { at.value = "2020-01-05T02:14"; at.dispatchEvent(new Event("change")) })(document.querySelector("#at"))`)
	b.shows("#view", "Held at 2020-01-05 02:14:00.*Nobody is recorded")
}

func TestWithoutAMajorityTheNodesOwnCopyIsShown(t *testing.T) {
	t.Parallel()
	founders := map[string]string{"n1": testenv.FreeAddr(t), "n2": testenv.FreeAddr(t)}
	n1, n2 := startNode(t, embedded.Config{Node: "n1", Cluster: founders}), startNode(t, embedded.Config{Node: "n2", Cluster: founders})
	b := openBrowser(t, n1.url)
	b.shows("#summary", "2 of 2 nodes ready")
	n1.acquire(&tenurev1.AcquireRequest{Name: "survivor"})
	b.shows("#summary", "1 lease") // The count is n1's own.
	n2.stop()
	b.shows("#problem", "No leader answers")
	b.shows("tbody", "survivor")
	b.click("#to-nodes")
	b.shows(".nodes", "n1.*not ready.*n2.*unreachable")
}

func TestPageAsksForAKey(t *testing.T) {
	t.Parallel()
	const key = "an-admin-key-for-this-test-alone-0123456789"
	n := startNode(t, embedded.Config{AdminKey: key})
	n.acquire(&tenurev1.AcquireRequest{Name: "private"})
	b := openBrowser(t, n.url)
	b.shows("#key-form", "Access key needed")
	b.press("wrong" + kb.Enter)
	b.shows("#problem", "not accepted")
	b.press(" " + key + " " + kb.Enter)
	b.shows("tbody", "private")

	b.click("#forget-key")
	b.shows("#key-form", "Access key needed")
	if left := b.eval(`document.querySelector("#view").textContent + JSON.stringify(sessionStorage)`); left != "{}" {
		t.Errorf("the page still has %s", left)
	}
}
