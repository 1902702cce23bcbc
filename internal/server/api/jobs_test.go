package api_test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/testing/apitest"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

const day = 24 * time.Hour

// lastNight is the latest time of nightly's schedule, which is far from the next.
var lastNight = time.Now().UTC().Add(-12 * time.Hour).Truncate(time.Hour)

func nightly(name, holder string, at time.Time) *tenurev1.AcquireRequest {
	claim := apitest.Claim(name, holder)
	claim.RequestId = rand.Text()
	claim.Schedule = &tenurev1.Schedule{Expression: fmt.Sprintf(" 0  %d * * *", lastNight.Hour())}
	if !at.IsZero() {
		claim.Schedule.At = timestamppb.New(at)
	}
	return claim
}

func runJob(a *apitest.Caller, claim *tenurev1.AcquireRequest, outcome string) *tenurev1.ReleaseRequest {
	l := apitest.Must(a, rpc.Server.Acquire, claim).Lease
	release := &tenurev1.ReleaseRequest{Name: l.Name, Token: l.Token, Outcome: outcome, Note: "it " + outcome}
	apitest.Must(a, rpc.Server.Release, release)
	return release
}

func TestJobsThroughAFollower(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clusterOptions{nodes: 3})
	_, follower := c.roles()
	a := c.callAs(follower, "")
	runJob(a, nightly("report", "a", lastNight.Add(-3*day)), "succeeded")
	runJob(a, nightly("report", "a", time.Time{}), "failed")
	held := apitest.Must(a, rpc.Server.Acquire, nightly("report", "b", time.Time{})).Lease
	if !held.ScheduledAt.AsTime().Equal(lastNight) {
		t.Errorf("the grant is %v, want one for %v", held, lastNight)
	}
	_, err := apitest.Try(a, rpc.Server.ForgetJob, &tenurev1.ForgetJobRequest{Name: "report"})
	apitest.WantCode(t, err, connect.CodeAborted, `being run by "b"`)

	waiter := nightly("report", "c", time.Time{})
	waiter.Wait = waiter.Ttl
	waited := make(chan error, 1)
	go func() {
		_, err := apitest.Try(a, rpc.Server.Acquire, waiter)
		waited <- err
	}()
	a.AwaitWaiters("report", "c")
	for _, first := range []bool{true, false} {
		reply := apitest.Must(a, rpc.Server.Release, &tenurev1.ReleaseRequest{Name: "report", Token: held.Token, Outcome: "succeeded"})
		if reply.GetReleased() != first || !reply.GetRecorded() {
			t.Errorf("the release (first: %v) gave %v", first, reply)
		}
	}
	settled := apitest.Refusal(t, <-waited).Settled
	if settled.GetWhy() != tenurev1.Settled_succeeded || settled.Holder != "b" || settled.Token != held.Token || !settled.NextAt.AsTime().Equal(lastNight.Add(day)) {
		t.Errorf("the waiter was told %v", settled)
	}
	_, err = apitest.Try(a, rpc.Server.Acquire, nightly("report", "c", lastNight.Add(-day)))
	apitest.WantCode(t, err, connect.CodeAlreadyExists, "superseded by the one for "+lastNight.Format(time.RFC3339))

	job := apitest.Must(a, rpc.Server.Jobs, &tenurev1.JobsRequest{Name: "report"}).Jobs[0]
	var strip []string
	for _, run := range job.Recent {
		strip = append(strip, fmt.Sprint(run.Outcome, run.Attempt))
	}
	if strings.Join(strip, " ") != "succeeded1 missed0 missed0 succeeded2" || job.LastSuccess.Holder != "b" || job.LastFailure.Note != "it failed" ||
		job.Failing || job.Late || job.Running != nil || job.Schedule.TimeZone != "UTC" || !job.NextAt.AsTime().Equal(lastNight.Add(day)) {
		t.Errorf("the job is %v", job)
	}
	past := apitest.Must(a, rpc.Server.History, &tenurev1.HistoryRequest{Name: "report"}).Tenures
	if len(past) != 3 || past[0].Outcome != "succeeded" || past[1].Outcome != "failed" || !past[1].ScheduledAt.AsTime().Equal(lastNight) {
		t.Errorf("history is %v", past)
	}
	for _, want := range []bool{true, false} {
		if got := apitest.Must(a, rpc.Server.ForgetJob, &tenurev1.ForgetJobRequest{Name: "report"}); got.GetForgotten() != want {
			t.Errorf("forgetting gave %v, want %v", got, want)
		}
	}
	runJob(a, nightly("report", "c", time.Time{}), "succeeded")
}

func TestHistoryShowsASuccessThatCameAfterItsLeaseExpired(t *testing.T) {
	t.Parallel()
	a, claim := startAPI(t), nightly("report", "a", time.Time{})
	claim.Ttl = durationpb.New(100 * time.Millisecond)
	token := apitest.Must(a, rpc.Server.Acquire, claim).Lease.Token
	latest := func() *tenurev1.Tenure {
		return apitest.Must(a, rpc.Server.History, &tenurev1.HistoryRequest{Name: "report"}).Tenures[0]
	}
	testenv.Eventually(t, "the lease to expire", func() bool { return latest().End == "expired" })
	before := latest().Outcome
	reply := apitest.Must(a, rpc.Server.Release, &tenurev1.ReleaseRequest{Name: "report", Token: token, Outcome: "succeeded", Note: "slow"})
	if got := latest(); before != "" || !reply.GetRecorded() || got.Outcome != "succeeded" || got.Note != "slow" || got.End != "expired" {
		t.Errorf("the outcome was %q, the release gave %v, and history has %v", before, reply, got)
	}
}

func TestABusyNeighbourDoesNotPushAJobsRunsOutOfItsHistory(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clusterOptions{historyCount: 4})
	a := c.callAs(c.nodes[0], "")
	var want []int64
	for ago := 4; ago >= 0; ago-- {
		want = slices.Insert(want, 0, runJob(a, nightly("report", "a", lastNight.AddDate(0, 0, -ago)), "succeeded").Token)
		runJob(a, apitest.Claim("busy", fmt.Sprint(ago)), "")
	}
	var whole *tenurev1.HistoryResponse
	testenv.Eventually(t, "the third run to be dropped", func() bool {
		whole = apitest.Must(a, rpc.Server.History, &tenurev1.HistoryRequest{Name: "report"})
		return len(whole.Tenures) > 2 && whole.IncompleteBefore.AsTime().After(whole.Tenures[2].EndedAt.AsTime())
	})
	for size := range int32(6) {
		var got []int64
		for req := (&tenurev1.HistoryRequest{Name: "report", PageSize: size}); got == nil || req.PageToken != ""; {
			page := apitest.Must(a, rpc.Server.History, req)
			for _, tenure := range page.Tenures {
				got = append(got, tenure.Token)
			}
			req.PageToken = page.NextPageToken
		}
		if !slices.Equal(got, want) {
			t.Fatalf("in pages of %d: got %v, want %v", size, got, want)
		}
	}
	if then := apitest.Must(a, rpc.Server.History, &tenurev1.HistoryRequest{Name: "report", At: whole.Tenures[3].StartedAt}).Tenures; len(then) != 1 || then[0].Token != want[3] {
		t.Errorf("at the second run's start: got %v", then)
	}
}

func TestJobsArePagedOverRangesAndNarrowedToAKey(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clusterOptions{ranges: 4, secure: true})
	root := c.callAs(c.nodes[0], c.key)
	var want []string
	for i := range 10 {
		want = append(want, fmt.Sprint("in/", i))
		runJob(root, nightly(want[i], "a", time.Time{}), "succeeded")
	}
	runJob(root, nightly("out/0", "a", time.Time{}), "succeeded")
	a := c.callAs(c.nodes[0], root.MustCreateKey("in", "read", "in/"))
	var got []string
	for req := (&tenurev1.JobsRequest{PageSize: 3}); got == nil || req.PageToken != ""; {
		page := apitest.Must(a, rpc.Server.Jobs, req)
		for _, job := range page.Jobs {
			got = append(got, job.Name)
		}
		req.PageToken = page.NextPageToken
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
	_, err := apitest.Try(a, rpc.Server.Jobs, &tenurev1.JobsRequest{Name: "out/0"})
	apitest.WantCode(t, err, connect.CodePermissionDenied, "out/0")
	if scrape := a.Request(http.MethodGet, "/metrics", "").Body; strings.Count(scrape, "tenure_job_failing{") != len(want) || strings.Contains(scrape, "out/0") {
		t.Errorf("the key is shown these metrics:\n%s", scrape)
	}
}

func TestMetricsShowAJobThatIsLateOrFailing(t *testing.T) {
	t.Parallel()
	a := startAPI(t)
	runJob(a, nightly(`"sound"`, "a", time.Time{}), "succeeded")
	late := nightly("late", "a", time.Time{})
	late.Schedule.Expression = "* * * * * *"
	runJob(a, late, "failed")
	var scrape string
	testenv.Eventually(t, "the job to be late", func() bool {
		scrape = a.Request(http.MethodGet, "/metrics", "").Body
		return regexp.MustCompile(`tenure_job_lateness_seconds{name="late"} [1-9]`).MatchString(scrape)
	})
	ended := apitest.Must(a, rpc.Server.Jobs, &tenurev1.JobsRequest{Name: `"sound"`}).Jobs[0].LastSuccess.EndedAt
	for _, line := range []string{
		`job_failing{name="late"} 1`, `job_last_success_timestamp_seconds{name="late"} 0`, "jobs_omitted 0",
		`job_failing{name="\"sound\""} 0`, `job_lateness_seconds{name="\"sound\""} 0`,
		fmt.Sprint(`job_last_success_timestamp_seconds{name="\"sound\""} `, float64(ended.Seconds)),
	} {
		if !strings.Contains(scrape, "\ntenure_"+line+"\n") {
			t.Errorf("the metrics lack %s", line)
		}
	}
}

func TestBadCallsOnJobsNameTheField(t *testing.T) {
	t.Parallel()
	a := startAPI(t)
	claim := func(rest string) string { return `{"name":"j","ttl":"60s",` + rest + `}` }
	for _, c := range []struct{ method, request, want string }{
		{"Acquire", claim(`"schedule":{}`), "schedule is empty"},
		{"Acquire", claim(`"schedule":{"expression":"0 25 * * *"}`), "the hour is"},
		{"Acquire", claim(`"schedule":{"expression":"@daily","timeZone":"Mars"}`), "time zone"},
		{"Acquire", claim(`"schedule":{"expression":"@daily","retries":-1}`), "retries is -1"},
		{"Acquire", claim(`"schedule":{"expression":"@daily","at":"9999-01-01T00:00:00Z"}`), "has not come"},
		{"Acquire", claim(`"schedule":{"expression":"@daily","at":"0001-01-01T00:00:00Z"}`), "400 days ago"},
		{"Acquire", claim(`"schedule":{"expression":"@daily"},"slots":2`), "schedule and slots"},
		{"Acquire", claim(`"schedule":{"expression":"@daily"},"shared":true`), "shared and schedule"},
		{"Release", `{"name":"j","token":1,"outcome":"ok"}`, "give succeeded or failed"},
		{"Jobs", `{"name":"j","prefix":"j"}`, "leave one out"},
		{"Jobs", `{"name":"j#1"}`, "contains #"},
		{"Jobs", `{"pageToken":"!"}`, "pageToken"},
		{"Jobs", `{"pageSize":1001}`, "pageSize"},
		{"ForgetJob", `{}`, "name is empty"},
	} {
		if reply := a.Post("LeaseService/"+c.method, c.request); !strings.Contains(reply.Body, "invalid_argument") || !strings.Contains(reply.Body, c.want) {
			t.Errorf("%s %s: got %v, want %q", c.method, c.request, reply, c.want)
		}
	}
}
