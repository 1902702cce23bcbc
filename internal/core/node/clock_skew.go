package node

import (
	"fmt"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/registry"
)

const (
	// rateWindow is the least time over which a rate is measured. Round trips
	// blur both ends, so a shorter one would notice little.
	rateWindow = 2 * time.Second
	// blur is the share of any span of time that is treated as doubt, for two
	// clocks that may each be slewed or run a little fast.
	blur = 8
)

// sample is a peer's reading of its clocks, which it took between from and to
// on our elapsed clock. However slow or lopsided the network, that much is sure.
type sample struct {
	uptime   time.Duration
	wall     clock.Wall
	from, to clock.Instant
}

// peerClock compares one peer's clocks with ours.
type peerClock struct {
	latest sample
	// older and old are between one and two windows, and under one, before latest.
	older, old sample
	measured   bool

	// Best guesses, for people.
	offset, roundTrip time.Duration
}

func (c *peerClock) measure(p Probe, asked clock.Instant, now clock.Reading) {
	if asked > now.Elapsed || p.Held < 0 || p.Wall < 0 {
		return
	}
	s := sample{uptime: p.Uptime, wall: min(p.Wall, clock.MaxWall), to: now.Elapsed}
	s.from = min(asked.Add(p.Held-p.Held/blur), s.to)
	if !c.measured {
		c.older, c.old, c.measured = s, s, true
	}
	if s.to.Sub(c.old.to) >= rateWindow {
		c.older, c.old = c.old, s
	}
	c.latest = s
	c.roundTrip = max(0, now.Elapsed.Sub(asked)-p.Held)
	c.offset = s.wall.Sub(min(now.Wall, clock.MaxWall)) + c.roundTrip/2
}

// certainOffset returns how far the peer's wall clock is from ours at the very
// least. Ours is read afresh, so a step of it shows at once.
func (c *peerClock) certainOffset(now clock.Reading) time.Duration {
	if !c.measured {
		return 0
	}
	s := c.latest
	least, most := now.Elapsed.Sub(s.to), now.Elapsed.Sub(s.from)
	ahead := s.wall.Sub(min(now.Wall, clock.MaxWall))
	return nearestZero(ahead+least-least/blur, ahead+most+most/blur)
}

// rateError returns the bounds on how much faster the peer's elapsed clock runs.
func (c *peerClock) rateError() (least, most float64, known bool) {
	shortest, longest := c.latest.from.Sub(c.older.to), c.latest.to.Sub(c.older.from)
	if !c.measured || shortest < rateWindow/2 {
		return 0, 0, false
	}
	theirs := float64(c.latest.uptime - c.older.uptime)
	return theirs/float64(longest) - 1, theirs/float64(shortest) - 1, true
}

func (c *peerClock) certainRateError() float64 {
	least, most, _ := c.rateError()
	return nearestZero(least, most)
}

func nearestZero[T time.Duration | float64](least, most T) T {
	return min(max(least, 0), most)
}

// judgeClock stops the node's grants if its clock certainly disagrees with most
// voters', and lets them go on when that is no longer certain.
func (n *Node) judgeClock() {
	h := &n.host
	badRate := !n.agreesWithMajority(func(c *peerClock) bool {
		err := c.certainRateError()
		return max(err, -err) <= n.config.MaxRateError
	})
	var fault string
	switch {
	case badRate:
		fault = fmt.Sprintf("its elapsed clock runs more than %.3g%% faster or slower than most nodes': check the host's clock source", 100*n.config.MaxRateError)
	case !n.agreesWithMajority(func(c *peerClock) bool { return c.certainOffset(h.Now).Abs() <= h.MaxOffset }):
		fault = fmt.Sprintf("its wall clock is more than %v from most nodes': check time synchronisation", h.MaxOffset)
	case h.TrueTime && h.Now.Error <= 0:
		fault = "--true-time needs a bound on the clock's error, and the kernel has none: check that chrony runs, with rtcsync"
	case h.TrueTime && h.Now.Error > h.MaxOffset:
		fault = fmt.Sprintf("the clock's error bound is wider than %v: give chrony a nearer time source, or raise --max-offset", h.MaxOffset)
	}
	if fault != h.ClockFault {
		h.Out.Changed = true
	}
	h.ClockFault, h.BadRate = fault, badRate
}

func (n *Node) agreesWithMajority(agrees func(*peerClock) bool) bool {
	first := n.replicas[0]
	return first.Applied() == 0 || first.MajorityWithout(0, func(id registry.NodeID) bool {
		p := n.peers.find(id)
		return p == nil || agrees(&p.clock)
	})
}
