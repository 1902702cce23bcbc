package sim

import (
	"slices"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/tenure-lease/tenure/internal/core/node"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/core/version"
)

// maxDrift is how far a sound elapsed clock may be from true time. Two such
// differ by just under the holder's guard band of 5%.
const maxDrift = 0.024

// faults each strike one server, or something near it, for about d.
var faults = []func(s *storm, victim *server, d time.Duration){
	(*storm).crashOne, (*storm).crashAll, (*storm).crashAfterWrite, (*storm).drainOne,
	(*storm).pauseServer, (*storm).pauseClient, (*storm).troubleDisk,
	(*storm).isolateOne, (*storm).partition, (*storm).delayOne, (*storm).spoilNetwork,
	(*storm).stepWall, (*storm).changeRate,
	(*storm).transfer, (*storm).changeMembers,
	(*storm).strandLeader, (*storm).cutTransfer,
	(*storm).rollBackOne, (*storm).cloneOne, (*storm).changeFlags, (*storm).repeatCalls,
}

// startFaults uses only some kinds in each run, so that rare pairs meet often.
func (s *storm) startFaults() {
	var chosen []func(*storm, *server, time.Duration)
	for range oneOf(s.world, 1, 2, 3, 5, 8, 15) {
		chosen = append(chosen, oneOf(s.world, faults...))
	}
	if s.wildRates {
		chosen = append(chosen, (*storm).changeRate)
	}
	if s.mixed {
		chosen = append(chosen, (*storm).changeCode, (*storm).changeCode)
	}
	s.longestFault = oneOf(s.world, sec/2, 2*sec, 2*sec, 5*sec)
	gap := oneOf(s.world, sec/2, 3*sec/2, 3*sec)
	var strike func()
	strike = func() {
		victim := oneOf(s.world, s.servers...)
		if s.chance(0.6) {
			victim = s.likelyLeader(s.rand.IntN(s.ranges))
		}
		oneOf(s.world, chosen...)(s, victim, s.between(0, s.longestFault))
		s.unlessOver(s.between(0, gap), strike)
	}
	s.unlessOver(s.between(0, 2*sec), strike)
}

func (s *storm) unlessOver(d time.Duration, do func()) {
	s.after(d, func() {
		if !s.over {
			do()
		}
	})
}

// soundRate favours the ends of the range, which is where a guard is tested.
func (w *world) soundRate() float64 { return 1 + maxDrift*oneOf(w, -1, 1, 0, 2*w.rand.Float64()-1) }

func (s *storm) crashOne(victim *server, d time.Duration) {
	down := func() {
		victim.crash()
		s.unlessOver(oneOf(s.world, d, d/100), victim.start)
	}
	if s.chance(0.5) {
		down()
	} else {
		victim.ambush = down
	}
}

func (s *storm) crashAll(_ *server, d time.Duration) {
	for _, each := range s.servers {
		each.crash()
		s.unlessOver(s.between(0, d), each.start)
	}
}

// crashAfterWrite cuts the power while a write is on its way round the cluster.
func (s *storm) crashAfterWrite(victim *server, d time.Duration) {
	victim.ambush = func() {
		s.unlessOver(s.between(0, 4*s.netLatency+victim.diskLatency), func() { s.crashAll(victim, d) })
	}
}

func (s *storm) drainOne(victim *server, d time.Duration) {
	victim.drain(d / 2)
	s.unlessOver(d+10*ms, victim.start)
}

func (s *storm) pauseServer(victim *server, d time.Duration) {
	switch s.rand.IntN(3) {
	case 0:
		victim.pause(d)
	case 1:
		victim.suspend(d)
	default:
		victim.ambush = func() { victim.pause(d) }
	}
}

func (s *storm) pauseClient(_ *server, d time.Duration) {
	c := oneOf(s.world, s.clients...)
	oneOf(s.world, c.pause, c.suspend)(d)
}

func (s *storm) troubleDisk(victim *server, d time.Duration) {
	if s.chance(0.5) {
		victim.stall(d)
		return
	}
	victim.diskLatency = s.between(20*ms, 600*ms)
	victim.say("disk takes up to %v", victim.diskLatency)
	s.unlessOver(d, func() { victim.diskLatency = ms })
}

func (s *storm) isolateOne(victim *server, d time.Duration) {
	oneOf(s.world, victim.host, victim.host, oneOf(s.world, s.clients...).host).isolate()
	s.unlessOver(d, s.reconnect)
}

// partition splits the hosts in two, or cuts links one by one and one way.
func (s *storm) partition(victim *server, d time.Duration) {
	hosts := s.hosts()
	side := slices.DeleteFunc(s.hosts(), func(h *host) bool { return h != victim.host && s.chance(0.7) })
	kind := s.rand.IntN(4)
	for _, from := range hosts {
		for _, to := range hosts {
			out, in := slices.Contains(side, from), slices.Contains(side, to)
			if [...]bool{out != in, out && !in, in && !out, s.chance(0.25)}[kind] {
				from.mute(to)
			}
		}
	}
	s.unlessOver(d, s.reconnect)
}

func (s *storm) delayOne(victim *server, d time.Duration) {
	lag := s.between(0, oneOf(s.world, 200*ms, sec))
	for _, each := range s.servers {
		if each == victim != s.chance(0.5) {
			each.say("is heard %v late", lag)
			each.lag = lag
		}
	}
	s.unlessOver(d, s.reconnect)
}

func (s *storm) spoilNetwork(_ *server, d time.Duration) {
	odds := func() float64 { return oneOf(s.world, 0, 0.02, 0.1, 0.4) }
	s.weather = weather{latency: oneOf(s.world, s.netLatency, 10*ms, 60*ms), loss: odds(), repeat: odds(), straggle: odds()}
	s.log("", "the network has latency %v, loss %v, repeats %v, stragglers %v", s.weather.latency, s.weather.loss, s.weather.repeat, s.weather.straggle)
	s.unlessOver(2*d, func() { s.weather = weather{latency: s.netLatency} })
}

func (s *storm) stepWall(victim *server, d time.Duration) {
	if s.settings.TrueTime && s.chance(0.3) {
		victim.unsynchronise()
	} else {
		size := oneOf(s.world, 200*ms, sec, 10*sec, 2*time.Hour)
		victim.setOffset(s.between(-size, size))
		s.stepped = true
	}
	s.unlessOver(2*d, victim.synchronise)
}

func (s *storm) changeRate(victim *server, _ time.Duration) {
	if s.wildRates {
		victim.setRate(oneOf(s.world, 0.3, 0.8, 0.93, 1, 1.07, 1.3, 3))
	} else {
		victim.setRate(s.soundRate())
	}
}

func (s *storm) transfer(_ *server, d time.Duration) { oneOf(s.world, s.servers...).favour(d) }

// strandLeader cuts a leader's links one by one, while its followers answer late
// or restart: all that could make it wrong about its lease.
func (s *storm) strandLeader(leader *server, d time.Duration) {
	lag, restarts := oneOf(s.world, 0, s.between(0, 800*ms)), s.chance(0.5)
	for _, follower := range s.servers {
		if follower == leader {
			continue
		}
		follower.lag = lag
		s.unlessOver(s.between(0, sec), func() {
			follower.lag = 0
			leader.mute(follower.host)
			follower.mute(leader.host)
			if restarts {
				follower.crash()
				follower.start()
			}
		})
	}
	s.unlessOver(2*sec+d, s.reconnect)
}

// cutTransfer isolates the next leader that tells another to take over, and lets
// that message through, perhaps much later.
func (s *storm) cutTransfer(victim *server, d time.Duration) {
	s.transfer(victim, d)
	s.intercept = func(from, to *server, e *node.Envelope) bool {
		if !carries(e, raftpb.MsgTimeoutNow) {
			return false
		}
		s.intercept = nil
		s.unlessOver(oneOf(s.world, 0, d), func() {
			from.isolate()
			to.receive(e)
			s.unlessOver(d, s.reconnect)
		})
		return true
	}
}

func carries(e *node.Envelope, kind raftpb.MessageType) bool {
	return slices.ContainsFunc(e.Messages, func(m replica.Message) bool { return m.Raft.GetType() == kind })
}

// changeMembers loses or removes a server only where the rest are a majority
// that knows itself to be one: beyond that nothing is promised.
func (s *storm) changeMembers(victim *server, _ time.Duration) {
	settled := s.unsettled() == ""
	switch kind := s.rand.IntN(3); {
	case kind == 0 && settled && len(s.servers) >= 3:
		victim.wipe()
	case kind == 1 && settled && len(s.servers) >= 2:
		victim.remove()
	case slices.ContainsFunc(s.servers, func(each *server) bool { return each.rolledBack }):
		// A new node would not know better at first.
	case len(s.servers) < 5 && (settled || kind == 2):
		s.join(s.nextName())
	}
}

// heal ends every fault. What is on its way through the network still arrives.
func (s *storm) heal() {
	s.log("", "the faults end")
	s.over, s.intercept, s.onCall, s.weather = true, nil, nil, weather{latency: s.netLatency}
	s.reconnect()
	for _, twin := range s.twins {
		twin.retire()
	}
	for _, each := range s.servers {
		if each.config.Knows < version.Latest {
			each.install(version.Latest)
		}
		each.ambush, each.stalledUntil, each.diskLatency = nil, 0, min(each.diskLatency, 5*ms)
		each.synchronise()
		if s.wildRates {
			each.setRate(1)
		}
		if each.up() && each.draining {
			each.crash()
		}
		each.start()
	}
}
