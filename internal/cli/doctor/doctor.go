// Package doctor judges what hosts and nodes report of their clocks, disks,
// certificates and network, and says what to change.
package doctor

import (
	"fmt"
	"strings"
	"time"

	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

// Verdict says how much a finding matters.
type Verdict string

const (
	// OK needs nothing.
	OK Verdict = "ok"
	// Unknown could not be told.
	Unknown Verdict = "unknown"
	// Warning works today, with less margin than it should have.
	Warning Verdict = "warning"
	// Danger threatens a promise, or stops a node from serving.
	Danger Verdict = "danger"
)

// Finding is the result of one check.
type Finding struct {
	// Subject is "this host", "cluster" or "node NAME".
	Subject string  `json:"subject"`
	Check   string  `json:"check"`
	Verdict Verdict `json:"verdict"`
	Found   string  `json:"found"`
	// Advice has a line for each thing to try.
	Advice string `json:"advice,omitempty"`
}

// usualMaxOffset is a server's default, by which a host that is no node is judged.
const usualMaxOffset = 500 * time.Millisecond

// Host judges the host on which the program runs.
func Host(host *tenurev1.HostClock) []Finding {
	c := checklist{subject: "this host"}
	c.hardware(host)
	c.timekeeping(host, usualMaxOffset, false)
	return c.findings
}

// Cluster judges each node, and then the nodes together.
func Cluster(reports []*tenurev1.NodeReport) []Finding {
	var c checklist
	outage := commonOutage(reports)
	for _, report := range reports {
		c.subject = "node " + report.GetName()
		c.node(report, outage == nil)
	}
	c.subject = "cluster"
	if outage != nil {
		c.add("majority", Danger, strings.Join(outage.Steps, "\n"), "%s", outage.Found)
	}
	c.commonTimeSource(reports)
	return c.findings
}

// checklist gathers findings about one subject after another.
type checklist struct {
	subject  string
	findings []Finding
}

// add records a finding. Advice is dropped where all is well.
func (c *checklist) add(check string, verdict Verdict, advice, format string, args ...any) {
	if verdict == OK {
		advice = ""
	}
	c.findings = append(c.findings, Finding{c.subject, check, verdict, fmt.Sprintf(format, args...), advice})
}

func grade[T time.Duration | float64](measured, warnOver, dangerOver T) Verdict {
	switch {
	case measured > dangerOver:
		return Danger
	case measured > warnOver:
		return Warning
	}
	return OK
}
