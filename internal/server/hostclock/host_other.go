//go:build !linux

package hostclock

import (
	"fmt"
	"runtime"
	"time"

	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

func kernelErrorBound() (time.Duration, error) {
	return 0, fmt.Errorf("the clock's error bound cannot be read on %s: run this node on Linux", runtime.GOOS)
}

func describeHardware(*tenurev1.HostClock) {}
