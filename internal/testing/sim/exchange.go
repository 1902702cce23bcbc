package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/tenure-lease/tenure/internal/core/lease"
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

// serve takes a call, and calls reply exactly once. For a Release by request id,
// call.Holder must name the claim.
func (s *server) serve(from string, call replica.Call, reply func(*replica.Call)) *exchange {
	x := &exchange{call: call, from: from, arrived: s.now, reply: reply}
	x.call.Renewals = slices.Clone(call.Renewals)
	if !s.up() {
		x.answered, x.call.Reply = true, replica.Reply{Outcome: replica.NotLeader}
		reply(&x.call)
		return x
	}
	x.call.Done = func(*replica.Call) { s.answer(x) }
	s.open = append(s.open, x)
	s.post(func() {
		x.submitted = true
		s.core.Submit(&x.call)
	})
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

var judgedAs = map[replica.Op]check.Op{
	replica.Acquire: check.Acquire, replica.Renew: check.Renew, replica.Release: check.Release,
	replica.Revoke: check.Revoke, replica.Check: check.Read,
}

var judgedOutcomes = map[lease.Outcome]check.Outcome{
	lease.OK: check.OK, lease.NotCurrent: check.NotCurrent, lease.Revoked: check.Revoked,
}

// record puts an answered call into the history, in the judge's terms.
func (w *world) record(x *exchange) {
	c, r := &x.call, &x.call.Reply
	if r.Stale {
		return
	}
	add := func(op check.Op, outcome check.Outcome, name string, token lease.Token, shown *lease.Lease) {
		call := check.Call{Op: op, Outcome: outcome, Name: name, Token: int64(token), Start: x.arrived, End: w.now}
		if shown != nil {
			call.Name, call.Token, call.Holder, call.TTL = shown.Name(), int64(shown.Token), shown.Holder(), shown.TTL
		}
		if op == check.Acquire || op == check.Release && token == 0 {
			call.Holder = c.Holder
		}
		logged := op != check.Read && op != check.Renew && outcome != check.Revoked
		w.history.Calls, w.local = append(w.history.Calls, call), append(w.local, !logged && c.Consistency != replica.ByIndex)
	}
	op, judged := judgedAs[c.Op]
	if c.Force {
		op = check.ForceRevoke
	}
	outcome, definite := judgedOutcomes[r.Outcome]
	switch {
	case judged && (r.Uncertain || r.Outcome == replica.ClockUnsafe): // It may have been granted, and not shown.
		add(op, check.Unknown, c.Name, c.Token, nil)
	case judged && definite:
		add(op, outcome, c.Name, c.Token, r.Lease)
	case r.Outcome == lease.Held && r.Lease != nil, r.Outcome == lease.OK && (c.Op == replica.Get || c.Op == replica.Recall):
		add(check.Read, check.OK, c.Name, 0, r.Lease)
	case r.Outcome == lease.OK && c.Op == replica.RenewMany:
		for _, renewal := range c.Renewals {
			add(check.Renew, judgedOutcomes[renewal.Outcome], renewal.Name, renewal.Token, nil)
			w.history.Calls[len(w.history.Calls)-1].TTL = w.granted[grant{renewal.Name, renewal.Token}]
		}
	}
	if c.Op == replica.Acquire && r.Outcome == lease.OK {
		w.granted[grant{r.Lease.Name(), r.Lease.Token}] = r.Lease.TTL
	}
	if r.Detail != nil {
		for _, listed := range r.Detail.Leases {
			add(check.Read, check.OK, "", 0, listed.Lease)
		}
	}
}

// grant identifies a tenure.
type grant struct {
	name  string
	token lease.Token
}

var (
	opNames = map[replica.Op]string{
		replica.Acquire: "acquire", replica.Renew: "renew", replica.RenewMany: "renew", replica.Release: "release",
		replica.Revoke: "revoke", replica.Reset: "reset", replica.Register: "register", replica.Check: "check",
		replica.Get: "get", replica.List: "list", replica.Changes: "changes", replica.Recall: "recall", replica.Freeze: "freeze",
	}
	outcomeNames = map[lease.Outcome]string{
		lease.OK: "ok", lease.Held: "held", lease.InCooldown: "in cooldown", lease.NotCurrent: "not current",
		lease.Revoked: "revoked", lease.Denied: "denied", lease.HoldingOff: "holding off", lease.Rejected: "rejected",
		replica.NotLeader: "not leader", replica.ClockUnsafe: "clock unsafe", replica.Exhausted: "exhausted",
		replica.Cancelled: "cancelled", replica.Behind: "behind",
	}
)

func describe(c *replica.Call) string {
	text := opNames[c.Op]
	note := func(when bool, format string, args ...any) {
		if when {
			text += fmt.Sprintf(format, args...)
		}
	}
	note(c.Name != "", " %s", c.Name)
	note(c.Token != 0, " token=%d", c.Token)
	note(c.RequestID != "", " id=%s", c.RequestID)
	note(c.TTL != 0, " ttl=%v", c.TTL)
	note(c.Slots != 0, " slots=%d", c.Slots)
	note(c.Wait != 0, " wait=%v", c.Wait)
	note(c.Cooldown != 0, " cooldown=%v", c.Cooldown)
	note(c.Force, " by force")
	note(c.Consistency == replica.ByIndex, " by index")
	text += " -> " + outcomeNames[c.Reply.Outcome]
	note(c.Reply.Uncertain, ", in doubt")
	note(c.Reply.Stale, ", stale")
	note(c.Reply.Reason != "", " (%s)", c.Reply.Reason)
	if l := c.Reply.Lease; l != nil {
		note(true, ": %s has %s token=%d left=%v", l.Holder(), l.Name(), l.Token, c.Reply.Remaining)
	}
	for _, r := range c.Renewals {
		note(true, "; %s token=%d", r.Name, r.Token)
		note(c.Reply.Outcome == lease.OK, " %s", outcomeNames[r.Outcome])
	}
	return text
}
