package hostclock

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

// The kernel raises its bound by this much once a second, for the drift since
// the last correction, so a reading may be this much behind.
const driftPerSecond = 500 * time.Microsecond

func kernelErrorBound() (time.Duration, error) {
	var timex unix.Timex // With no mode bits set, the call only reads.
	state, err := unix.Adjtimex(&timex)
	if err != nil {
		return 0, fmt.Errorf("cannot read the clock's error bound (%w): allow the adjtimex system call, "+
			"which systemd's ProtectClock=yes and some sandboxes forbid", err)
	}
	return boundOf(state, &timex)
}

func boundOf(state int, timex *unix.Timex) (time.Duration, error) {
	if state == unix.TIME_ERROR || timex.Status&unix.STA_UNSYNC != 0 {
		return 0, errUnsynchronised
	}
	if !keepsRealBound(timex) {
		return 0, errNoRealBound
	}
	// ntpd leaves out the correction that it has handed the kernel to slew.
	unslewed := time.Duration(timex.Offset).Abs()
	if timex.Status&unix.STA_NANO == 0 {
		unslewed *= time.Microsecond
	}
	return time.Duration(timex.Maxerror)*time.Microsecond + unslewed + driftPerSecond, nil
}

// keepsRealBound tells a daemon that works out its error from one that only
// writes zero, so that the kernel goes on calling the clock synchronised. It
// goes by the kernel's numbers, since a container cannot see the host's daemon.
//
// chrony and ntpd write a bound and an estimate. systemd-timesyncd zeroes both,
// with up to 0.4 s still to slew in the kernel's loop. phc2sys zeroes the bound,
// and leaves the estimate at the 16 s of an unsynchronised clock.
func keepsRealBound(timex *unix.Timex) bool {
	grewFromZero := time.Duration(timex.Maxerror)*time.Microsecond%driftPerSecond == 0
	if timex.Esterror == 0 {
		// chrony's estimate can round to zero, but it never uses the kernel's loop.
		return !grewFromZero && timex.Status&unix.STA_PLL == 0
	}
	return !grewFromZero || timex.Esterror <= timex.Maxerror
}

func describeHardware(host *tenurev1.HostClock) {
	// A file that cannot be read leaves its fact unknown.
	source, _ := os.ReadFile("/sys/devices/system/clocksource/clocksource0/current_clocksource")
	cpus, _ := os.ReadFile("/proc/cpuinfo")
	host.ClockSource = strings.TrimSpace(string(source))
	host.InvariantTsc = invariantTSC(string(cpus))
}

// invariantTSC tells whether the time-stamp counter keeps one rate through
// changes of frequency and sleep states. It is nil for a processor with no TSC.
func invariantTSC(cpuinfo string) *bool {
	for line := range strings.Lines(cpuinfo) {
		if flags := strings.Fields(line); strings.HasPrefix(line, "flags") && slices.Contains(flags, "tsc") {
			return new(slices.Contains(flags, "constant_tsc") && slices.Contains(flags, "nonstop_tsc"))
		}
	}
	return nil
}
