package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// The targets, besides those that a row has of its own.
const (
	maxRenewalP99 = bystanderTTL / 10
	maxNodeBytes  = 512 * mebibyte
	maxBalance    = 10 * time.Second
	// maxBytesPerShard is for each shard and each worker. Telling 100 workers of
	// one grant takes several times as much.
	maxBytesPerShard = 2048
)

// outcome is what one trial found.
type outcome struct {
	Row           string        `json:"row"`
	Nodes         int           `json:"nodes"`
	Size          int           `json:"size"`
	Lost          int           `json:"lost"`
	LeaderChanges int           `json:"leaderChanges"`
	RenewalP99    time.Duration `json:"renewalP99Nanoseconds"`
	PeakBytes     []int         `json:"peakBytes"`
	Noise         tally         `json:"noise"`
	// OthersCPU is the part of the host's cores that other programs took meanwhile.
	OthersCPU float64 `json:"othersCPU"`
	// Writes and WritesWithout are acquires + releases a second.
	Writes        float64 `json:"writes,omitempty"`
	WritesWithout float64 `json:"writesWithout,omitempty"`
	// Shares has each turn's share of writes, least first, if there were several.
	Shares []float64 `json:"shares,omitempty"`
	Error  string    `json:"error,omitempty"`
	Misses []string  `json:"misses,omitempty"`

	what   string
	outage bool
}

// judge looks at every target but the share of writes, which is for typical.
func (o *outcome) judge(r row, err error) {
	o.what, o.outage = r.what, r.outage
	missIf := func(missed bool, format string, args ...any) {
		if missed {
			o.Misses = append(o.Misses, fmt.Sprintf(format, args...))
		}
	}
	n := o.Noise
	missIf(o.Lost > 0, "%d bystanders lost their leases", o.Lost)
	missIf(o.LeaderChanges > 0, "%d changes of leader", o.LeaderChanges)
	missIf(!r.outage && o.RenewalP99 >= maxRenewalP99, "renewals' p99 is not under %v", maxRenewalP99)
	missIf(!r.overLimit && slices.ContainsFunc(o.PeakBytes, func(b int) bool { return b >= maxNodeBytes }), "a node's memory is not under %d MiB", maxNodeBytes/mebibyte)
	missIf(n.Lost > 0, "the noisy caller lost %d leases of its own", n.Lost)
	if err != nil {
		o.Error = err.Error()
		missIf(true, "the row did not finish: %v", err)
		return
	}
	missIf(n.Done+n.Refused == 0 && (n.Failed > 0 || n.Open == 0), "the load was neither served nor refused: %s", n.FirstFailure)
	missIf(r.minShare > 0 && n.Refused+n.Failed > 0, "not every watcher was watching throughout")
	missIf(r.overLimit && (n.Done == 0 || n.Refused == 0 || n.Done+n.Refused < int64(o.Size)), "of %d leases, %d were granted and %d refused", o.Size, n.Done, n.Refused)
	if s := n.Shards; s != nil {
		missIf(!s.Balanced || s.Took > maxBalance, "not balanced within %v", maxBalance)
		missIf(s.Bytes > maxBytesPerShard*(o.Size+s.Workers), "traffic is over %d bytes for each shard and worker", maxBytesPerShard)
	}
}

func (o *outcome) share() float64 { return o.Writes / o.WritesWithout }

// typical returns the turn that stands for a row: one that missed a target, or
// else the one with the median share of writes.
func (all outcomes) typical(r row) *outcome {
	if i := slices.IndexFunc(all, func(o *outcome) bool { return len(o.Misses) > 0 }); i >= 0 {
		return all[i]
	}
	slices.SortFunc(all, func(a, b *outcome) int { return cmp.Compare(a.share(), b.share()) })
	median := all[(len(all)-1)/2]
	if r.minShare > 0 && !(median.share() >= r.minShare) {
		median.Misses = []string{fmt.Sprintf("writes are under %.0f%% of the rate without watchers", 100*r.minShare)}
	}
	if len(all) > 1 {
		for _, o := range all {
			median.Shares = append(median.Shares, o.share())
		}
	}
	return median
}

func (o *outcome) verdict() string {
	return cmp.Or(strings.Join(o.Misses, "; "), "ok")
}

// note gives the figures that only some rows have.
func (o *outcome) note() string {
	switch s := o.Noise.Shards; {
	case s != nil:
		state := "balanced in"
		if !s.Balanced {
			state = "not balanced after"
		}
		return fmt.Sprintf("%s %.1f s, with %s of traffic: %s for each shard and worker",
			state, s.Took.Seconds(), inMebibytes.format(float64(s.Bytes)/mebibyte), inBytes.format(float64(s.Bytes/(o.Size+s.Workers))))
	case o.WritesWithout > 0:
		note := fmt.Sprintf("writes %s: %s of %s", perSecond.format(o.Writes), inPercent.format(100*o.share()), perSecond.format(o.WritesWithout))
		if n := len(o.Shares); n > 0 {
			note += fmt.Sprintf(", the median of %d turns from %s to %s", n, inPercent.format(100*o.Shares[0]), inPercent.format(100*o.Shares[n-1]))
		}
		return note
	case o.Writes > 0:
		return "writes " + perSecond.format(o.Writes)
	case o.outage:
		return fmt.Sprintf("%d of them lost their leases; the p99 includes the outage, and is not judged", o.Noise.Lost)
	case o.Noise.Held > 0:
		return fmt.Sprintf("lost %d of its own %s leases", o.Noise.Lost, count.format(float64(o.Noise.Held)))
	}
	return ""
}

type outcomes []*outcome

func (all outcomes) print(out io.Writer, o options) error {
	priority := "the same priority as the nodes"
	if o.nice != 0 {
		priority = fmt.Sprintf("a lower priority than the nodes (nice %d)", o.nice)
	}
	fmt.Fprintf(out, "Each load ran for %v once set up, in its own process, at %s.\n", o.span, priority)
	fmt.Fprintln(out, "LOST and RENEWAL P99 are the bystanders'. DONE to OPEN count the noisy caller's calls; OPEN ones were under way at the end.")
	fmt.Fprintln(out, "OTHERS is the part of the cores that other programs took. Times mean little unless it is small.")
	if o.shrink > 1 {
		fmt.Fprintf(out, "Sizes, and the counts that describe a load, are divided by %d.\n", o.shrink)
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nROW\tNODES\tLOAD\tLOST\tLEADER CHANGES\tRENEWAL P99\tPEAK MiB\tDONE\tREFUSED\tFAILED\tOPEN\tOTHERS\tTARGETS\t")
	number := func(n int64) string { return count.format(float64(n)) }
	for _, r := range all {
		var peaks []string
		for _, b := range r.PeakBytes {
			peaks = append(peaks, number(int64(b/mebibyte)))
		}
		targets, p99, n := "met", "none due", r.Noise
		if r.RenewalP99 > 0 {
			p99 = inMilliseconds.format(milliseconds(r.RenewalP99).value)
		}
		if len(r.Misses) > 0 {
			targets = "MISSED"
		}
		fmt.Fprintf(table, "%s\t%d\t%s %s\t%d\t%d\t%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\n", r.Row, r.Nodes, number(int64(r.Size)), r.what,
			r.Lost, r.LeaderChanges, p99, strings.Join(peaks, " "),
			number(n.Done), number(n.Refused), number(n.Failed), number(n.Open), inPercent.format(100*r.OthersCPU), targets, r.note())
	}
	err := table.Flush()
	for _, r := range all {
		if r.Noise.Failed > 0 {
			fmt.Fprintf(out, "%s: the first call that failed: %s\n", r.name(), r.Noise.FirstFailure)
		}
	}
	for _, r := range all {
		if len(r.Misses) > 0 {
			fmt.Fprintf(out, "MISSED %s: %s\n", r.name(), r.verdict())
		}
	}
	return err
}

func (o *outcome) name() string { return fmt.Sprintf("%s, size %d, nodes %d", o.Row, o.Size, o.Nodes) }

func (all outcomes) missed() error {
	missed := 0
	for _, o := range all {
		missed += min(len(o.Misses), 1)
	}
	if missed > 0 {
		return fmt.Errorf("%d of %d runs missed a target", missed, len(all))
	}
	return nil
}
