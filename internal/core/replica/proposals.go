package replica

import (
	"fmt"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/lease"
)

// maxEntryBytes keeps one entry from holding up the heartbeats behind it.
const maxEntryBytes = 512 << 10

// proposals are the leader's commands that have yet to apply. All that arrive
// while one entry is on its way share the next, so a lone caller waits for nothing.
type proposals struct {
	staged   []*proposal // not yet given to Raft
	inFlight []*proposal // in the log, oldest first
	// heldUntil, unless zero, is how long what is staged waits for the entries in
	// flight. It is short, so that a far majority costs no second round trip.
	heldUntil clock.Instant
}

func (p *proposals) wake() clock.Instant {
	if p.heldUntil == 0 || len(p.staged) == 0 {
		return clock.Never
	}
	return p.heldUntil
}

// proposal is one log entry.
type proposal struct {
	commands []byte
	origins  []origin // one for each command
}

// origin is who is waiting for a command: nobody, if the leader made it.
type origin struct {
	call    *Call
	renewal int // its place in call.Renewals
}

// open returns an entry with room in it.
func (p *proposals) open() *proposal {
	if n := len(p.staged); n == 0 || len(p.staged[n-1].commands) >= maxEntryBytes {
		p.staged = append(p.staged, &proposal{})
	}
	return p.staged[len(p.staged)-1]
}

func (l *leader) stage(command *lease.Command, c *Call, renewal int) {
	p := l.proposals.open()
	p.commands = lease.AppendCommand(p.commands, command)
	p.origins = append(p.origins, origin{c, renewal})
	l.host.Usage.InFlight++
	if c != nil {
		c.logged++
	}
}

// log sends a call through the log as a command of the given kind.
func (l *leader) log(c *Call, kind lease.Kind) {
	c.Kind = kind
	l.stage(&c.Command, c, 0)
}

func (l *leader) propose() {
	for _, p := range l.proposals.staged {
		const stampBytes = 40
		data := lease.AppendStamp(make([]byte, 0, stampBytes+len(p.commands)), l.nextStamp())
		if err := l.raft.Propose(append(data, p.commands...)); err != nil {
			// Raft refuses only during a transfer, when nothing is proposed.
			l.host.fail(fmt.Errorf("range %d: %w", l.id, err))
		}
		p.commands = nil
		l.proposals.inFlight = append(l.proposals.inFlight, p)
		l.proposals.heldUntil = l.now().Add(l.host.ElectionTimeout / 100)
	}
	clear(l.proposals.staged)
	l.proposals.staged = l.proposals.staged[:0]
}

func (l *leader) dropProposals() {
	inFlight := len(l.proposals.inFlight)
	for i, p := range append(l.proposals.inFlight, l.proposals.staged...) {
		l.host.Usage.InFlight -= len(p.origins)
		for _, o := range p.origins {
			if o.call == nil {
				continue
			}
			l.host.grantSettled(o.call)
			if o.call.logged--; o.call.logged == 0 {
				l.redirect(o.call, i < inFlight || o.call.Op == RenewMany)
			}
		}
	}
}

// entryApplied acts on the results of this leader's oldest proposal.
func (l *leader) entryApplied(e *lease.Entry, results []lease.Result) {
	p := l.proposals.inFlight[0]
	l.proposals.inFlight[0] = nil
	if l.proposals.inFlight = l.proposals.inFlight[1:]; len(l.proposals.inFlight) == 0 {
		l.proposals.heldUntil = 0
	}
	l.host.Usage.InFlight -= len(p.origins)

	// The table is already as the whole entry left it. The leader's own state
	// must be too, before any call is answered or any waiter offered a name.
	for i := range results {
		l.track(&e.Commands[i], &results[i])
	}
	var stirred []*line
	for i, o := range p.origins {
		result := &results[i]
		if o.call != nil {
			if line := l.complete(o, result); line != nil {
				stirred = append(stirred, line)
			}
		}
		if result.Effect == lease.Ended {
			if line := l.lines[lineOf(result.Lease)]; line != nil {
				stirred = append(stirred, line)
			}
		}
	}
	for _, line := range stirred {
		l.offer(line, 0)
	}
	l.wakePolls()
	if !l.serving {
		l.tookOver()
	}
}

// track keeps deadlines, the feed and the counters in step with the table.
func (l *leader) track(c *lease.Command, r *lease.Result) {
	counters := &l.host.Counters
	switch r.Effect {
	case lease.Granted:
		counters.Grants++
		l.deadlines.add(r.Lease, l.table.Deadline(r.Lease))
	case lease.Renewed:
		counters.LoggedRenewals++
		l.deadlines.replace(r.Lease)
		return
	case lease.WasRevoked:
		counters.Revocations++
		l.deadlines.replace(r.Lease)
	case lease.Ended:
		l.deadlines.remove(r.Lease)
		switch c.Kind {
		case lease.Expire:
			counters.Expiries++
		case lease.Revoke:
			counters.Revocations++
		default:
			counters.Releases++
		}
	case lease.Unchanged:
		if c.Kind == lease.Expire {
			counters.VoidExpiries++
			l.reprieve(c)
		}
		return
	}
	l.record(r)
}

// complete answers the call behind a command, and returns the line that it
// stirred, if any. The commit itself shows that this node led after the call
// arrived, so the answer needs no other confirmation.
func (l *leader) complete(o origin, r *lease.Result) *line {
	c := o.call
	c.logged--
	if c.Op == RenewMany {
		if c.Renewals[o.renewal].Outcome = r.Outcome; c.logged == 0 {
			l.host.answer(c)
		}
		return nil
	}
	l.setReply(c, r)
	if c.Op == Acquire {
		return l.acquireApplied(c)
	}
	l.host.answer(c)
	return nil
}

func (l *leader) setReply(c *Call, r *lease.Result) {
	c.Reply = Reply{Outcome: r.Outcome, Shown: l.show(r.Lease), Cooldown: r.Cooldown, Reason: r.Reason}
	if r.Outcome == lease.HoldingOff {
		c.Reply.Remaining = l.HoldOff()
	}
}
