package doctor

import (
	"time"

	"github.com/tenure-lease/tenure/internal/cli/humantime"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

const chooseClockSource = "choose another from /sys/devices/system/clocksource/clocksource0/available_clocksource with the kernel's clocksource= parameter"

// hardware judges the counter from which elapsed time is read.
func (c *checklist) hardware(host *tenurev1.HostClock) {
	source := host.GetClockSource()
	switch source {
	case "":
		c.add("clock source", Unknown, "", "the system does not say")
	case "jiffies", "refined-jiffies":
		c.add("clock source", Danger, chooseClockSource,
			"%s counts timer interrupts and loses time when it misses one, so a holder may outlast its lease", source)
	case "hpet", "acpi_pm":
		c.add("clock source", Warning, "see whether dmesg says that the TSC is unstable, and update the firmware if so",
			"%s is slow to read", source)
	default:
		c.add("clock source", OK, "", "%s", source)
	}
	switch {
	case host.InvariantTsc == nil:
		c.add("TSC", Unknown, "", "the processor has none, or does not say")
	case host.GetInvariantTsc():
		c.add("TSC", OK, "", "invariant")
	case source == "tsc":
		c.add("TSC", Warning, "have the hypervisor expose invtsc, or "+chooseClockSource,
			"in use, but not known to keep one rate in every power state")
	default:
		c.add("TSC", OK, "", "not invariant, but not the clock source")
	}
}

// timekeeping judges the wall clock, which matters most with --true-time.
func (c *checklist) timekeeping(host *tenurev1.HostClock, maxOffset time.Duration, trueTime bool) {
	unsynchronised := Warning
	if trueTime {
		unsynchronised = Danger
	}
	switch {
	case host.ChronySynchronised != nil && !host.GetChronySynchronised():
		c.add("time sync", unsynchronised, "see 'chronyc sources', and give chrony a server that it can reach",
			"chrony runs, but follows no source")
	case host.GetSynchronised():
		c.add("time sync", OK, "", "synchronised")
	case host.Synchronised == nil:
		c.add("time sync", Unknown, "", "the kernel does not say")
	case host.GetChronySynchronised():
		c.add("time sync", unsynchronised, "add rtcsync to chrony.conf and run chronyd without -x; --true-time needs the kernel to know",
			"chrony follows a source, but the kernel says that the clock is not synchronised")
	default:
		c.add("time sync", unsynchronised, "run chrony with rtcsync: a node that strays from its peers stops granting, and history is dated by this clock",
			"the clock is not synchronised")
	}
	if host.GetSynchronised() && host.GetErrorBound() == nil {
		c.add("error bound", unsynchronised, "run chrony with rtcsync in its place: --true-time needs a real bound, and without one nothing shows how far off this clock is",
			"the time daemon gives the kernel no real one, as with systemd-timesyncd or phc2sys")
	} else {
		c.errorBound(host, maxOffset)
	}
	c.timeSource(host, trueTime)
}

func (c *checklist) errorBound(host *tenurev1.HostClock, maxOffset time.Duration) {
	bound, by := host.GetErrorBound(), "the kernel"
	if bound == nil {
		bound, by = host.GetChronyErrorBound(), "chrony"
	}
	if bound == nil {
		c.add("error bound", Unknown, "", "nothing bounds this clock's error")
		return
	}
	verdict := OK
	// Two clocks that err in opposite directions differ by twice the bound.
	if bound.AsDuration() > maxOffset/2 {
		verdict = Warning
	}
	c.add("error bound", verdict, "use a nearer time server, or poll it more often: nodes must agree within "+humantime.Roughly(maxOffset),
		"%s, according to %s", humantime.Roughly(bound.AsDuration()), by)
}

// longestTrueTimePoll adds 32 ms to the kernel's bound, which grows by half a
// millisecond for each second since the last correction.
const longestTrueTimePoll = 64 * time.Second

func (c *checklist) timeSource(host *tenurev1.HostClock, trueTime bool) {
	poll := host.GetPollInterval()
	switch {
	case host.GetTimeSource() == "":
		c.add("time source", Unknown, "", "chrony names none, or does not run")
	case poll == nil:
		c.add("time source", OK, "", "%s", host.GetTimeSource())
	default:
		verdict := OK
		if trueTime && poll.AsDuration() > longestTrueTimePoll {
			verdict = Warning
		}
		c.add("time source", verdict, "set maxpoll 6 on that server's line in chrony.conf: the bound widens between polls, and each grant waits it out",
			"%s, polled every %s", host.GetTimeSource(), humantime.Roughly(poll.AsDuration()))
	}
}
