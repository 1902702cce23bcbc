package replica

import (
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/version"
)

// stampInterval bounds the range time that is lost when every node restarts,
// besides the downtime itself.
const stampInterval = 5 * time.Second

// leader is what a replica keeps in memory for one term of leading. None of it
// outlives the term. Its parts know nothing of it or of each other: whatever
// takes two of them is a method of the leader.
type leader struct {
	replica *Replica
	host    *Host
	// table is the replica's, which only a follower ever replaces.
	table     *lease.Table
	electedAt clock.Instant
	firstTime lease.Time // range time at electedAt

	// serving is set once the takeover has applied. Until then the table may
	// lack entries and extensions, so calls wait in early.
	serving bool
	early   []*Call
	// postponed waits for room in the log, oldest first.
	postponed []*Call
	// backlogged has the lines with more offers to make.
	backlogged []*line
	// upgrading says that an Upgrade is on its way through the log.
	upgrading bool
	// retiming counts each lease's updates of its TTL that are on their way through the log.
	retiming map[lease.Token]int

	proposals     proposals
	notifications commitNotifications
	lease         leaderLease
	readIndex     readIndex
	deadlines     deadlines
	lines         lines
	feed          feed
	membership    membership
	revocations   revocations
}

func newLeader(r *Replica) *leader {
	l := &leader{
		replica: r, host: r.host, table: r.table,
		electedAt: r.now(), firstTime: r.inheritedTime(),
		lease:     newLeaderLease(r.host),
		deadlines: deadlines{table: r.table},
		lines:     newLines(&r.host.Usage.Waiters),
		feed:      newFeed(r.term, r.host.FeedBytes, r.host.FeedAlways),
		retiming:  map[lease.Token]int{},
	}
	l.stage(&lease.Takeover{MinToken: r.host.MinToken}, origin{})
	return l
}

func (l *leader) now() clock.Instant { return l.host.Now.Elapsed }

func (l *leader) rangeTime() lease.Time { return l.firstTime.Add(l.now().Sub(l.electedAt)) }

// soon is how long a message or a command may be held back, to travel with the next.
func (l *leader) soon() clock.Instant { return l.now().Add(l.host.ElectionTimeout / 100) }

func (l *leader) tookOver() {
	l.serving = true
	l.host.Counters.Takeovers++
	l.host.Out.Changed = true
	l.replica.election.attempts = 0
	l.deadlines.beginFilling()
	for _, c := range l.early {
		l.submit(c)
	}
	l.early = nil
}

// resign turns away every call that the leader was holding.
func (l *leader) resign() {
	l.proposals.each(l.abandonCommand)
	l.host.Usage.InFlight -= len(l.postponed)
	for _, calls := range [...][]*Call{l.early, l.postponed, l.readIndex.calls(), l.lines.abandon(), l.feed.abandon()} {
		for _, c := range calls {
			l.replica.redirect(c, false)
		}
	}
}

func (l *leader) submit(c *Call) {
	if !l.serving {
		l.early = append(l.early, c)
	} else if !l.postpone(c) {
		l.serve(c)
	}
}

func (l *leader) serve(c *Call) {
	switch request := c.Request.(type) {
	case *Acquire:
		l.acquire(c, request)
	case *Renew:
		l.renew(c, request)
	case *RenewMany:
		l.renewMany(c, request)
	case *Update:
		l.update(c, request)
	case *Release:
		l.release(c, request)
	case *Swap:
		l.swap(c, request)
	case *Register:
		if l.table.Version() == version.First {
			request.JoinerKnows = 0 // Every node knows that one.
		}
		l.log(c)
	case *Poll:
		l.poll(c, request)
	case *Check, *Get, *List, *History, *Jobs:
		l.replica.read(c)
		l.confirm(c)
	default:
		l.log(c)
	}
}

// cancel ends a call's wait, if it is waiting.
func (l *leader) cancel(c *Call) {
	switch {
	case c.waiter != nil:
		l.withdraw(c.waiter, Cancelled)
	case c.poll != nil:
		l.feed.remove(c.poll)
		l.host.refuse(c, Cancelled, "")
	}
}

func (l *leader) release(c *Call, r *Release) {
	if r.Cooldown > 0 && l.host.Usage.Cooldowns >= l.host.Limits.Cooldowns {
		l.host.refuse(c, Exhausted, "the limit on cooldowns is reached (--max-cooldowns), so the lease was not released")
		return
	}
	held, outcome := l.table.Released((*lease.Release)(r))
	if r.Cooldown > 0 && held != nil && held.Shared() {
		l.host.refuse(c, Unsuited, "cooldown is given for a shared lease: a reader starts no cooldown, so leave it out")
		return
	}
	if w := l.lines.waiterWith(r.Name, r.RequestID); w != nil {
		l.withdraw(w, lease.Held)
	}
	// Only a leader that is serving can tell. Any other node may have yet to apply
	// the version's rise, and a run's grant after it, and would lose that run's success.
	if l.table.Version() == version.First {
		r.Work = 0 // Only history would show it, which is no reason to leave the name held.
	}
	l.log(c)
	if outcome == lease.OK {
		l.handOff(held)
	}
}

// Upgrade has the range's table raised to a version, if this replica leads.
// Every member must know that version.
func (r *Replica) Upgrade(to version.Number) {
	if l := r.leader; l != nil && l.serving && !l.upgrading && r.table.Version() < to {
		l.stage(&lease.Upgrade{To: to, Revision: r.table.Registry().Revision}, origin{})
		l.upgrading, r.dirty = true, true
	}
}

// LeaseLeft returns how long this replica may answer from memory alone.
func (r *Replica) LeaseLeft() time.Duration {
	if l := r.leader; l != nil && l.serving && !r.host.IndexReads && r.host.ClockFault == "" {
		return l.lease.left(r.now(), r.voters())
	}
	return 0
}

// confirm answers a call whose reply came from the leader's memory, once it is
// certain that no other leader had been elected when the call arrived.
//
// The host's clock reading must be from after the arrival. With an older one:
//
//  1. The clock is read, and the process is paused.
//  2. The leader lease runs out, and a new leader grants the name to B.
//  3. A call arrives, the process wakes, and it says that A holds the name.
func (l *leader) confirm(c *Call) {
	if ConsistencyOf(c.Request) != ByIndex && l.replica.LeaseLeft() > 0 {
		l.host.Counters.LeaseReads++
		l.host.answer(c)
		return
	}
	l.readIndex.add(c)
}

// confirmed takes the end of a ReadIndex round.
func (l *leader) confirmed(round []byte) {
	l.readIndex.finish(round, func(c *Call) {
		l.host.Counters.IndexReads++
		l.host.answer(c)
	})
}

func (l *leader) heardFrom(id registry.NodeID) bool { return l.lease.heardFrom(id, l.now()) }

// responsive is heardFrom with the benefit of the doubt at the start of a term,
// when the first heartbeat is a tick away.
func (l *leader) responsive(id registry.NodeID) bool {
	return l.heardFrom(id) || l.now().Sub(l.electedAt) < l.host.ElectionTimeout
}

func (l *leader) tick() {
	if l.now().Sub(l.replica.notedAt) >= stampInterval {
		l.replica.Restamp()
	}
	l.feed.tick(l.now())
	l.tickTransfer()
}

func (l *leader) runTimers() {
	now := l.now()
	for _, m := range l.notifications.takeDue(now) {
		l.replica.send(m)
	}
	l.proposals.endHold(now)
	l.expireOverdue()
	for range maxWaitersPerTurn {
		w, ok := l.lines.overdue(now)
		if !ok {
			break
		}
		l.waitRanOut(w)
	}
	l.offerBacklog()
	l.admitPostponed()
	l.feed.endOverdue(now, l.answerPoll)
}

func (l *leader) wake() clock.Instant {
	if l.mayAdmit() || l.mayOffer() {
		return l.now()
	}
	wake := min(l.notifications.wake(), l.proposals.wake(), l.lines.wake(), l.feed.wake())
	if due, ok := l.deadlines.next(); ok && l.mayExpire() {
		wake = min(wake, l.electedAt.Add(max(due.Sub(l.firstTime), 0)))
	}
	return wake
}

// flush hands Raft what has gathered since its last Ready.
func (l *leader) flush() {
	if l.membership.transferTo != 0 {
		l.continueTransfer()
	} else {
		l.proposals.send(l.now(), l.soon(), l.propose)
	}
	if round := l.readIndex.begin(l.replica.term); round != nil {
		l.host.Counters.IndexRounds++
		l.replica.raft.ReadIndex(round)
	}
}
