package sim

import (
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
)

// epoch is the wall time at which every run starts: the first moment of 2030.
const epoch clock.Wall = 1893456000e6

// host is a machine: its clocks, its links, and whether its process is running.
type host struct {
	*world
	name string

	// The elapsed clock read base at true time baseAt, and runs at rate.
	base   clock.Instant
	baseAt time.Duration
	rate   float64
	// offset is the wall clock minus true time. The kernel's error bound covers
	// it with doubt to spare, unless the clock is unsynchronised.
	offset, doubt  time.Duration
	unsynchronised bool

	// The process does nothing until frozenUntil. Until asleepUntil, the whole
	// machine is suspended, and what is sent to it is lost.
	frozenUntil, asleepUntil time.Duration
	// cut holds those whom its messages do not reach; the rest get them lag late.
	cut map[*host]bool
	lag time.Duration
}

func (w *world) newHost(name string) *host {
	h := &host{world: w, name: name, rate: 1, doubt: ms, cut: map[*host]bool{}}
	h.reboot()
	return h
}

// reboot makes earlier readings of the elapsed clock meaningless.
func (h *host) reboot() {
	h.base, h.baseAt = clock.Instant(h.between(sec, 1000*time.Hour)), h.now
	h.frozenUntil, h.asleepUntil = 0, 0
}

func (h *host) elapsed() clock.Instant {
	return h.base.Add(time.Duration(float64(h.now-h.baseAt) * h.rate))
}

// when returns the true time by which the elapsed clock reads i.
func (h *host) when(i clock.Instant) time.Duration {
	if i == clock.Never {
		return never
	}
	return h.baseAt + time.Duration(float64(i.Sub(h.base))/h.rate) + 2
}

func (h *host) read() clock.Reading {
	r := clock.Reading{Elapsed: h.elapsed(), Wall: epoch.Add(h.now + h.offset)}
	if !h.unsynchronised {
		r.Error = h.offset.Abs() + h.doubt
	}
	return r
}

func (h *host) say(format string, args ...any) { h.log(h.name, format, args...) }

func (h *host) setRate(rate float64) {
	h.say("elapsed clock runs at %.4f", rate)
	h.base, h.baseAt, h.rate, h.tampered = h.elapsed(), h.now, rate, true
}

func (h *host) setOffset(offset time.Duration) {
	h.say("wall clock is off by %v", offset)
	h.offset, h.tampered = offset, true
}

func (h *host) unsynchronise() {
	h.say("has no bound on its clock's error")
	h.unsynchronised, h.tampered = true, true
}

func (h *host) synchronise() {
	h.unsynchronised = false
	h.setOffset(h.between(-5*ms, 5*ms))
}

func (h *host) pause(d time.Duration) {
	h.say("pauses for %v", d)
	h.frozenUntil = max(h.frozenUntil, h.now+d)
}

// suspend also makes the process late to notice: its timers stood still.
func (h *host) suspend(d time.Duration) {
	h.say("is suspended for %v", d)
	h.asleepUntil = max(h.asleepUntil, h.now+d)
	h.frozenUntil = max(h.frozenUntil, h.asleepUntil+h.between(0, clock.MaxSleep))
}

// whenRunning does something in the host's process, as soon as that can.
func (h *host) whenRunning(do func()) {
	if h.now < h.frozenUntil {
		h.at(h.frozenUntil, func() { h.whenRunning(do) })
		return
	}
	do()
}
