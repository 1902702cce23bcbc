//go:build unix

package e2e

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

// fixtureTerms is a name with readers, and a lease that has a priority and has been updated.
type fixtureTerms struct {
	Name string
	// Readers has the tokens. The first has left.
	Readers []int64
	Updated int64
}

func makeTerms(s storedState, name string) fixtureTerms {
	f, longest := fixtureTerms{Name: name}, durationpb.New(valid.MaxTTL)
	for range 3 {
		f.Readers = append(f.Readers, askState(s, rpc.Server.Acquire, &tenurev1.AcquireRequest{Name: name + "/read", Ttl: longest, Shared: true}).GetLease().GetToken())
	}
	askState(s, rpc.Server.Release, &tenurev1.ReleaseRequest{Name: name + "/read", Token: f.Readers[0]})
	f.Updated = askState(s, rpc.Server.Acquire, &tenurev1.AcquireRequest{Name: name + "/updated", Ttl: longest, Priority: -7}).GetLease().GetToken()
	askState(s, rpc.Server.Update, &tenurev1.UpdateRequest{Name: name + "/updated", Token: f.Updated, Revision: 5, Value: new("new"), Ttl: durationpb.New(time.Hour)})
	return f
}

// check needs the cluster that made them.
func (f fixtureTerms) check(s storedState) {
	var tokens []int64
	for _, reader := range askState(s, rpc.Server.Get, &tenurev1.GetRequest{Name: f.Name + "/read"}).GetReaders() {
		if reader.GetFenceToken() == f.Readers[0] {
			tokens = append(tokens, reader.GetToken())
		}
	}
	if !slices.Equal(tokens, f.Readers[1:]) {
		s.t.Errorf("the readers with the first one's fence token are %v, want %v", tokens, f.Readers[1:])
	}
	past := askState(s, rpc.Server.History, &tenurev1.HistoryRequest{Name: f.Name + "/read"}).GetTenures()
	if len(past) != 3 || !past[2].GetShared() {
		s.t.Errorf("the readers' history is %v", past)
	}
	l := askState(s, rpc.Server.Get, &tenurev1.GetRequest{Name: f.Name + "/updated"}).GetLease()
	if l.GetToken() != f.Updated || l.GetValue() != "new" || l.GetRevision() != 5 || l.GetPriority() != -7 ||
		l.GetTtl().AsDuration() != time.Hour || l.GetRemaining().AsDuration() <= time.Hour {
		s.t.Errorf("the updated lease is %v", l)
	}
}

// fixtureJobs is a job that has succeeded at its second attempt, one that is running, and one that was forgotten.
type fixtureJobs struct {
	Name                       string
	At                         time.Time
	Failed, Succeeded, Running int64
}

func (f fixtureJobs) claim(kind string) *tenurev1.AcquireRequest {
	schedule := &tenurev1.Schedule{Expression: "0 3 * * *", TimeZone: "Europe/Paris", Retries: new(int32(2))}
	if !f.At.IsZero() {
		schedule.At = timestamppb.New(f.At)
	}
	return &tenurev1.AcquireRequest{Name: f.Name + "/" + kind, Holder: "host", Ttl: durationpb.New(valid.MaxTTL), Schedule: schedule}
}

func makeJobs(s, admin storedState, name string) fixtureJobs {
	f := fixtureJobs{Name: name}
	running := askState(s, rpc.Server.Acquire, f.claim("running")).GetLease()
	f.Running, f.At = running.GetToken(), running.GetScheduledAt().AsTime()
	run := func(kind, outcome string) int64 {
		l := askState(s, rpc.Server.Acquire, f.claim(kind)).GetLease()
		askState(s, rpc.Server.Release, &tenurev1.ReleaseRequest{Name: l.GetName(), Token: l.GetToken(), Outcome: outcome, Note: "it " + outcome})
		return l.GetToken()
	}
	f.Failed, f.Succeeded = run("done", "failed"), run("done", "succeeded")
	run("forgotten", "succeeded")
	askState(admin, rpc.Server.ForgetJob, &tenurev1.ForgetJobRequest{Name: name + "/forgotten"})
	return f
}

// check takes the end of the run that was under way, if it has one. The jobs are remembered until about until.
func (f fixtureJobs) check(s storedState, end string, until time.Time) {
	past := askState(s, rpc.Server.History, &tenurev1.HistoryRequest{Name: f.Name + "/done"}).GetTenures()
	if len(past) != 2 || past[0].GetOutcome() != "succeeded" || past[1].GetOutcome() != "failed" || !past[1].GetScheduledAt().AsTime().Equal(f.At) {
		s.t.Errorf("the job's history is %v", past)
	}
	if time.Until(until) < 48*time.Hour {
		return
	}
	jobs := askState(s, rpc.Server.Jobs, &tenurev1.JobsRequest{Prefix: f.Name + "/"}).GetJobs()
	if len(jobs) != 2 {
		s.t.Fatalf("the jobs are %v", jobs)
	}
	schedule, success, underWay := jobs[0].GetSchedule(), jobs[0].GetLastSuccess(), cmp.Or(jobs[1].GetRunning(), jobs[1].GetLastFailure())
	got := fmt.Sprintln(schedule.GetExpression(), schedule.GetTimeZone(), schedule.GetRetries(), jobs[0].GetLastFailure().GetToken(),
		success.GetToken(), success.GetAttempt(), success.GetHolder(), success.GetNote(), underWay.GetToken(), underWay.GetEnd())
	if want := fmt.Sprintln("0 3 * * * Europe/Paris 2", f.Failed, f.Succeeded, "2 host it succeeded", f.Running, end); got != want {
		s.t.Errorf("the jobs have\n%swant\n%s", got, want)
	}
	if _, err := rpc.Call(s.t.Context(), s.client, rpc.Server.Acquire, f.claim("done")); connect.CodeOf(err) != connect.CodeAlreadyExists {
		s.t.Errorf("a run of the time that is done gives %v", err)
	}
}
