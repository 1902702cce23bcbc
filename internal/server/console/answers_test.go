package console_test

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

func slotsAcrossPages(browser context.Context, n node) {
	want := []string{"slots/pool 120 slots"}
	for i := range 120 {
		n.acquire(&claim{Name: "slots/pool", Slots: 120, Holder: fmt.Sprint("worker-", i)})
		want = append(want, fmt.Sprint("slots/pool#", i))
	}
	n.acquire(&claim{Name: "slots/rest"})
	b := openTab(browser, n, "#prefix=slots/")
	b.lists("tbody td:first-child", strings.Join(want, ","))
	b.click("#top-pager .next")
	b.lists("tbody td:first-child", "slots/rest")

	b.visit("#name=slots/pool%2310")
	b.shows(".holding", `worker-10\b`)
	b.click("#subtitle a")
	b.shows("#view", `120 slots.*#2\b.*#10\b.*#119`)
	b.shows(".tenures", `#119.*#95`)
	b.click("#history-pager .next")
	b.shows(".tenures tbody", `\A#94`)
	b.focusIsOn("#history-pager .next")
}

func whoHeldItAt(browser context.Context, n node) {
	lease := n.acquire(&claim{Name: "moment", Holder: "first"})
	b := openTab(browser, n, "#name=moment")
	b.shows(`.tenures td[data-heading="Lasted"]`, `\A[\d.]+m?s\z|\A\dm\b`) // By the browser's clock it is three days.
	start := b.eval(textOf(".tenures time"))

	b.paste("#at", start)
	b.shows("#history-section", "Held at "+start+".*first")
	b.has("location.hash", "#name=moment&at="+lease.AcquiredAt.AsTime().Format(time.RFC3339))
	b.do(chromedp.Reload())
	b.shows("#history-section", "Held at "+start+".*first")
	b.has(element("#at")+".value", start)

	for _, c := range []struct{ typed, want string }{
		{start[:len(start)-1], "not a whole date and time"},
		{" " + start[:len(start)-3], "first.*any part of that minute"},
		{time.Now().Add(24 * time.Hour).UTC().Format(time.RFC3339), "has not come yet"}, // By the browser's clock it has.
		{"2020-02-30 10:00", "not a whole date and time"},
		{"2020/1/5, 2:14:00", "Held at 2020-01-05 02:14:00.*Nobody is recorded"},
		{"2020-03-08 02:30", "not a whole date and time"},             // New York skipped that hour,
		{"2020-11-01T06:30:00Z", "Held at 2020-11-01 01:30:00 -0500"}, // and had this one twice.
	} {
		b.paste("#at", c.typed)
		b.shows("#history-section", c.want)
		b.lacks(".holding")
	}
	b.back() // All that typing was one step.
	b.shows(".holding", "first")
	b.has(element("#at")+".value", "")
}

func nearMisses(browser context.Context, n node) {
	n.acquire(&claim{Name: "near/report", Holder: "meant"})
	b := openTab(browser, n, "#nodes")
	b.paste("#prefix", "near/report ")
	b.shows("#view", "No held name begins with “near/report␣”.*Did you mean near/report\\?")
	b.press(kb.Enter)
	b.shows("#view", "Free.*Did you mean near/report\\?")
	b.click("#view a")
	b.shows(".holding", "meant")

	b.paste("#prefix", "near/")
	b.press(kb.Enter)
	b.shows("#view", "Free.*Held names begin with it, such as near/report")
	b.click(`#view a[href="#prefix=near/"]`)
	b.shows(".leases", "meant")
}

func readersAndYields(browser context.Context, n node) {
	modest := n.acquire(&claim{Name: "model/rw", Holder: "modest", Shared: true})
	n.acquire(&claim{Name: "model/rw", Holder: "proud", Shared: true, Priority: 9})
	b := openTab(browser, n, "#prefix=model/")
	b.shows(".leases", "model/rw 2 readers.*modest.*proud priority 9")
	b.click(".leases a")
	b.shows("#view", fmt.Sprint("2 readers.*show to a fence is ", modest.FenceToken))

	n.wait(&claim{Name: "model/rw", Holder: "writer"})
	b.shows(".waiters", "writer")
	b.lists(".readers td:first-child", "modest,proud priority 9")
	n.wait(&claim{Name: "model/rw", Holder: "urgent", Priority: 5})
	n.wait(&claim{Name: "model/rw", Holder: "late", Shared: true, Priority: -1})
	b.lists(".waiters tbody td:not(:last-child)", "1,urgent,5,2,writer,0,3,late reader,-1")
	b.lists(".readers td:first-child", "modest asked to yield,proud priority 9")

	call(n, rpc.Server.Update, &tenurev1.UpdateRequest{Name: modest.Name, Token: modest.Token, Value: new("half done")})
	b.shows(".readers", "modest.*revision 1.*half done.*proud")
	b.click(".readers button")
	b.shows("#revoke", "Revoke one reader of model/rw.*modest")
	b.press("done" + kb.Tab + " " + kb.Enter)
	b.lists(".readers td:first-child", "proud priority 9")
	b.shows(".tenures", "proud reader.*held.*modest reader.*forced")

	// Only the first slot is in this waiter's way. The page must agree with what the holders are told.
	slots := []*tenurev1.Lease{n.acquire(&claim{Name: "model/pool", Slots: 2}), n.acquire(&claim{Name: "model/pool", Slots: 2})}
	n.wait(&claim{Name: "model/pool", Holder: "narrow", Slots: 1, Priority: 1})
	b.visit("#name=model/pool")
	b.shows("#view", "Waiting for a slot.*narrow")
	b.lists(".slots td[data-heading=Holder]", "unnamed asked to yield,unnamed")
	for i, slot := range slots {
		if asked := call(n, rpc.Server.Renew, &tenurev1.RenewRequest{Name: slot.Name, Token: slot.Token}).YieldRequested; asked != (i == 0) {
			n.t.Errorf("the server's yieldRequested for %s is %v", slot.Name, asked)
		}
	}
	call(n, rpc.Server.Update, &tenurev1.UpdateRequest{Name: slots[0].Name, Token: slots[0].Token, Value: new("ready"), Ttl: durationpb.New(time.Minute)})
	b.click(".slots a")
	b.shows(".holding", "asked to yield.*, then 1m.*Updated.*revision 1.*Value.*ready")
}
