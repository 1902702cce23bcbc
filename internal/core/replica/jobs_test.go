package replica

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/lease"
)

func (a *Acquire) forTime(at clock.Wall) *Acquire {
	a.Scheduled = &lease.Scheduled{Schedule: lease.Schedule{Expression: "@hourly", Zone: "UTC"}, At: at, Next: at.Add(time.Hour)}
	return a
}

func (a *alone) finish(name string, work lease.WorkOutcome) {
	a.t.Helper()
	a.do(lease.OK, &Release{Name: name, Token: a.table.Get(name).Token, Work: work})
}

func TestAFailureGoesToTheNextWaiterAndASuccessTurnsAwayOnlyThoseOfItsTime(t *testing.T) {
	a := newAlone(t)
	a.do(lease.OK, claim("first", "j", time.Minute).forTime(1))
	var line []*Call
	for i, at := range []clock.Wall{1, 1, 1, 2} {
		line = append(line, a.begin(waitFor(fmt.Sprint(i), "j", 0).forTime(at)))
		a.advance(time.Millisecond)
	}
	a.finish("j", lease.Failed)
	if !a.answered[line[0]] || a.answered[line[1]] {
		t.Fatal("the failure did not go to the first waiter alone")
	}
	a.finish("j", lease.Succeeded)
	for i, want := range []lease.Outcome{lease.OK, lease.Settled, lease.Settled, lease.OK} {
		if c := line[i]; !a.answered[c] || c.Reply.Outcome != want {
			t.Errorf("waiter %d has %+v, want outcome %d", i, c.Reply, want)
		}
	}
}

func TestARetryKeepsItsTimeUnlessItNamesAnother(t *testing.T) {
	a := newAlone(t)
	a.do(lease.OK, claim("h", "j", time.Minute).forTime(1))
	if l := a.do(lease.OK, claim("h", "j", time.Minute).forTime(2)).Reply.Lease; l.Extras().ScheduledAt != 1 {
		t.Errorf("once the next time has come, the retry stands for %d", l.Extras().ScheduledAt)
	}
	pinned, bounded := claim("h", "j", time.Minute).forTime(2), claim("h", "j", time.Minute).forTime(1)
	pinned.Scheduled.Pinned, bounded.Scheduled.Bounded = true, true
	for _, other := range []*Acquire{pinned, bounded, claim("h", "j", time.Minute)} {
		if c := a.do(lease.TermsChanged, other); c.Reply.Reason != "schedule" {
			t.Errorf("the refusal names %q", c.Reply.Reason)
		}
	}
}

func TestTheLimitOnJobsRefusesOnlyNewOnes(t *testing.T) {
	a := newAlone(t, func(c *Config) { c.Limits.Jobs = 1 })
	a.do(lease.OK, claim("a", "old", time.Minute).forTime(1))
	a.finish("old", lease.Succeeded)
	if c := a.do(Exhausted, claim("b", "new", time.Minute).forTime(1)); !strings.Contains(c.Reply.Reason, "--max-jobs") {
		t.Errorf("the reason is %q", c.Reply.Reason)
	}
	a.do(lease.OK, claim("c", "old", time.Minute).forTime(2))
	a.finish("old", lease.Succeeded)
	a.do(lease.OK, &ForgetJob{Name: "old"})
	a.do(lease.OK, claim("d", "new", time.Minute).forTime(1))
}

func TestATimeFarAheadOfTheLeadersClockIsNotGranted(t *testing.T) {
	a := newAlone(t)
	a.do(ClockUnsafe, claim("a", "j", time.Minute).forTime(a.host.Now.Wall.Add(time.Hour)))
	a.do(lease.OK, claim("b", "j", time.Minute).forTime(a.host.Now.Wall.Add(time.Minute)))
}
