package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/names"
	"github.com/tenure-lease/tenure/internal/core/node"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/core/version"
)

// shape is what stays the same through a run.
type shape struct {
	nodes, ranges int
	settings      node.Config
	// mixed says that some nodes may run old code.
	mixed bool
	// tune, if set, makes a new server differ from the rest.
	tune func(*server)
	// The usual times that a message takes, and that a node takes to wake up.
	netLatency, turnLatency time.Duration
}

// plain is a cluster with the server's default settings, on a quiet local network.
func plain(nodes int) shape {
	return shape{
		nodes: nodes, ranges: 1, netLatency: ms / 4,
		settings: node.Config{
			MaxRateError: 0.05, Knows: version.Latest,
			Config: replica.Config{
				ElectionTimeout: sec, LeaderGuard: 100 * ms, MaxOffset: 500 * ms, SnapshotBytes: 1 << 20, WindowBytes: 1 << 20, FeedBytes: 200,
				Limits: replica.Limits{Leases: 1000, Cooldowns: 1000, Jobs: 1000, Waiters: 1000, InFlight: 1000, Renewals: 10_000 * lease.OnePerSecond},
			},
		},
	}
}

// found starts a new cluster.
func (w *world) found(s shape) {
	w.shape, w.weather, w.ended = s, weather{latency: s.netLatency}, nil
	var members []registry.Member
	for range s.nodes {
		members = append(members, w.newServer(w.nextName()).member())
	}
	for range s.ranges {
		w.ended = append(w.ended, map[uint64]lease.Chunk{})
	}
	for _, founder := range w.servers {
		founder.format(members)
		for id := range s.ranges {
			founder.disk.found(id, durable.Genesis(id, lease.Origin{Registry: &registry.Registry{Members: members}}))
		}
		founder.start()
	}
}

func (w *world) nextName() string {
	w.founded++
	return fmt.Sprint("n", w.founded)
}

func (w *world) newServer(name string) *server {
	s := &server{host: w.newHost(name), id: registry.NodeID(w.rand.Uint64()>>1 | 1), config: w.settings, diskLatency: ms}
	s.config.Name, s.config.PeerAddr = name, name+":0"
	if w.tune != nil {
		w.tune(s)
	}
	w.servers = append(w.servers, s)
	return s
}

func (s *server) member() registry.Member {
	return registry.Member{ID: s.id, Name: s.name, PeerAddr: s.config.PeerAddr}
}

func (s *server) format(seeds []registry.Member) {
	s.disk = newDisk(durable.Identity{Node: s.id, Cluster: 1, Ranges: s.ranges, Seeds: seeds})
}

// retire ends a server for good.
func (s *server) retire() {
	s.crash()
	s.say("is gone for good")
	isS := func(other *server) bool { return other == s }
	s.servers, s.twins = slices.DeleteFunc(slices.Clone(s.servers), isS), slices.DeleteFunc(slices.Clone(s.twins), isS)
}

func (w *world) server(id registry.NodeID) *server {
	for _, s := range w.servers {
		if s.id == id {
			return s
		}
	}
	return nil
}

func (w *world) rangeOf(name string) int { return names.Range(name, w.ranges) }

// leaders returns the servers that think that they lead a range.
func (w *world) leaders(rangeID int) (all []*server) {
	for _, s := range w.servers {
		if s.up() && s.view.Leaders[rangeID] == s.id {
			all = append(all, s)
		}
	}
	return all
}

// likelyLeader returns one of leaders, or failing that any server.
func (w *world) likelyLeader(rangeID int) *server {
	if leaders := w.leaders(rangeID); len(leaders) > 0 {
		return oneOf(w, leaders...)
	}
	return oneOf(w, w.servers...)
}

// register repeats a change of the registry until it is acknowledged.
func (w *world) register(request func() *replica.Register, done func(*registry.Registry)) {
	w.changing++
	s := w.likelyLeader(0)
	s.serve("ops", replica.Call{Request: request()}, func(c *replica.Call) {
		if c.Reply.Outcome == lease.OK {
			w.changing--
			done(s.view.Registry)
			return
		}
		w.after(200*ms, func() {
			w.changing--
			w.register(request, done)
		})
	})
}

// join adds a server with an empty disk.
func (w *world) join(name string) *server {
	s := w.newServer(name)
	s.say("asks to join")
	ask := func() *replica.Register {
		return &replica.Register{Change: &registry.Change{Join: new(s.member())}, JoinerKnows: s.config.Knows}
	}
	w.register(ask, func(r *registry.Registry) {
		s.format(r.Members)
		w.after(0, s.start)
	})
	return s
}

// wipe loses a server's disk, and brings it back under its old name.
func (s *server) wipe() *server {
	s.say("is wiped")
	s.reached["Wipes"]++
	s.retire()
	return s.join(s.name)
}

func (s *server) remove() {
	s.say("is to be removed")
	s.leaving = true
	s.register(func() *replica.Register { return &replica.Register{Change: &registry.Change{Leave: s.id}} }, func(*registry.Registry) {})
}

// favour asks for s to lead every range for a while.
func (s *server) favour(d time.Duration) {
	s.say("is to lead for %v", d)
	change := &registry.Change{Favour: &registry.Favourite{ID: s.id, Until: epoch.Add(s.now + d)}}
	s.likelyLeader(0).serve("ops", replica.Call{Request: &replica.Register{Change: change}}, func(*replica.Call) {})
}

// drain is SIGTERM: the node stops when it leads nothing, or after patience.
func (s *server) drain(patience time.Duration) {
	p, deadline := s.process, s.now+patience
	if p == nil {
		return
	}
	s.say("drains")
	p.draining = true
	s.post(p.core.Drain)
	var look func()
	look = func() {
		switch {
		case s.process != p:
		case s.now >= deadline || !slices.Contains(p.view.Leaders, s.id) && !slices.Contains(p.view.Leaders, 0):
			s.crash()
		default:
			s.after(10*ms, look)
		}
	}
	s.after(ms, look)
}

// unsettled says why the servers are not yet all up, and all voters in each other's eyes.
func (w *world) unsettled() string {
	if w.changing > 0 {
		return "a change of members has not been acknowledged"
	}
	if len(w.twins) > 0 {
		return w.twins[0].name + " runs on a copy of another's disk"
	}
	for _, s := range w.servers {
		if !s.up() {
			return s.name + " is down"
		}
		if s.rolledBack {
			return s.name + " runs on an older copy of its disk"
		}
		if s.leaving {
			return s.name + " has not left"
		}
		if len(s.view.Registry.Members) != len(w.servers) {
			return fmt.Sprintf("%s knows of the members %v, and %d are running", s.name, s.view.Registry.Members, len(w.servers))
		}
		for _, m := range s.view.Members {
			if !m.Voter || m.Leaving() || w.server(m.ID) == nil || m.Member != w.server(m.ID).member() {
				return fmt.Sprintf("%s sees %s joining, leaving or moving", s.name, m.Name)
			}
		}
	}
	return ""
}

// unready says why the cluster is not in perfect health.
func (w *world) unready() string {
	if why := w.unsettled(); why != "" {
		return why
	}
	for _, s := range w.servers {
		if w.now < s.frozenUntil {
			return s.name + " is paused, and its status is from before that"
		}
		if own := s.core.Status().Own; own.Problem != "" || own.ClockFault != "" {
			return fmt.Sprintf("%s is not ready: %s %s", s.name, own.Problem, own.ClockFault)
		}
	}
	return ""
}

// count adds up one counter of the nodes that are running.
func (w *world) count(counter func(replica.Counters) uint64) (sum uint64) {
	for _, s := range w.servers {
		if s.up() {
			sum += counter(s.core.Status().Counters)
		}
	}
	return sum
}

func takeovers(c replica.Counters) uint64 { return c.Takeovers }

// ask makes a call at s with no network in between, and waits for the answer.
func (s *server) ask(call replica.Call) (reply replica.Reply) {
	x := s.serve("ops", call, func(c *replica.Call) { reply = c.Reply })
	s.await(10*sec, "an answer from "+s.name, func() bool { return x.answered })
	return reply
}

// askLeader repeats a call until a leader has answered it.
func (w *world) askLeader(call replica.Call) (reply replica.Reply) {
	if name := call.Request.Subject(); name != "" {
		call.Range = w.rangeOf(name)
	}
	w.eventually(10*sec, func() string {
		if reply = w.likelyLeader(call.Range).ask(call); reply.Outcome == replica.NotLeader {
			return fmt.Sprintf("range %d has no leader", call.Range)
		}
		return ""
	})
	return reply
}
