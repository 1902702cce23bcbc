package sim

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/node"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/testing/check"
)

// exchange is a call at a server. The judge is told when it arrived there and
// when its answer left: that is stricter than what the client saw, and takes in
// the answers that the network lost.
type exchange struct {
	call replica.Call
	from string
	// arrived is when it reached the server, and submitted whether the core has it.
	arrived             time.Duration
	submitted, answered bool
	reply               func(*replica.Call)
}

var brokenConnection = replica.Reply{Outcome: replica.NotLeader, Uncertain: true}

// serve takes a call, and calls reply exactly once.
func (s *server) serve(from string, call replica.Call, reply func(*replica.Call)) *exchange {
	x := &exchange{call: call, from: from, arrived: s.now, reply: reply}
	if name := call.Request.Subject(); name != "" {
		x.call.Range = s.rangeOf(name)
	}
	if !s.up() {
		x.answered, x.call.Reply = true, replica.Reply{Outcome: replica.NotLeader}
		reply(&x.call)
		return x
	}
	if !s.resolve(&x.call) {
		x.answered, x.call.Reply = true, replica.Reply{Outcome: lease.Rejected}
		reply(&x.call)
		return x
	}
	x.call.Done = func(*replica.Call) { s.answer(x) }
	s.open = append(s.open, x)
	s.post(func() { x.submitted = true })
	s.deliver(node.Input{Call: &x.call})
	return x
}

func (s *server) cancel(x *exchange) {
	if !x.answered {
		s.post(func() { s.core.Cancel(&x.call) })
	}
}

func (s *server) answer(x *exchange) {
	if x.answered {
		s.fail("%s answered twice: %s", s.name, describe(&x.call))
	}
	x.answered = true
	x.call.Complete()
	s.open = slices.DeleteFunc(s.open, func(other *exchange) bool { return other == x })
	if s.tracing {
		s.say("tells %s, after %v: %s", x.from, s.now-x.arrived, describe(&x.call))
	}
	s.record(x)
	x.reply(&x.call)
}

// breakConnections leaves every open call in doubt, and checks on the way that
// the core had not lost track of one.
func (s *server) breakConnections() {
	calls := s.core.Abandon()
	if s.held != nil {
		calls = append(calls, s.held.Replies...)
	}
	for _, c := range calls {
		c.Reply = brokenConnection
		c.Done(c)
	}
	for _, x := range slices.Clone(s.open) {
		if x.submitted {
			s.fail("%s never answered: %s", s.name, describe(&x.call))
		}
		x.call.Reply = replica.Reply{Outcome: replica.NotLeader}
		s.answer(x)
	}
}

var judgedOutcomes = map[lease.Outcome]check.Outcome{
	lease.OK: check.OK, lease.NotCurrent: check.NotCurrent, lease.Revoked: check.Revoked,
}

var notedOutcomes = map[lease.Outcome]string{lease.Spent: "SpentClaims", replica.NeedsUpgrade: "CallsTooNew", lease.Outdated: "UpdatesOutdated"}

// asked returns what a request asks in the judge's terms, with no Op if it has none.
func asked(request replica.Request) check.Call {
	call := check.Call{Name: request.Subject()}
	switch r := request.(type) {
	case *replica.Acquire:
		call.Op, call.Holder, call.Request = check.Acquire, r.Holder, r.RequestID
		if r.Scheduled != nil {
			call.ScheduledAt, call.Attempts = int64(r.Scheduled.At), attemptsOf(r.Scheduled)
		}
	case *replica.Renew:
		call.Op, call.Token = check.Renew, int64(r.Token)
	case *replica.Update:
		call.Op, call.Token = check.Update, int64(r.Token)
	case *replica.Check:
		call.Op, call.Token = check.Read, int64(r.Token)
	case *replica.Release:
		// A claim's request ids are its holder, and then that with a number added.
		holder, _, _ := strings.Cut(r.RequestID, ".")
		call.Op, call.Token, call.Holder, call.Request = check.Release, int64(r.Token), holder, r.RequestID
		call.Cooldown, call.Succeeded, call.Withdraws = r.Cooldown, r.Work == lease.Succeeded, r.Token == 0
	case *replica.Reset:
		call.Op = check.Reset
	case *replica.Revoke:
		if call.Op, call.Token = check.Revoke, int64(r.Token); r.Force {
			call.Op = check.ForceRevoke
		}
	}
	return call
}

// record puts an answered call into the history, in the judge's terms.
func (w *world) record(x *exchange) {
	c, r := &x.call, &x.call.Reply
	if r.Stale {
		return
	}
	w.recordForJobs(x)
	add := func(call check.Call, outcome check.Outcome, shown *lease.Lease) {
		call.Outcome, call.Recorded, call.Start, call.End = outcome, r.Recorded, x.arrived, w.now
		if shown != nil {
			call.Name, call.Token, call.Holder, call.TTL = shown.Name(), int64(shown.Token), shown.Holder(), shown.TTL
			updates, _ := strconv.ParseInt(shown.Value(), 10, 64) // A grant's is empty.
			call.Shared, call.Edition, call.ScheduledAt = shown.Shared(), 1+updates, int64(shown.Extras().ScheduledAt)
		}
		logged := call.Op != check.Read && call.Op != check.Renew && outcome != check.Revoked &&
			(call.Op != check.Update || outcome == check.OK)
		w.history.Calls = append(w.history.Calls, call)
		w.local = append(w.local, !logged && replica.ConsistencyOf(c.Request) != replica.ByIndex)
	}
	call, read := asked(c.Request), check.Call{Op: check.Read, Name: c.Request.Subject()}
	if name, noted := notedOutcomes[r.Outcome]; noted {
		w.reached[name]++
	}
	if call.Op == check.Release && r.Outcome == lease.NotCurrent && r.Cooldown != nil {
		w.reached["LateCooldowns"]++
	}
	outcome, definite := judgedOutcomes[r.Outcome]
	switch {
	case call.Op == check.Reset, call.Op != 0 && (r.Uncertain || r.Outcome == replica.ClockUnsafe): // It may have been granted, and not shown.
		add(call, check.Unknown, nil)
	case call.Op != 0 && definite:
		add(call, outcome, r.Lease)
	case r.Outcome == lease.Changed, (r.Outcome == lease.Held || r.Outcome == lease.Outdated) && r.Lease != nil:
		add(read, check.OK, r.Lease)
	}
	if r.Outcome != lease.OK {
		return
	}
	switch request := c.Request.(type) {
	case *replica.Acquire:
		w.granted[grant{r.Lease.Name(), r.Lease.Token}] = r.Lease.TTL
		if r.Lease.Shared() && r.Lease.Extras().Fence != r.Lease.Token {
			w.reached["ReadersJoined"]++
		}
	case *replica.Update:
		if r.Lease.Shortened() {
			w.reached["TTLsShortened"]++
		}
	case *replica.RenewMany:
		for i, renewal := range request.Renewals {
			ttl := cmp.Or(noticeOf(request, i).TTL, w.granted[grant{renewal.Name, renewal.Token}])
			add(check.Call{Op: check.Renew, Name: renewal.Name, Token: int64(renewal.Token), TTL: ttl}, judgedOutcomes[renewal.Outcome], nil)
		}
	case *replica.Get, *replica.History, *replica.List:
		shown := leasesShown(c)
		if read.Name != "" && (len(shown) == 0 || shown[0].Name() != read.Name) {
			add(read, check.OK, nil)
		}
		for _, l := range shown {
			add(read, check.OK, l)
		}
	}
}

// leasesShown returns those in the answer to a read: the name's own first.
func leasesShown(c *replica.Call) (all []*lease.Lease) {
	var listed []replica.LeaseStatus
	switch r := c.Request.(type) {
	case *replica.History:
		return r.Result.Lasting
	case *replica.Get:
		listed = slices.Concat([]replica.LeaseStatus{c.Reply.LeaseStatus}, r.Result.Readers, r.Result.Slots)
	case *replica.List:
		listed = r.Result.Leases
	}
	for _, status := range listed {
		if status.Lease != nil {
			all = append(all, status.Lease)
		}
	}
	return all
}

// grant identifies a tenure.
type grant struct {
	name  string
	token lease.Token
}
