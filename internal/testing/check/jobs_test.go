package check

import (
	"errors"
	"testing"
	"time"
)

func TestJobsKept(t *testing.T) {
	// The run with token n is granted at 100n, and released 50 later.
	run := func(token, at int64, attempts int) Call {
		c := grant(string(rune('A'+token)), token, time.Duration(100*token), time.Duration(100*token+10))
		c.ScheduledAt, c.Attempts = at, attempts
		return c
	}
	end := func(token int64, outcome Outcome, succeeded, recorded bool) Call {
		c := call(Release, outcome, token, time.Duration(100*token+50), time.Duration(100*token+60))
		c.Succeeded, c.Recorded = succeeded, recorded
		return c
	}
	refused := func(at int64, attempts int, why Settled, c ...Call) History {
		return History{Calls: c, Settlements: []Settlement{{Name: "x", ScheduledAt: at, Attempts: attempts, Why: why, Token: 1, End: 900}}}
	}
	first, success, failure := run(1, 7, 0), end(1, OK, true, true), end(1, OK, false, false)
	withdrawal, unseen := call(Release, OK, 1, 150, 160).by(first.Holder), call(Acquire, Unknown, 0, 120, 130).by("Z")
	withdrawal.Withdraws, unseen.ScheduledAt = true, 7
	second := run(2, 7, 0)
	givenBack, veryLate := call(Release, OK, 2, 220, 230).by(second.Holder), call(Release, NotCurrent, 1, 300, 310)
	givenBack.Withdraws, veryLate.Succeeded, veryLate.Recorded = true, true, true
	twice := []Call{first, success, run(2, 7, 0)}
	for _, c := range []struct {
		name string
		kept bool
		History
	}{
		{"a time runs after its success", false, calls(twice...)},
		{"or after a late one", false, calls(first, end(1, NotCurrent, true, true), run(2, 7, 0))},
		{"even if it is given back", false, calls(first, success, second, givenBack)},
		{"a success is recorded after a grant that was given back", true, calls(first, second, givenBack, veryLate)},
		{"but not after one that was kept", false, calls(first, second, veryLate)},
		{"a reset lets it", true, History{Calls: twice, Reopenings: []Reopening{{"x", 170, 180}}}},
		{"an earlier reset does not", false, History{Calls: twice, Reopenings: []Reopening{{"x", 10, 20}}}},
		{"nor a later one", false, History{Calls: twice, Reopenings: []Reopening{{"x", 300, 400}}}},
		{"the next time runs", true, calls(first, success, run(2, 8, 0))},
		{"a failure is retried", true, calls(first, failure, run(2, 7, 2))},
		{"once too often", false, calls(first, failure, run(2, 7, 2), run(3, 7, 2))},
		{"an earlier time runs", false, calls(first, failure, run(2, 6, 0))},
		{"a withdrawal counts for nothing", true, calls(first, withdrawal, run(2, 6, 0), run(3, 7, 1))},

		{"a success is dropped", false, calls(first, end(1, OK, true, false))},
		{"a late one is dropped", false, calls(first, end(1, NotCurrent, true, false))},
		{"another may have begun", true, calls(first, unseen, end(1, NotCurrent, true, false))},

		{"done after a success", true, refused(7, 0, Done, first, success)},
		{"done after a failure", false, refused(7, 0, Done, first, failure)},
		{"the next time is taken for done", false, refused(8, 0, Done, first, success)},
		{"used up", true, refused(7, 1, UsedUp, first)},
		{"used up too soon", false, refused(7, 2, UsedUp, first, first)},
		{"used up unseen", true, refused(7, 2, UsedUp, first, unseen)},
		{"used up with no bound", false, refused(7, 0, UsedUp, first)},
		{"superseded", true, refused(6, 0, Superseded, first)},
		{"superseded by itself", false, refused(7, 0, Superseded, first)},
	} {
		err := c.JobsKept()
		if v, ok := errors.AsType[*Violation](err); (err == nil) != c.kept || err != nil && (!ok || v.Promise != "P13") {
			t.Errorf("%s: got %v", c.name, err)
		}
	}
}
