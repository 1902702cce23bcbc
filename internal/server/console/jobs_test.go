package console_test

import (
	"context"
	"fmt"
	"time"

	"github.com/chromedp/chromedp"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

func scheduledJobs(browser context.Context, n node) {
	// The daily time is half a day away, so none comes while the test runs.
	latest := time.Now().UTC().Add(-12 * time.Hour).Truncate(time.Hour)
	daily := fmt.Sprintf("0 %d * * *", latest.Hour())
	start := func(daysAgo int, holder string) *tenurev1.Lease {
		at := timestamppb.New(latest.AddDate(0, 0, -daysAgo))
		return n.acquire(&claim{Name: "cron/report", Holder: holder, Schedule: &tenurev1.Schedule{Expression: daily, At: at, Retries: new(int32(2))}})
	}
	b := openTab(browser, n, "#nodes")
	b.click("#to-jobs")
	b.shows("#view", "No job has run")

	n.release(start(3, "alpha"), "succeeded")
	failed := start(1, "beta")
	call(n, rpc.Server.Release, &tenurev1.ReleaseRequest{Name: failed.Name, Token: failed.Token, Outcome: "failed", Note: markup})
	running := start(0, "gamma")
	n.release(n.acquire(&claim{Name: "cron/stalled", Schedule: &tenurev1.Schedule{Expression: "* * * * * *", TimeZone: "Europe/Paris"}}), "succeeded")

	const report = `tr[data-key="cron/report"] `
	strip := func(within string) string {
		return fmt.Sprintf("[...document.querySelectorAll(%q)].map(e => e.classList[1])", within+".strip .run")
	}
	b.has(strip(report), "succeeded,missed,failed,running")
	// By the browser's clock, the next time is days ago.
	b.shows(report, `\* \* \* UTC.*running failing.*on gamma.*took.*on alpha.*took.*on beta.*in 1[012]h`)
	b.shows(`tr[data-key="cron/stalled"]`, "Europe/Paris.*late by")
	b.matches(strip(`tr[data-key="cron/stalled"] `), `missed\z`)

	n.release(running, "succeeded")
	b.has(strip(report), "succeeded,missed,failed,succeeded")
	b.lists(report+".badge", "on time")
	b.paste("#prefix", "cron/r")
	b.lists(".jobs td:first-child a", "cron/report")
	for _, width := range []int64{1000, 320} {
		b.do(chromedp.EmulateViewport(width, 700))
		b.fits()
	}

	b.click(".strip")
	b.shows(".job", "at most 3 attempts.*on time.*on gamma.*on beta.*<script>")
	b.shows(".tenures", "gamma.*succeeded.*beta.*failed.*alpha.*succeeded")
	b.fits()
	b.back()
	b.has("location.hash", "#jobs&prefix=cron/r")
	for _, address := range []string{"#name=cron/rep", "#prefix=cron/rep"} {
		b.visit(address)
		b.shows("#view", "Jobs’ names begin with it, such as cron/report")
	}
	b.visit("#jobs&prefix=cron/r")

	for i := range 100 {
		n.acquire(&claim{Name: fmt.Sprintf("cron/r%03d", i), Schedule: &tenurev1.Schedule{Expression: daily}})
	}
	b.click("#top-pager .next")
	b.lists(".jobs td:first-child a", "cron/report")
	call(n, rpc.Server.ForgetJob, &tenurev1.ForgetJobRequest{Name: "cron/report"})
	b.shows("#view", "The jobs on this page have been forgotten")
}
