package sim

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/replica"
)

var outcomeNames = map[lease.Outcome]string{
	lease.OK: "ok", lease.Held: "held", lease.InCooldown: "in cooldown", lease.NotCurrent: "not current",
	lease.Revoked: "revoked", lease.Denied: "denied", lease.HoldingOff: "holding off", lease.Rejected: "rejected",
	lease.Spent: "spent", lease.TermsChanged: "terms changed", lease.Outdated: "outdated", lease.Settled: "settled", lease.StillRunning: "still running",
	lease.Changed: "changed", lease.OtherKind: "of another kind",
	replica.NotLeader: "not leader", replica.ClockUnsafe: "clock unsafe", replica.Exhausted: "exhausted",
	replica.Cancelled: "cancelled", replica.Behind: "behind", replica.NeedsUpgrade: "needs an upgrade", replica.Upgrading: "upgrading",
}

// describe puts a call and its answer in one line of a trace.
func describe(c *replica.Call) string {
	text := strings.ToLower(reflect.TypeOf(c.Request).Elem().Name())
	note := func(when bool, format string, args ...any) {
		if when {
			text += fmt.Sprintf(format, args...)
		}
	}
	call := asked(c.Request)
	note(call.Name != "", " %s", call.Name)
	note(call.Token != 0, " token=%d", call.Token)
	note(call.Request != "", " id=%s", call.Request)
	switch r := c.Request.(type) {
	case *replica.Acquire:
		note(true, " ttl=%v", r.TTL)
		note(r.Slots != 0, " slots=%d", r.Slots)
		note(r.Wait != 0, " wait=%v", r.Wait)
		note(r.Shared, " shared")
		note(r.Priority != 0, " priority=%d", r.Priority)
		if r.Scheduled != nil {
			note(true, " for=%v attempts=%d", r.Scheduled.At.Sub(epoch), attemptsOf(r.Scheduled))
		}
	case *replica.Update:
		note(true, " revision=%d", r.Revision)
		note(r.TTL != 0, " ttl=%v", r.TTL)
	case *replica.Swap:
		note(true, " id=%s from=%v ttl=%v", r.RequestID, r.Expected, r.TTL)
	case *replica.Release:
		note(r.Cooldown != 0, " cooldown=%v", r.Cooldown)
		note(r.Work != 0, " %v", r.Work)
	case *replica.Revoke:
		note(r.Force, " by force")
	case *replica.RenewMany:
		for _, each := range r.Renewals {
			note(true, " %s token=%d", each.Name, each.Token)
			note(c.Reply.Outcome == lease.OK, " (%s)", outcomeNames[each.Outcome])
		}
	}
	note(replica.ConsistencyOf(c.Request) == replica.ByIndex, " by index")
	text += " -> " + outcomeNames[c.Reply.Outcome]
	note(c.Reply.Uncertain, ", in doubt")
	note(c.Reply.Yield, ", yield")
	note(c.Reply.Recorded, ", recorded")
	note(c.Reply.Stale, ", stale")
	note(c.Reply.Reason != "", " (%s)", c.Reply.Reason)
	if l := c.Reply.Lease; l != nil {
		note(true, ": %s has %s token=%d left=%v", l.Holder(), l.Name(), l.Token, c.Reply.Remaining)
	}
	return text
}
