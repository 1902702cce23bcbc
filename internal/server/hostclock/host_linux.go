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
	return time.Duration(timex.Maxerror)*time.Microsecond + driftPerSecond, nil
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
