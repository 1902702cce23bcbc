package replica

import (
	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/lease"
)

// maxEntryBytes keeps one entry from holding up the heartbeats behind it.
const maxEntryBytes = 512 << 10

// maxSpareBytes is the most that a range keeps for its next entry.
const maxSpareBytes = 64 << 10

// proposals are the leader's commands that have yet to apply. All that arrive
// while one entry is on its way share the next, so a lone caller waits for nothing.
type proposals struct {
	staged   []*proposal // not yet given to Raft
	inFlight []*proposal // in the log, oldest first
	// heldUntil, unless zero, is how long what is staged waits for the entries in
	// flight. It is short, so that a far majority costs no second round trip.
	heldUntil clock.Instant
	// cost is of all of them, in bytes' worth.
	cost int
	// spare is the memory of the last entry's commands, for the next.
	spare []byte
}

// proposal is one log entry.
type proposal struct {
	commands []byte
	origins  []origin // one for each command
	cost     int
}

// origin is who is waiting for a command: nobody, if the leader made it.
type origin struct {
	call    *Call
	renewal int // its place in a RenewMany
}

// open makes sure that there will be an entry with room in it.
func (p *proposals) open() *proposal {
	if n := len(p.staged); n == 0 || len(p.staged[n-1].commands) >= maxEntryBytes {
		p.staged = append(p.staged, &proposal{commands: p.spare})
		p.spare = nil
	}
	return p.staged[len(p.staged)-1]
}

func (p *proposals) add(command lease.Command, from origin) {
	entry := p.open()
	before := len(entry.commands)
	entry.commands, entry.origins = lease.AppendCommand(entry.commands, command), append(entry.origins, from)
	cost := commandOverhead + len(entry.commands) - before
	entry.cost, p.cost = entry.cost+cost, p.cost+cost
}

// send hands each staged entry's commands to propose, which must not keep them, unless they are being
// held. What is staged next is then held until the given time at the latest.
func (p *proposals) send(now, holdUntil clock.Instant, propose func(commands []byte)) {
	if now < p.heldUntil {
		return
	}
	for _, entry := range p.staged {
		propose(entry.commands)
		if cap(entry.commands) <= maxSpareBytes {
			p.spare = entry.commands[:0]
		}
		entry.commands = nil
		p.inFlight, p.heldUntil = append(p.inFlight, entry), holdUntil
	}
	clear(p.staged)
	p.staged = p.staged[:0]
}

// endHold lets what is staged go once its time has come.
func (p *proposals) endHold(now clock.Instant) {
	if now >= p.heldUntil {
		p.heldUntil = 0
	}
}

func (p *proposals) wake() clock.Instant {
	if p.heldUntil == 0 || len(p.staged) == 0 {
		return clock.Never
	}
	return p.heldUntil
}

// applied takes the oldest entry out of flight, and returns who waited for it.
func (p *proposals) applied() []origin {
	oldest := p.inFlight[0]
	p.inFlight[0], p.cost = nil, p.cost-oldest.cost
	if p.inFlight = p.inFlight[1:]; p.settled() {
		p.heldUntil = 0
	}
	return oldest.origins
}

// settled reports whether all that was given to Raft has applied.
func (p *proposals) settled() bool { return len(p.inFlight) == 0 }

// each visits the origin of every command, and says whether that is in the log.
func (p *proposals) each(visit func(from origin, inLog bool)) {
	for i, entry := range append(p.inFlight, p.staged...) {
		for _, from := range entry.origins {
			visit(from, i < len(p.inFlight))
		}
	}
}
