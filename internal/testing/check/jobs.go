package check

import (
	"cmp"
	"slices"
	"time"
)

// Settled is a reason not to run a scheduled time.
type Settled uint8

// The reasons.
const (
	Done Settled = iota + 1
	UsedUp
	Superseded
)

func (s Settled) String() string { return [...]string{"open", "done", "used up", "superseded"}[s] }

// Settlement is an answer that a scheduled time is not to be run.
type Settlement struct {
	Name string
	// ScheduledAt and Attempts are the claim's, as in Call.
	ScheduledAt int64
	Attempts    int
	Why         Settled
	// Token is that of the run which is said to have settled it.
	Token int64
	End   time.Duration
}

// Reopening is a period in which a job may have been reset or forgotten. If the
// outcome of that call is unknown, the period has no end.
type Reopening struct {
	Name        string
	From, Until time.Duration
}

// run is a grant that stands for a scheduled time.
type run struct {
	// Call is the first answer that showed it.
	Call
	// askedAt is no later than the grant.
	askedAt time.Duration
	// withdrawn says that it may have been given back unseen, and so count for nothing.
	withdrawn bool
	// succeeded says that an answer has put it on record as a success, the first of them by recordedAt.
	succeeded  bool
	recordedAt time.Duration
}

// JobsKept checks P13: a scheduled time is not granted after it has succeeded,
// has used up its attempts or has been superseded, and is refused for no other
// reason. It rests on no clock.
func (h *History) JobsKept() error {
	asked := h.firstAttempts(Acquire)
	return h.eachName(func(name string, calls []Call) error {
		runs := runsIn(calls)
		for _, r := range runs {
			r.askedAt = asked[tenure{holder: r.Holder}]
			r.withdrawn = slices.ContainsFunc(h.Calls, func(c Call) bool {
				return c.Withdraws && c.Holder == r.Holder && (c.Outcome == Unknown || c.Token == r.Token)
			})
		}
		for i, r := range runs {
			if err := cmp.Or(h.successRecorded(r, calls), h.wasOpen(r, runs[:i])); err != nil {
				return err
			}
		}
		for _, s := range h.Settlements {
			if s.Name == name && !h.mayBeSettled(s, runs) {
				return broken("P13", name, "time %d was refused at %v as %v by token %d, which nothing explains", s.ScheduledAt, s.End, s.Why, s.Token)
			}
		}
		return nil
	})
}

// runsIn returns a name's runs in order of token.
func runsIn(calls []Call) (runs []*run) {
	byToken := map[int64]*run{}
	for _, c := range calls {
		if c.Op != Acquire || c.Outcome != OK || c.ScheduledAt == 0 {
			continue
		}
		if r := byToken[c.Token]; r == nil {
			byToken[c.Token] = &run{Call: c}
			runs = append(runs, byToken[c.Token])
		} else if c.End < r.End {
			r.Call = c
		}
	}
	for _, c := range calls {
		if r := byToken[c.Token]; r != nil && c.Recorded && (!r.succeeded || c.End < r.recordedAt) {
			r.succeeded, r.recordedAt = true, c.End
		}
	}
	slices.SortFunc(runs, func(a, b *run) int { return cmp.Compare(a.Token, b.Token) })
	return runs
}

func (h *History) reopened(name string, from, until time.Duration) bool {
	return slices.ContainsFunc(h.Reopenings, func(r Reopening) bool { return r.Name == name && r.From <= until && r.Until >= from })
}

// mayHaveComeAndGoneBefore reports whether r may have been granted and given back
// unseen by then. It is then no run, and does not stand in a late success's way.
func (r *run) mayHaveComeAndGoneBefore(then time.Duration) bool {
	return r.withdrawn && !r.succeeded && r.askedAt < then
}

// wasOpen requires that none of the earlier runs had settled r's time.
func (h *History) wasOpen(r *run, earlier []*run) error {
	attempt := 1
	for _, e := range earlier {
		switch {
		case e.ScheduledAt < r.ScheduledAt || e.withdrawn && !e.succeeded || h.reopened(r.Name, e.askedAt, r.End):
		case e.ScheduledAt > r.ScheduledAt:
			return broken("P13", r.Name, "%v was for time %d, after token %d had run time %d", r.Call, r.ScheduledAt, e.Token, e.ScheduledAt)
		case e.succeeded && !r.mayHaveComeAndGoneBefore(e.recordedAt):
			return broken("P13", r.Name, "%v was for time %d, at which token %d had succeeded", r.Call, r.ScheduledAt, e.Token)
		default:
			attempt++
		}
	}
	if r.Attempts != 0 && attempt > r.Attempts {
		return broken("P13", r.Name, "%v was attempt %d of %d at time %d", r.Call, attempt, r.Attempts, r.ScheduledAt)
	}
	return nil
}

// successRecorded requires that r's success is put on record if it ends the
// lease, or if it comes late and nothing else can have happened to the name.
func (h *History) successRecorded(r *run, calls []Call) error {
	for _, c := range calls {
		if c.Op == Release && c.Token == r.Token && c.Succeeded && !c.Recorded && (c.Outcome == OK || h.undisturbed(r, c.End)) {
			return broken("P13", r.Name, "%v reported a success, which was not recorded", c)
		}
	}
	return nil
}

func (h *History) undisturbed(r *run, until time.Duration) bool {
	return !h.reopened(r.Name, r.askedAt, until) && !r.withdrawn && !slices.ContainsFunc(h.Calls, func(c Call) bool {
		switch {
		case c.Name != r.Name || c.Start > until:
			return false
		case c.Op == Acquire:
			return c.ScheduledAt != 0 && (c.Outcome == Unknown || c.Token > r.Token)
		default:
			return c.Token == r.Token && (c.Op == Revoke || c.Op == ForceRevoke || c.Op == Release && !c.Succeeded)
		}
	})
}

// mayBeSettled reports whether the calls that began before s can have made it true.
func (h *History) mayBeSettled(s Settlement, runs []*run) bool {
	var reported, later bool
	attempts := map[int64]bool{}
	for i, c := range h.Calls {
		switch {
		case c.Name != s.Name || c.Start > s.End:
		case c.Op == Release:
			reported = reported || c.Succeeded && c.Token == s.Token
		case c.Op == Acquire && c.ScheduledAt > s.ScheduledAt:
			later = true
		case c.Op == Acquire && c.ScheduledAt == s.ScheduledAt:
			attempts[cmp.Or(c.Token, -int64(i+1))] = true // Each unknown outcome may be a grant of its own.
		}
	}
	switch s.Why {
	case Done:
		return reported && slices.ContainsFunc(runs, func(r *run) bool { return r.Token == s.Token && r.ScheduledAt == s.ScheduledAt })
	case UsedUp:
		return s.Attempts != 0 && len(attempts) >= s.Attempts
	default:
		return later
	}
}
