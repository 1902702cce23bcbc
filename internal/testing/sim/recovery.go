package sim

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/replica"
)

// slack is what a healthy cluster may add to a promised time: drift, a few round
// trips and writes, and commit wait.
const slack = 250 * ms

// hold makes a new client take a name.
func (w *world) hold(who, name string, ttl time.Duration) *claim {
	c := w.newClient(who).claim(want{name: name, ttl: ttl})
	w.await(5*sec, who+" is granted "+name, c.holds)
	return c
}

// queue puts a new client in line for a name.
func (w *world) queue(who, name string, ttl time.Duration) *claim {
	c := w.newClient(who).claim(want{name: name, ttl: ttl, wait: true, probe: true})
	w.advance(100 * ms)
	return c
}

// probeLine checks P6 and P8 where nothing else goes wrong: a holder dies, and
// so do two of its waiters.
func (w *world) probeLine() {
	const ttl = sec
	before := w.count(takeovers)
	holder := w.hold("H", "line", ttl)
	first := w.queue("W1", "line", ttl)
	for _, who := range []string{"D1", "D2"} {
		w.after(w.between(0, 3*ttl/2), w.queue(who, "line", ttl).kill)
	}
	second, third := w.queue("W2", "line", ttl), w.queue("W3", "line", ttl)
	holder.kill()
	diedAt := w.now
	for range 3 {
		w.await(10*sec, "P8: a waiter is served", func() bool { return first.holds() || second.holds() || third.holds() })
		for _, c := range []*claim{first, second, third} {
			if c.holds() {
				c.release()
			}
		}
	}
	if w.count(takeovers) != before {
		return // Leaders were still spreading out.
	}
	w.reached["LinesTimed"]++
	w.require(first.heldAt < second.heldAt && second.heldAt < third.heldAt, "P8: waiters were served at %v, %v and %v", first.heldAt, second.heldAt, third.heldAt)
	w.require(first.heldAt-diedAt <= ttl+slack, "P6: a dead holder kept a lease of %v for %v", ttl, first.heldAt-diedAt)
	// One of the two may live to be granted the name, and renew it for a while.
	w.require(third.heldAt-first.heldAt <= 2*ttl+slack, "P8: dead waiters held the line up for %v", third.heldAt-first.heldAt)
}

// probeTurns checks P8 for a line of readers and writers with priorities, and
// that the holder is asked to yield if and only if it is outranked.
func (w *world) probeTurns() {
	if w.upgradedAt > w.now {
		return
	}
	const name, ttl = "turns", sec
	before, holder, outranked := w.count(takeovers), w.newClient("H").claim(want{name: name, ttl: ttl}), false
	w.await(5*sec, "H is granted "+name, holder.holds)
	var line []*claim
	for i := range 4 {
		wanted := want{name: name, ttl: ttl, wait: true, probe: true, shared: w.chance(0.5), priority: oneOf[lease.Priority](w, -1, 0, 0, 1)}
		line, outranked = append(line, w.newClient(fmt.Sprint("T", i+1)).claim(wanted)), outranked || wanted.priority > 0
		w.advance(100 * ms)
	}
	w.advance(ttl / 2)
	asked := holder.state.YieldRequested()
	holder.release()
	for len(line) > 0 {
		w.await(10*sec, "P8: a waiter is served", func() bool { return slices.ContainsFunc(line, (*claim).holds) })
		at := slices.IndexFunc(line, (*claim).holds)
		line[at].release()
		line = slices.Delete(line, at, at+1)
	}
	if w.count(takeovers) == before {
		w.reached["TurnsJudged"]++
		w.must(w.history.ServedInTurn(name, slack))
		w.require(asked == outranked, "P8: the holder was asked to yield: %t. It was outranked: %t", asked, outranked)
	}
}

// probeFailover checks P7 and P6 through one fault of a leader.
func (w *world) probeFailover() {
	const liveTTL, deadTTL = 7 * sec, sec
	live, dead := w.hold("L", "last", liveTTL), w.hold("D", "last#0", deadTTL)
	heir := w.queue("W", "last#0", deadTTL)
	dead.kill()

	// Without a majority to spare, the fault has to end in the holder's time.
	victim, d := w.likelyLeader(w.rangeOf("last")), liveTTL*3/4
	if len(w.servers) < 3 {
		d = 300 * ms
	}
	oneOf(w, victim.crash, victim.isolate,
		func() { victim.pause(d) }, func() { victim.stall(d) }, func() { victim.drain(d / 2) })()
	w.after(d, victim.start)
	w.after(d, w.reconnect)
	end := w.now + liveTTL*3/4

	// It is the waiter that takes longest: two of its calls may go to a silent server.
	w.await(8*sec, "P6: a dead holder's lease ends after a failover", heir.hasHeld)
	heir.release()
	w.advance(max(end-w.now, 0) + slack)
	w.require(live.holds(), "P7: a live holder lost its lease through a fault of %s", victim.name)
	live.release()
}

// leases returns all that are held.
func (w *world) leases() (all []*lease.Lease) {
	for id := range w.ranges {
		list := &replica.List{Limit: 1000}
		w.askLeader(replica.Call{Request: list, Range: id})
		for _, listed := range list.Result.Leases {
			all = append(all, listed.Lease)
		}
	}
	return all
}

func (w *world) left(l *lease.Lease) time.Duration {
	return w.askLeader(replica.Call{Request: &replica.Check{Name: l.Name(), Token: l.Token}}).Remaining
}

// awaitVacancy requires every lease to end, by force only if it would take too long.
func (w *world) awaitVacancy() {
	w.eventually(20*sec, func() (lacking string) {
		for _, l := range w.leases() {
			if lacking = fmt.Sprintf("P6: %s still has %s", l.Holder(), l.Name()); l.TTL == longTTL || l.Retimed() && w.left(l) > 10*sec {
				w.askLeader(replica.Call{Request: &replica.Revoke{Name: l.Name(), Token: l.Token, Force: true}})
			}
		}
		// A follower counts a lease against the limit until it has applied the end.
		for _, s := range w.servers {
			if n := s.core.Status().Usage.Leases; lacking == "" && n > 0 {
				lacking = fmt.Sprintf("%s still counts %d leases", s.name, n)
			}
		}
		return lacking
	})
}

// audit requires of an idle cluster that its replicas are the same, that its
// history has every grant, and that it has nothing left over.
func (w *world) audit() {
	w.eventually(10*sec, w.leftovers)
	recorded, cooldowns := map[grant]bool{}, 0
	var images []*lease.Image
	for id := range w.ranges {
		image := w.commonImage(id)
		images, cooldowns = append(images, image), cooldowns+image.CooldownCount()
		var chunks []lease.Chunk
		for _, s := range w.servers {
			var err error
			chunks, err = s.disk.ranges[id].historyBelow(image.Tenures())
			w.require(err == nil, "%s, range %d: %v", s.name, id, err)
		}
		w.readHistory(chunks, recorded)
	}
	w.auditJobs(images)
	for _, c := range w.history.Calls {
		if g := (grant{c.Name, lease.Token(c.Token)}); w.granted[g] != 0 && !recorded[g] {
			w.fail("P4: history lacks token %d of %s", c.Token, c.Name)
		}
	}
	for _, s := range w.servers {
		status := s.core.Status()
		w.require(status.Usage.Cooldowns <= cooldowns, "%s counts %d cooldowns, and has %d", s.name, status.Usage.Cooldowns, cooldowns)
		w.require(status.Dropped == 0, "%s took %d sound messages for malformed", s.name, status.Dropped)
	}
}

func (w *world) leftovers() string {
	for _, s := range w.servers {
		if len(s.open) > 0 {
			return fmt.Sprintf("%s never answered: %s", s.name, describe(&s.open[0].call))
		}
		if used := s.core.Status().Usage; used.Leases != 0 || used.Waiters != 0 || used.InFlight != 0 || used.Renewals != 0 {
			return fmt.Sprintf("%s still counts %+v", s.name, used)
		}
	}
	return ""
}

// commonImage returns a range's table, once every replica is at one index.
func (w *world) commonImage(rangeID int) (image *lease.Image) {
	w.eventually(10*sec, func() string {
		var first *replica.FreezeResult
		for _, s := range w.servers {
			freeze := new(replica.Freeze)
			reply, frozen := s.ask(replica.Call{Request: freeze, Range: rangeID}), &freeze.Result
			if first == nil {
				first = frozen
			}
			if reply.Outcome != lease.OK || frozen.Applied != first.Applied {
				return fmt.Sprintf("%s is at another index of range %d", s.name, rangeID)
			}
			w.require(bytes.Equal(encode(frozen.Image), encode(first.Image)), "replicas differ: %s has another table of range %d", s.name, rangeID)
		}
		image = first.Image
		return ""
	})
	return image
}

func (w *world) readHistory(chunks []lease.Chunk, recorded map[grant]bool) {
	// Each has the greatest token and the last end so far: of a name's writers, and of all its holders.
	writers, all := map[string]lease.Tenure{}, map[string]lease.Tenure{}
	for _, chunk := range chunks {
		tenures, err := lease.DecodeTenures(chunk.Data)
		w.must(err)
		for _, t := range tenures {
			before := all[t.Name]
			if t.Shared {
				before = writers[t.Name]
			} else {
				writers[t.Name] = t
			}
			if t.Token <= before.Token || t.StartedAt < before.EndedAt || t.EndedAt < t.StartedAt {
				w.fail("history is out of order: %+v follows %+v", t, before)
			}
			all[t.Name], recorded[grant{t.Name, t.Token}] = lease.Tenure{Token: max(t.Token, all[t.Name].Token), EndedAt: t.EndedAt}, true
			w.reached["Ended: "+t.End.String()]++
		}
	}
}
