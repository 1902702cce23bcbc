package hostclock

import (
	"context"
	"math"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

const chronyPatience = 2 * time.Second

// Columns of `chronyc -c tracking`.
const (
	trackingSource         = 1
	trackingOffset         = 4
	trackingRootDelay      = 10
	trackingRootDispersion = 11
	trackingLeapStatus     = 13
)

// Columns of `chronyc -c sources`.
const (
	sourceState = 1
	sourcePoll  = 4 // log2 of seconds
)

// describeChrony adds chrony's view to host, if chronyc is there and gets an answer.
func describeChrony(ctx context.Context, host *tenurev1.HostClock, chronyc string, options ...string) {
	ctx, cancel := context.WithTimeout(ctx, chronyPatience)
	defer cancel()
	// -c prints comma-separated values and looks up no names.
	output, err := exec.CommandContext(ctx, chronyc, append(options, "-c", "-m", "tracking", "sources")...).Output()
	if err == nil {
		parseChrony(string(output), host)
	}
}

func parseChrony(output string, host *tenurev1.HostClock) {
	first, sources, _ := strings.Cut(output, "\n")
	tracking := strings.Split(first, ",")
	if len(tracking) <= trackingLeapStatus {
		return
	}
	host.ChronySynchronised = new(tracking[trackingLeapStatus] != "Not synchronised")
	// With the `local` directive chrony calls itself synchronised, to nothing.
	const localReference = "7F7F0101"
	if tracking[0] == localReference {
		host.ChronySynchronised = new(false)
	}
	if !host.GetChronySynchronised() {
		return
	}
	host.TimeSource = tracking[trackingSource]
	// This is the bound that chronyc's manual gives.
	host.ChronyErrorBound = seconds(math.Abs(number(tracking[trackingOffset])) +
		number(tracking[trackingRootDispersion]) + number(tracking[trackingRootDelay])/2)
	for line := range strings.Lines(sources) {
		if source := strings.Split(line, ","); len(source) > sourcePoll && source[sourceState] == "*" {
			host.PollInterval = seconds(math.Exp2(number(source[sourcePoll])))
		}
	}
}

// number is NaN for what is no number, which seconds turns into "unknown".
func number(s string) float64 {
	f, err := strconv.ParseFloat(s, 64)
	if err != nil {
		return math.NaN()
	}
	return f
}

func seconds(s float64) *durationpb.Duration {
	if math.IsNaN(s) {
		return nil
	}
	return durationpb.New(time.Duration(math.Round(s * float64(time.Second))))
}
