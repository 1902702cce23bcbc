package sim

import (
	"bytes"
	"reflect"
	"slices"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/node"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/core/version"
)

// maxSpins is how many turns in a row a node may ask for the next at once.
const maxSpins = 100

// server is a node's machine, which outlasts the node's crashes. It is the node's Driver.
type server struct {
	*host
	id     registry.NodeID
	config node.Config
	disk   *disk
	// A write takes up to diskLatency, and none ends before stalledUntil.
	diskLatency, stalledUntil time.Duration
	// ambush, if set, strikes in the next turn that has a write or a reply to
	// carry out: after the core has decided, and before anything has left.
	ambush func()

	// leaving says that its removal has been asked for.
	leaving bool
	// rolledBack says that its disk lacks something that it has acknowledged.
	rolledBack bool
	// unnoticed says that no node that is up could know that.
	unnoticed bool
	moves     int
	// wasNew says that it has run the latest code.
	wasNew bool
	// original is set on a twin.
	original  *server
	sightings map[*server]sighting

	// process is nil while the node is down.
	*process
	writes, envelopes, raftMessages int
}

// process is one run of a node, as package engine would drive it.
type process struct {
	core *node.Node
	// view is the status as of the last change.
	view     *node.Status
	inbox    []node.Input
	nudged   bool
	timerAt  time.Duration
	spins    int
	draining bool
	// held is the effects of a turn that was paused halfway.
	held *node.Effects
	// writing is on its way to the disk, and open are the calls not yet answered.
	writing *durable.Write
	open    []*exchange
}

func (s *server) up() bool { return s.process != nil }

func (s *server) start() {
	if s.up() || s.disk == nil || !slices.Contains(s.servers, s) && !slices.Contains(s.twins, s) || s.refusesItsDisk() {
		return
	}
	s.say("starts")
	s.reboot()
	stored, err := s.disk.load()
	s.must(err)
	s.config.Seed = s.rand.Uint64()
	core, err := node.New(s.config, stored, s.read())
	if err != nil {
		s.stopped(err)
		return
	}
	s.wasNew = s.wasNew || s.config.Knows == version.Latest
	s.process = &process{core: core, view: core.Status(), timerAt: never}
	s.post(func() {})
}

// crash cuts the power. A write that was out is kept or lost, whole.
func (s *server) crash() {
	if !s.up() {
		return
	}
	s.say("crashes")
	if s.writing != nil && s.now >= s.stalledUntil && s.chance(0.3) {
		s.persist(s.writing)
	} else if s.writing != nil {
		s.reached["WritesLost"]++
	}
	s.tally()
	s.breakConnections()
	s.process, s.ambush = nil, nil
}

// tally adds the node's counters to the run's.
func (s *server) tally() {
	status := s.core.Status()
	for field, count := range reflect.ValueOf(status.Counters).Fields() {
		s.reached[field.Name] += count.Uint()
	}
}

func (s *server) stall(d time.Duration) {
	s.say("disk stalls for %v", d)
	s.stalledUntil = s.now + d
}

// post hands the node an input. Those that come close together share a turn.
func (s *server) post(input func()) { s.deliver(node.Input{Run: func(*node.Node) { input() }}) }

func (s *server) deliver(input node.Input) {
	p := s.process
	if p == nil {
		return
	}
	if p.inbox = append(p.inbox, input); !p.nudged {
		p.nudged = true
		s.after(s.between(0, s.turnLatency), func() { s.turn(p) })
	}
}

func (s *server) turn(p *process) {
	if s.process != p {
		return
	}
	if s.now < s.frozenUntil {
		s.at(s.frozenUntil, func() { s.turn(p) })
		return
	}
	if held := p.held; held != nil {
		p.held = nil
		if held.CarryOut(s); s.process != p {
			return
		}
	}
	effects := p.core.Turn(p.inbox, s.read)
	p.inbox, p.nudged = p.inbox[:0], false
	if s.config.Knows < version.Latest && p.core.Status().Version > s.config.Knows {
		s.say("meets what its code cannot read")
		s.reached["OldCodeStopped"]++
		p.held = &effects
		s.crash()
		return
	}
	if ambush := s.ambush; ambush != nil && (effects.Write != nil || len(effects.Replies) > 0) {
		s.ambush, p.held = nil, new(effects)
		s.reached["Ambushes"]++
		ambush()
		s.turn(p)
		return
	}
	effects.CarryOut(s)
}

func (s *server) Write(write *durable.Write) {
	p := s.process
	s.require(p.writing == nil, "a second write began while one was out")
	s.requireKnown(write)
	p.writing = write
	s.writes++
	s.onDisk(func() {
		s.persist(write)
		p.writing = nil
		s.post(p.core.Persisted)
	})
}

func (s *server) Answer(calls []*replica.Call) {
	for _, c := range calls {
		c.Done(c)
	}
}

func (s *server) Stage(image replica.Image) {
	p := s.process
	s.onDisk(func() {
		s.disk.stage(image.Range, image.Index, encode(image.Image))
		s.post(func() { p.core.Staged(image.Range) })
	})
}

func (s *server) Wake(_, at clock.Instant) { s.setTimer(s.when(at)) }

func (s *server) Stop(why error) { s.stopped(why) }

func (s *server) setTimer(at time.Duration) {
	p := s.process
	if p.spins++; at > s.now+time.Microsecond {
		p.spins = 0
	} else if p.spins > maxSpins {
		s.fail("%s spins: it keeps asking to be woken at once", s.name)
	}
	if at < p.timerAt {
		p.timerAt = at
		s.at(at, func() {
			if p.timerAt == at {
				p.timerAt = never
				s.turn(p)
			}
		})
	}
}

func (s *server) Publish(changed bool) {
	if !changed {
		return
	}
	before := s.view
	s.view = s.core.Status()
	s.noteVersion()
	if fault := s.view.Own.ClockFault; fault != before.Own.ClockFault {
		s.say("clock fault: %q", fault)
		s.reached["ClockVerdicts"]++
		s.require(s.tampered, "%s failed closed, though every clock is sound: %s", s.name, fault)
	}
	for id, leader := range s.view.Leaders {
		if leads := leader == s.id; leads != (before.Leaders[id] == s.id) {
			s.say("leads range %d: %t", id, leads)
			if leads && s.onElected != nil {
				s.after(0, func() { s.onElected(s, id) })
			}
		}
	}
}

// onDisk calls done when a write that begins now has ended, unless the node crashes first.
func (s *server) onDisk(done func()) {
	p := s.process
	s.after(s.between(s.diskLatency/4, s.diskLatency), func() {
		switch {
		case s.process != p:
		case s.now < s.stalledUntil:
			s.after(50*ms, func() {
				if s.process == p {
					s.onDisk(done)
				}
			})
		default:
			done()
		}
	})
}

func (s *server) persist(write *durable.Write) {
	s.must(s.disk.write(write))
	for _, r := range write.Ranges {
		for _, chunk := range r.History {
			if first, ok := s.ended[r.Range][chunk.First]; ok && !bytes.Equal(first.Data, chunk.Data) {
				s.fail("replicas differ: %s has another tenure %d in the history of range %d", s.name, chunk.First, r.Range)
			}
			s.ended[r.Range][chunk.First] = chunk
		}
	}
}

func (s *server) Send(e *node.Envelope) {
	s.envelopes++
	s.raftMessages += len(e.Messages)
	s.requireSilence(e)
	switch to := s.addressee(e); {
	case to == nil:
	case s.original != nil:
		s.send(to.host, func() {
			to.post(func() {
				if to.hearsOriginal(s) {
					to.core.Receive(e)
				}
			})
		})
	case s.intercept == nil || !s.intercept(s, to, e):
		wasRolledBack := to.rolledBack
		s.send(to.host, func() {
			if to.rolledBack == wasRolledBack { // No connection outlasts the swap of a disk.
				to.receive(e)
			}
		})
	}
}

func (s *server) receive(e *node.Envelope) { s.post(func() { s.core.Receive(e) }) }

// Ship carries a snapshot over a connection of its own, which times out in the end.
func (s *server) Ship(shipment node.Shipment) {
	message := shipment.Envelope.Messages[0]
	history, err := s.disk.ranges[message.Range].historyBelow(shipment.Image.Tenures())
	s.must(err)
	p, reported := s.process, false
	report := func(delivered bool) {
		if !reported && s.process == p {
			reported = true
			s.post(func() { p.core.Shipped(shipment, delivered) })
		}
	}
	s.after(2*sec, func() { report(false) })
	to := s.server(shipment.Envelope.To)
	if to == nil {
		return
	}
	s.say("ships range %d to %s", message.Range, to.name)
	wasRolledBack := to.rolledBack
	s.send(to.host, func() {
		if to.up() && to.rolledBack == wasRolledBack {
			to.onDisk(func() {
				to.takeSnapshot(shipment, message, history)
				to.send(s.host, func() { report(true) })
			})
		}
	})
}

func (s *server) takeSnapshot(shipment node.Shipment, m replica.Message, history []lease.Chunk) {
	image := encode(shipment.Image)
	table, err := decode(image)
	s.must(err)
	s.disk.stage(m.Range, m.Raft.GetSnapshot().GetMetadata().GetIndex(), image)
	s.disk.ranges[m.Range].remember(history)
	s.post(func() { s.core.ReceiveSnapshot(shipment.Envelope, table) })
}
