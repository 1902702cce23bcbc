package sim

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/tenure-lease/tenure/internal/core/node"
	"github.com/tenure-lease/tenure/internal/core/registry"
)

// This file is what operators do with data directories and flags.

// copy returns the disk as a snapshot of it would be.
func (d *disk) copy() *disk {
	c := *d
	c.ranges = slices.Clone(d.ranges)
	for i := range c.ranges {
		r := &c.ranges[i]
		r.images, r.entries, r.history = maps.Clone(r.images), slices.Clone(r.entries), maps.Clone(r.history)
	}
	return &c
}

// rollBack stops a server, and puts an older copy in the place of its disk.
func (s *server) rollBack(to *disk) {
	s.crash()
	s.say("is rolled back from write %d to %d", s.disk.writes(), to.writes())
	s.rolledBack, s.disk = to.writes() < s.disk.writes(), to
}

func (d *disk) writes() uint64 {
	if runs := d.meta.Runs; len(runs) > 0 {
		return runs[len(runs)-1].Writes
	}
	return 0
}

// knowsOfMore reports whether s has it on disk that another server got further than a copy of its disk.
func (s *server) knowsOfMore(id registry.NodeID, than *disk) bool {
	for _, seen := range s.disk.meta.Peers {
		if seen.Node == id {
			return seen.Writes > than.writes()
		}
	}
	return false
}

// requireSilence fails the run if a server that has forgotten what it
// acknowledged votes, or acknowledges more.
func (s *server) requireSilence(e *node.Envelope) {
	for _, m := range e.Messages {
		switch m.Raft.GetType() {
		case raftpb.MsgVote, raftpb.MsgVoteResp, raftpb.MsgAppResp:
			if s.rolledBack && !s.unnoticed && !m.Raft.GetReject() {
				s.fail("P4: %s takes part in Raft with an older copy of its disk", s.name)
			}
		}
	}
}

// stopped is the operator doing as a node's last words say.
func (s *server) stopped(why error) {
	switch {
	case errors.Is(why, node.ErrRemoved):
		s.reached["ToldRemoved"]++
		s.retire()
	case errors.Is(why, node.ErrOutdated) && s.rolledBack:
		s.reached["ToldOutdated"]++
		s.wipe()
	case errors.Is(why, node.ErrTwin) && s.original != nil:
		s.reached["ToldTwin"]++
		s.retire()
	default:
		s.fail("%s stopped: %v", s.name, why)
	}
}

// move changes the flags that say what a server is called and where it is.
func (s *server) move(name string) {
	s.crash()
	s.moves++
	s.name, s.config.Name, s.config.PeerAddr = name, name, fmt.Sprint(name, ":", s.moves)
	s.say("moves to %s", s.config.PeerAddr)
}

// clone starts a copy of a server's disk beside it, under another name and address.
func (s *server) clone() *server {
	twin := &server{host: s.newHost(s.nextName()), id: s.id, config: s.config, disk: s.disk.copy(), diskLatency: ms, original: s}
	twin.config.Name, twin.config.PeerAddr = twin.name, twin.name+":0"
	twin.say("is a copy of %s", s.name)
	s.twins = append(s.twins, twin)
	twin.start()
	return twin
}

// addressee returns the server that an envelope reaches, or nil.
func (w *world) addressee(e *node.Envelope) *server {
	if e.Twin == nil {
		return w.server(e.To)
	}
	for _, s := range slices.Concat(w.servers, w.twins) {
		if s.config.PeerAddr == e.Twin.PeerAddr {
			return s
		}
	}
	return nil
}

// sighting is when a server was last seen to have had a new report from a twin's original.
type sighting struct {
	by        *process
	probe     node.Probe
	after, at time.Duration
}

// hearsOriginal reports whether s has lately had a report from the server that
// twin is a copy of. If not, it would rightly take the twin for that server
// after a move, and of two nodes that each pass for one, nothing is promised.
func (s *server) hearsOriginal(twin *server) bool {
	members := s.core.Status().Members
	i := slices.IndexFunc(members, func(m node.MemberStatus) bool { return m.ID == twin.id })
	if i < 0 {
		return false
	}
	if twin.sightings == nil {
		twin.sightings = map[*server]sighting{}
	}
	last, probe := twin.sightings[s], members[i].Report.Probe
	if last.by != s.process {
		last = sighting{by: s.process, probe: probe, after: -time.Hour}
	} else if probe != last.probe {
		last.probe, last.after = probe, last.at
	}
	last.at = s.now
	twin.sightings[s] = last
	return float64(s.now-last.after)*s.rate < float64(s.config.ElectionTimeout)/2 && !s.wildRates
}

// rollBackOne takes a snapshot of a disk, and later starts its node from that. It
// does so only if all the others know better: none that does not can object.
func (s *storm) rollBackOne(victim *server, d time.Duration) {
	if s.unsettled() != "" || len(s.servers) < 3 {
		return
	}
	snapshot, members := victim.disk.copy(), s.servers
	s.unlessOver(d, func() {
		ignorant := func(other *server) bool { return other != victim && !other.knowsOfMore(victim.id, snapshot) }
		if s.unsettled() == "" && slices.Equal(members, s.servers) && !slices.ContainsFunc(members, ignorant) && !s.mixed {
			victim.rollBack(snapshot)
			s.unlessOver(oneOf(s.world, 0, d), victim.start)
		}
	})
}

func (s *storm) cloneOne(victim *server, d time.Duration) {
	if s.unsettled() == "" && len(s.servers) >= 2 {
		s.after(sec+d, victim.clone().retire)
	}
}

// changeFlags restarts a server at another address, and perhaps with another
// name or election timeout.
func (s *storm) changeFlags(victim *server, d time.Duration) {
	if s.unsettled() != "" {
		return
	}
	victim.move(oneOf(s.world, victim.name, s.nextName()))
	victim.config.ElectionTimeout = oneOf(s.world, victim.config.ElectionTimeout, s.between(500*ms, sec))
	victim.config.LeaderGuard = victim.config.ElectionTimeout / 10
	s.reached["Moves"]++
	s.unlessOver(oneOf(s.world, 0, d), victim.start)
}

// repeatCalls has copies of calls arrive many TTLs late, as from a node that froze with them.
func (s *storm) repeatCalls(_ *server, d time.Duration) {
	s.log("", "calls are repeated much later")
	s.onCall = func(deliver func()) {
		if s.chance(0.3) {
			s.unlessOver(s.between(0, 10*sec), deliver)
		}
	}
	s.unlessOver(2*d, func() { s.onCall = nil })
}
