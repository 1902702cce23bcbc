package lease

import (
	"bufio"
	"bytes"
	"fmt"
	"reflect"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/core/version"
)

func newJobFixture(t failer) *fixture {
	f := newFixture(t)
	f.do(&Upgrade{To: version.Second})
	return f
}

// runFor claims hour n of an hourly job. Negative retries have no bound.
func runFor(n int, retries int32) *Claim {
	at := clock.Wall(0).Add(time.Duration(n) * time.Hour)
	return &Claim{Name: "j", TTL: time.Second, Scheduled: &Scheduled{
		Schedule: Schedule{Expression: "@hourly", Zone: "UTC", Retries: max(retries, 0), Bounded: retries >= 0}, At: at, Next: at.Add(time.Hour),
	}}
}

func (f *fixture) finish(l *Lease, work WorkOutcome) Result {
	return f.do(&Release{Name: l.Name(), Token: l.Token, Work: work})
}

func (f *fixture) lapse(l *Lease) {
	f.advance(2 * time.Second)
	f.want(f.expire(l, term), OK, "expiry")
}

func (f *fixture) wantSettled(c *Claim, why Why, by *Lease) {
	f.t.Helper()
	if s := f.do(c).Settlement; s == nil || s.Why != why || s.By.Token != by.Token {
		f.t.Fatal(fmt.Sprintf("the settlement is %+v, want reason %d by token %d", s, why, by.Token))
	}
}

func TestATimeSucceedsOnceAndNeverBlocksTheNext(t *testing.T) {
	f := newJobFixture(t)
	f.finish(f.do(runFor(1, -1)).Lease, Failed)
	done := f.do(runFor(1, -1)).Lease
	f.want(f.do(runFor(3, -1)), Held, "the next time, during a run")
	for _, which := range []string{"the success", "its repeat"} {
		if !f.finish(done, Succeeded).Recorded {
			t.Errorf("%s is not recorded", which)
		}
	}
	f.wantSettled(runFor(1, -1), Done, done)
	later := f.do(runFor(3, -1)).Lease
	f.wantSettled(runFor(1, -1), Done, done)
	f.wantSettled(runFor(2, -1), Superseded, later)
	f.finish(later, Failed)
	f.want(f.acquire("j", "plain", time.Second), OK, "a claim with no schedule")
}

func TestEveryEndButAWithdrawalUsesUpAnAttempt(t *testing.T) {
	for name, end := range map[string]func(*fixture, *Lease){
		"failure":    func(f *fixture, l *Lease) { f.finish(l, Failed) },
		"no outcome": func(f *fixture, l *Lease) { f.finish(l, 0) },
		"expiry":     (*fixture).lapse,
		"force":      func(f *fixture, l *Lease) { f.do(&Revoke{Name: "j", Token: l.Token, Force: true}) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newJobFixture(t)
			end(f, f.do(runFor(1, 1)).Lease)
			unseen := runFor(1, 1)
			unseen.RequestID = "unseen"
			f.do(unseen)
			f.want(f.do(&Release{Name: "j", RequestID: "unseen"}), OK, "the withdrawal")
			last := f.do(runFor(1, 1)).Lease
			end(f, last)
			f.wantSettled(runFor(1, 1), UsedUp, last)
			f.want(f.do(&Reset{Name: "j"}), OK, "the reset")
			for range 2 {
				last = f.do(runFor(1, 1)).Lease
				end(f, last)
			}
			f.wantSettled(runFor(1, 1), UsedUp, last)
			f.want(f.do(runFor(2, 1)), OK, "the next time")
		})
	}
}

func TestALateSuccessCountsOnlyFromItsOwnerAndBeforeAnotherRun(t *testing.T) {
	f, claim := newJobFixture(t), runFor(1, -1)
	claim.Actor.Key = "owner"
	first := f.do(claim).Lease
	f.lapse(first)
	second := f.do(claim).Lease
	if f.finish(first, Succeeded).Recorded {
		t.Error("it was recorded beside another run")
	}
	f.lapse(second)
	for _, key := range []string{"stranger", "owner"} {
		if got := f.do(&Release{Name: "j", Token: second.Token, Work: Succeeded, Actor: Actor{Key: key}}).Recorded; got != (key == "owner") {
			t.Errorf("from the %s, recorded is %t", key, got)
		}
	}
	f.wantSettled(claim, Done, second)
	f.want(f.do(&Reset{Name: "j"}), OK, "the reset")
	f.finish(second, Succeeded)
	f.want(f.do(claim), OK, "a run after the reset, and a repeat of the release")
}

func TestAJobKeepsItsLastSuccessAndIsForgottenOnlyLongAfterItsNextTime(t *testing.T) {
	f := newJobFixture(t)
	done := f.do(runFor(1, -1)).Lease
	f.finish(done, Succeeded)
	for n := range 2 * MaxRuns {
		f.finish(f.do(runFor(2+n, -1)).Lease, Failed)
	}
	f.advance(valid.JobMemory + time.Hour - time.Second)
	f.do(&Takeover{})
	if j := f.Job("j"); j == nil || len(j.Runs) != MaxRuns || j.LastSuccess().Token != done.Token || j.LastFailure() != j.Last() {
		t.Fatalf("the job is %+v", j)
	}
	f.advance(2 * time.Second)
	if f.do(&Takeover{}); f.JobCount() != 0 || f.jobsByAge.Len() != 0 {
		t.Error("the job is still remembered")
	}
}

func TestARunningJobIsNotForgotten(t *testing.T) {
	f := newJobFixture(t)
	l := f.do(runFor(1, -1)).Lease
	f.advance(2 * valid.JobMemory)
	f.do(&Takeover{})
	f.want(f.do(&ForgetJob{Name: "j"}), StillRunning, "forgetting during the run")
	f.finish(l, Succeeded)
	f.want(f.do(&ForgetJob{Name: "j"}), OK, "forgetting after it")
	f.want(f.do(&ForgetJob{Name: "j"}), NotCurrent, "forgetting again")
	f.want(f.do(runFor(1, -1)), OK, "the same time")
}

// A replica that starts from a snapshot before each command must agree with one that never does.
func TestJobsFollowTheirLeasesAndSurviveSnapshots(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f, reloaded := newJobFixture(t), newJobFixture(t)
		var latest Token
		for i := range rapid.IntRange(1, 30).Draw(t, "commands") {
			claim := runFor(pick(t, "time", 1, 1, 2, 3), pick[int32](t, "retries", -1, 0, 1))
			claim.RequestID = fmt.Sprint(i)
			withdrawal := &Release{Name: "j", RequestID: fmt.Sprint(i - 1)}
			c := pick[Command](t, "command", claim, claim, claim, withdrawal, &Claim{Name: "j", TTL: time.Second},
				&Release{Name: "j", Token: latest, Work: Succeeded, Note: "note"}, &Release{Name: "j", Token: latest, Work: Failed},
				&Expire{Name: "j", Token: latest, Term: term}, &Revoke{Name: "j", Token: latest}, &Reset{Name: "j"}, &ForgetJob{Name: "j"})
			var err error
			if reloaded.Table, err = ReadTable(bufio.NewReader(bytes.NewReader(imageBytes(t, reloaded.Image())))); err != nil {
				t.Fatal(err)
			}
			f.advance(2 * time.Second)
			reloaded.advance(2 * time.Second)
			r, other := f.do(c), reloaded.do(c)
			if r.Outcome != other.Outcome || r.Recorded != other.Recorded || !bytes.Equal(imageBytes(t, f.Image()), imageBytes(t, reloaded.Image())) {
				t.Fatalf("%+v gave %+v, and after a snapshot %+v", c, r, other)
			}
			var running, holding Token
			if j := f.Job("j"); j != nil {
				running = j.Running.Token
				if sent, err := DecodeJob(j.Encode()); err != nil || !reflect.DeepEqual(sent, j) {
					t.Fatalf("%+v arrives as %+v: %v", j, sent, err)
				}
			}
			if l := f.Get("j"); l != nil {
				if latest = l.Token; l.Extras().ScheduledAt != 0 {
					holding = l.Token
				}
			}
			if running != holding {
				t.Fatalf("after %+v, token %d is running and %d holds a run's lease", c, running, holding)
			}
		}
	})
}
