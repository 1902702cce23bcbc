package replica

import (
	"fmt"

	"github.com/tenure-lease/tenure/internal/core/lease"
)

// This file is a command's way through the log: staged, proposed, applied, answered.

func (l *leader) stage(command lease.Command, from origin) {
	l.proposals.add(command, from)
	l.host.Usage.InFlight++
	if from.call != nil {
		from.call.logged++
	}
}

// log sends a call's own command through the log.
func (l *leader) log(c *Call) { l.stage(CommandOf(c.Request), origin{call: c}) }

func (l *leader) propose(commands []byte) {
	const stampBytes = 40
	r := l.replica
	data := lease.AppendStamp(make([]byte, 0, stampBytes+len(commands)), r.nextStamp())
	if err := r.raft.Propose(append(data, commands...)); err != nil {
		// Raft refuses only during a transfer, when nothing is proposed.
		l.host.fail(fmt.Errorf("range %d: %w", r.id, err))
	}
}

// abandonCommand is for a command whose fate this leader will not learn.
func (l *leader) abandonCommand(from origin, inLog bool) {
	l.host.Usage.InFlight--
	c := from.call
	if c == nil {
		return
	}
	l.host.grantSettled(c)
	if c.logged--; c.logged == 0 {
		_, inParts := c.Request.(*RenewMany)
		l.replica.redirect(c, inLog || inParts)
	}
}

// entryApplied acts on the results of this leader's oldest proposal.
func (l *leader) entryApplied(e *lease.Entry, results []lease.Result) {
	origins := l.proposals.applied()
	l.host.Usage.InFlight -= len(origins)

	// The table is already as the whole entry left it. The leader's own state
	// must be too, before any call is answered or any waiter offered a name.
	for i := range results {
		l.track(e.Commands[i], &results[i])
	}
	var changed []*line
	for i, from := range origins {
		result := &results[i]
		if from.call != nil {
			if q := l.complete(from, result); q != nil {
				changed = append(changed, q)
			}
		}
		if result.Effect == lease.Ended {
			if q := l.lines.find(lineOf(result.Lease)); q != nil {
				changed = append(changed, q)
			}
		}
	}
	for _, q := range changed {
		l.offer(q, 0)
	}
	l.feed.announce(l.answerPoll)
	if !l.serving {
		l.tookOver()
	}
}

// track keeps deadlines, the feed and the counters in step with the table.
func (l *leader) track(c lease.Command, r *lease.Result) {
	counters := &l.host.Counters
	if update, ok := c.(*lease.Update); ok && update.TTL != 0 {
		l.retimed(update, r)
	}
	if r.Replaced != nil {
		l.track(c, &lease.Result{Effect: lease.Ended, End: lease.EndReleased, Lease: r.Replaced})
	}
	switch r.Effect {
	case lease.Granted:
		counters.Grants++
		l.deadlines.add(r.Lease)
	case lease.Renewed:
		counters.LoggedRenewals++
		l.deadlines.replace(r.Lease)
		return
	case lease.Updated:
		counters.LoggedRenewals++
		l.deadlines.replace(r.Lease)
	case lease.WasRevoked:
		counters.Revocations++
		l.deadlines.replace(r.Lease)
	case lease.Ended:
		l.deadlines.remove(r.Lease)
		l.revocations.remember(r.Lease)
		switch c.(type) {
		case *lease.Expire:
			counters.Expiries++
		case *lease.Revoke:
			counters.Revocations++
		default:
			counters.Releases++
		}
	case lease.Unchanged:
		switch c := c.(type) {
		case *lease.Expire:
			counters.VoidExpiries++
			l.deadlines.requeue(c.Name, c.Token)
		case *lease.Upgrade:
			l.upgrading = false
		}
		return
	}
	l.feed.record(r, l.now())
}

// complete answers the call behind a command, and returns the line that it
// changed, if any. The commit itself shows that this node led after the call
// arrived, so the answer needs no other confirmation.
func (l *leader) complete(from origin, r *lease.Result) *line {
	c := from.call
	c.logged--
	switch request := c.Request.(type) {
	case *RenewMany:
		if l.renewedOne(request, from.renewal, r.Outcome, r.Lease); c.logged > 0 {
			return nil
		}
		request.SortNotices()
	case *Renew:
		l.setRenewed(c, request.Name, request.Token, r)
	case *Update:
		l.host.grantSettled(c)
		l.setRenewed(c, request.Name, request.Token, r)
	case *Acquire:
		l.setReply(c, r)
		return l.acquireApplied(c)
	case *Swap:
		l.host.grantSettled(c)
		l.setReply(c, r)
	case *ShortenHoldOff:
		c.Reply = Reply{HoldOff: l.replica.HoldOff()}
	default:
		l.setReply(c, r)
	}
	l.host.answer(c)
	return nil
}

func (l *leader) setReply(c *Call, r *lease.Result) {
	c.Reply = Reply{
		Outcome: r.Outcome, LeaseStatus: l.replica.status(r.Lease), Cooldown: r.Cooldown, Reason: r.Reason,
		Recorded: r.Recorded, Settlement: r.Settlement,
	}
	if r.Outcome == lease.HoldingOff {
		c.Reply.HoldOff = l.replica.HoldOff()
	}
}
