// Package hostclock reads what this host knows about the quality of its own
// clock. It changes nothing.
package hostclock

import (
	"context"
	"errors"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

var errUnsynchronised = errors.New("the kernel reports that the clock is not synchronised, so its error has no bound: " +
	"run chrony with rtcsync in chrony.conf (or ntpd) and wait until it has synchronised")

var errNoRealBound = errors.New("the time daemon gives the kernel no real bound on the clock's error, as with systemd-timesyncd or phc2sys: " +
	"run chrony in its place, with rtcsync in chrony.conf")

// ErrorBound returns the kernel's bound on the distance of the wall clock from
// true time. It is never zero, and costs one system call. Where there is no
// bound, the error says why and what to do.
func ErrorBound() (time.Duration, error) { return kernelErrorBound() }

// Describe reports on this host's timekeeping, leaving out what it cannot tell.
// It takes two seconds at most.
func Describe(ctx context.Context) *tenurev1.HostClock {
	host := &tenurev1.HostClock{}
	describeHardware(host)
	if bound, err := ErrorBound(); err == nil {
		host.Synchronised, host.ErrorBound = new(true), durationpb.New(bound)
	} else if errors.Is(err, errUnsynchronised) || errors.Is(err, errNoRealBound) {
		host.Synchronised = new(errors.Is(err, errNoRealBound))
	}
	describeChrony(ctx, host, "chronyc")
	return host
}
