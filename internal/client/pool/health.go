package pool

import "time"

// tick counts the pool's periodic looks at its connections. Time is kept in these,
// so that a pause of this process is not blamed on a server.
type tick int64

const tickPeriod = 50 * time.Millisecond

func ticks(d time.Duration) tick { return tick((d + tickPeriod - 1) / tickPeriod) }

const (
	// A connection is pinged after this much silence if a prompt reply is due, and
	// after the longer time in any case.
	busyPingAfter = tick(100 * time.Millisecond / tickPeriod)
	idlePingAfter = tick(2 * time.Second / tickPeriod)
	// sparePingAfter is the longer time for a connection straight to a node that
	// gets no calls. Most of a large fleet's messages would otherwise be these pings.
	sparePingAfter = tick(10 * time.Second / tickPeriod)
	// With a ping unanswered for this long, new calls go elsewhere if they can.
	quietAfter = tick(200 * time.Millisecond / tickPeriod)
	// After this long, a node's own address is dialled again. Any sooner, and a
	// node that is slow for a moment would have all its clients at its door.
	suspectAfter = tick(time.Second / tickPeriod)
	// And after this long, the connection is closed.
	deadAfter = tick(3 * time.Second / tickPeriod)
	// shunFor is how long other nodes are preferred to one that said unavailable.
	shunFor = tick(500 * time.Millisecond / tickPeriod)
)

// health is how responsive a connection's node has been.
type health struct {
	// silence is the time since the last message, and pinged is what that was
	// when the ping was queued, or 0 before one.
	silence, pinged tick
	// expecting means that a prompt reply has been asked for during the silence.
	expecting    bool
	shunnedUntil tick
	// refusedAt orders the shunned connections, so that they are tried in turn.
	refusedAt uint64
}

// heard ends the silence, and reports whether that makes the connection usable again.
func (h *health) heard() (recovered bool) {
	recovered = h.quiet()
	h.silence, h.pinged, h.expecting = 0, 0, false
	return recovered
}

// age adds a tick of silence, and reports whether to ping.
func (h *health) age(idleLimit tick) (ping bool) {
	h.silence++
	if h.pinged == 0 && (h.silence >= idleLimit || h.expecting && h.silence >= busyPingAfter) {
		h.pinged = h.silence
		return true
	}
	return false
}

func (h *health) refused(now tick, event uint64) { h.shunnedUntil, h.refusedAt = now+shunFor, event }

func (h *health) unansweredFor(d tick) bool { return h.pinged != 0 && h.silence-h.pinged >= d }

func (h *health) quiet() bool { return h.unansweredFor(quietAfter) }

func (h *health) dead() bool { return h.unansweredFor(deadAfter) }

func (h *health) shunned(now tick) bool { return now < h.shunnedUntil }
