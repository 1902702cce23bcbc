package sim

import (
	"fmt"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/testing/check"
)

// lockGuard is the share of a TTL that a lock library allows for drift.
const lockGuard = 20

// redisLock is one try for a Redis lock, by swaps as the port makes them.
type redisLock struct {
	*client
	storm *storm
	// label is its value and its holder.
	name, label string
	edition     lease.Edition
	swaps       int
	// belief is its place in the history, once it has held.
	belief int
}

// takeLocks tries for one lock after another. Now and then it overwrites the one in its way.
func (s *storm) takeLocks(c *client) {
	if s.over {
		return
	}
	s.claims++
	l := &redisLock{client: c, storm: s, name: oneOf(s.world, s.names...), label: fmt.Sprint(c.name, "/lock", s.claims)}
	l.take(lease.Edition{})
}

func (l *redisLock) next() { l.later(l.between(0, 500*ms), func() { l.storm.takeLocks(l.client) }) }

func (l *redisLock) ttl() time.Duration { return oneOf(l.world, 20*ms, 300*ms, sec, 4*sec) }

func (l *redisLock) take(from lease.Edition) {
	ttl, began, sent := l.ttl(), l.now, l.elapsed()
	if l.note(check.Acquire, check.Unknown, 0, began, 0); from.Token != 0 {
		l.note(check.ForceRevoke, check.Unknown, from.Token, began, 0)
	}
	l.swap(replica.Swap{Expected: from, TTL: ttl}, func(r *replica.Reply) {
		switch {
		case r.Outcome == lease.OK:
			l.edition, l.belief = r.Lease.Edition(), len(l.history.Beliefs)
			l.history.Beliefs = append(l.history.Beliefs, check.Belief{Name: l.name, Holder: l.label, Token: int64(r.Lease.Token), From: l.now})
			l.granted[grant{l.name, r.Lease.Token}] = ttl
			l.note(check.Acquire, check.OK, r.Lease.Token, began, ttl)
			if l.reached["RedisLocks"]++; from.Token != 0 {
				l.reached["RedisLocksReplaced"]++
			}
			l.hold(sent, ttl)
		case r.Outcome == lease.Changed && r.Lease != nil && r.Lease.Redis && l.chance(0.1):
			l.take(r.Lease.Edition())
		default:
			l.next()
		}
	})
}

func (l *redisLock) hold(sent clock.Instant, ttl time.Duration) {
	l.history.Beliefs[l.belief].Until = l.when(sent.Add(ttl - ttl/lockGuard))
	l.later(l.between(0, ttl), func() {
		switch choice := l.rand.IntN(6); {
		case l.storm.over || choice == 0:
			l.next() // It dies.
		case choice < 3:
			l.release()
		default:
			l.extend()
		}
	})
}

// giveUpAfter is for a command that may leave the lock no more than so much time.
func (l *redisLock) giveUpAfter(d time.Duration) {
	belief, until := &l.history.Beliefs[l.belief], l.when(l.elapsed().Add(d-d/lockGuard))
	belief.Until = min(belief.Until, until)
	// The judge holds the cluster to every promise until it is told of a try to end the lease.
	l.note(check.Release, check.Unknown, l.edition.Token, l.now+d-d/lockGuard, 0)
}

func (l *redisLock) extend() {
	ttl, began, sent := l.ttl(), l.now, l.elapsed()
	if l.when(sent.Add(ttl)) < l.history.Beliefs[l.belief].Until+sec {
		l.giveUpAfter(ttl)
	}
	l.swap(replica.Swap{Expected: l.edition, TTL: ttl}, func(r *replica.Reply) {
		if r.Outcome != lease.OK {
			l.next()
			return
		}
		l.require(r.Lease.Token == l.edition.Token && r.Lease.Edition().Revision == l.edition.Revision+1,
			"an extension of %+v gave %+v", l.edition, r.Lease.Edition())
		l.edition = r.Lease.Edition()
		l.note(check.Renew, check.OK, l.edition.Token, began, ttl)
		l.reached["RedisLocksExtended"]++
		l.hold(sent, ttl)
	})
}

func (l *redisLock) release() {
	began := l.now
	l.giveUpAfter(0)
	l.swap(replica.Swap{Expected: l.edition, Delete: true}, func(r *replica.Reply) {
		if r.Outcome == lease.OK {
			l.note(check.Release, check.OK, l.edition.Token, began, 0)
		}
		l.next()
	})
}

// swap repeats a request, as a node does, until a leader has answered it.
func (l *redisLock) swap(request replica.Swap, done func(*replica.Reply)) {
	l.swaps++
	request.Name, request.Holder, request.Value, request.RequestID = l.name, l.label, l.label, fmt.Sprint(l.label, ".", l.swaps)
	var try func()
	try = func() {
		if l.storm.over {
			return
		}
		r := l.call(replica.Call{Request: &request, Range: l.rangeOf(l.name)}, func(answer *replica.Call) {
			if answer.Reply.Outcome == replica.NotLeader {
				l.later(10*ms, try)
			} else {
				done(&answer.Reply)
			}
		})
		l.later(l.between(sec/2, 2*sec), func() {
			if !r.answered {
				r.moveOn()
				r.answered = true
				try()
			}
		})
	}
	try()
}

// note tells the judge of a command. Only its client knows which tries were one.
func (l *redisLock) note(op check.Op, outcome check.Outcome, token lease.Token, began, ttl time.Duration) {
	call := check.Call{Op: op, Outcome: outcome, Name: l.name, Token: int64(token), Holder: l.label, TTL: ttl, Start: began, End: l.now}
	l.history.Calls, l.local = append(l.history.Calls, call), append(l.local, false)
}
