package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// unit is what a figure counts. More is better only for a rate.
type unit string

const (
	perSecond      unit = "/s"
	inMilliseconds unit = " ms"
	inBytes        unit = " B"
	inMebibytes    unit = " MiB"
	inPercent      unit = "%"
	count          unit = ""

	mebibyte = 1 << 20
)

func (u unit) format(value float64) string {
	decimals := 0
	if value < 100 && u != count {
		decimals = 1
	}
	if value < 1 && u != count {
		decimals = 2
	}
	return message.NewPrinter(language.English).Sprintf(fmt.Sprintf("%%.%df%%s", decimals), value, string(u))
}

// result is one system's figures for one piece of work.
type result struct {
	ID     string    `json:"id"`
	Title  string    `json:"title"`
	Nodes  int       `json:"nodes"`
	System string    `json:"system"`
	Unit   unit      `json:"unit"`
	Turns  []float64 `json:"turns"`
	Median float64   `json:"median"`
	// P50 and P99 are the medians of the turns' latencies.
	P50 time.Duration `json:"p50Nanoseconds,omitempty"`
	P99 time.Duration `json:"p99Nanoseconds,omitempty"`
	// Ratio is how many times better Tenure's median is than this one.
	Ratio float64 `json:"ratio,omitempty"`

	p50s, p99s []time.Duration
}

type results []*result

func (all results) find(title string, nodes int, system string) *result {
	for _, r := range all {
		if r.Title == title && r.Nodes == nodes && r.System == system {
			return r
		}
	}
	return nil
}

func (all *results) add(w work, nodes int, system string, s sample) {
	r := all.find(w.title, nodes, system)
	if r == nil {
		r = &result{ID: w.id, Title: w.title, Nodes: nodes, System: system, Unit: w.unit}
		*all = append(*all, r)
	}
	r.Turns, r.p50s, r.p99s = append(r.Turns, s.value), append(r.p50s, s.p50), append(r.p99s, s.p99)
}

// median takes the upper of two middle values.
func median[T cmp.Ordered](values []T) T { return slices.Sorted(slices.Values(values))[len(values)/2] }

func (all results) summarise() {
	for _, r := range all {
		r.Median, r.P50, r.P99 = median(r.Turns), median(r.p50s), median(r.p99s)
	}
	for _, r := range all {
		ours := all.find(r.Title, r.Nodes, tenureSystem.name)
		switch {
		case ours == nil || ours == r || ours.Median <= 0 || r.Median <= 0:
		case r.Unit == perSecond:
			r.Ratio = ours.Median / r.Median
		default:
			r.Ratio = r.Median / ours.Median
		}
	}
}

func (all results) print(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "WORK\tNODES\tSYSTEM\tMEDIAN\tSPREAD\tP50\tP99\tTENURE IS BETTER BY")
	for _, r := range all {
		var spread, p50, p99, ratio string
		if len(r.Turns) > 1 {
			spread = r.Unit.format(slices.Min(r.Turns)) + " to " + r.Unit.format(slices.Max(r.Turns))
		}
		if r.P50 > 0 {
			p50, p99 = inMilliseconds.format(milliseconds(r.P50).value), inMilliseconds.format(milliseconds(r.P99).value)
		}
		if r.Ratio > 0 {
			ratio = fmt.Sprintf("%.2fx", r.Ratio)
		}
		fmt.Fprintf(table, "%s\t%d\t%s\t%s\t%s\t%s\t%s\t%s\n", r.Title, r.Nodes, r.System, r.Unit.format(r.Median), spread, p50, p99, ratio)
	}
	return table.Flush()
}
