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
	"run chrony with rtcsync in chrony.conf (or ntpd, or a PTP daemon) and wait until it has synchronised")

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
	} else if errors.Is(err, errUnsynchronised) {
		host.Synchronised = new(false)
	}
	describeChrony(ctx, host, "chronyc")
	return host
}
