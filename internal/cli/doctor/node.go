package doctor

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tenure-lease/tenure/internal/cli/humantime"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

func (c *checklist) node(report *tenurev1.NodeReport, hasMajority bool) {
	if report.GetError() != "" {
		advice := "start the node"
		if hasMajority { // A removal needs one.
			advice += ", or take it out with 'tenure cluster remove'"
		}
		c.add("health", Unknown, advice, "no report: %s", report.GetError())
		return
	}
	var self *tenurev1.NodeStatus
	var peers []*tenurev1.NodeStatus
	for _, node := range report.GetStatus().GetNodes() {
		if node.GetName() == report.GetName() {
			self = node
		} else {
			peers = append(peers, node)
		}
	}
	election := self.GetElectionTimeout().AsDuration()
	c.health(self)
	host := cmp.Or(report.GetHost(), &tenurev1.HostClock{})
	c.hardware(host)
	c.timekeeping(host, report.GetMaxOffset().AsDuration(), report.GetTrueTime())
	c.disk(report, election, len(peers) == 0)
	c.diskSpace(report.GetDisk())
	for _, cert := range report.GetCertificates() {
		c.certificate(cert, time.Now())
	}
	for _, peer := range peers {
		c.peer(report, peer, election)
	}
}

func (c *checklist) health(self *tenurev1.NodeStatus) {
	switch {
	case self.GetClockFault() != "":
		c.add("health", Danger, "mend its clock; the node then recovers by itself", "grants nothing, since it does not trust its clock: %s", self.GetClockFault())
	case !self.GetReady():
		c.add("health", Warning, "see 'tenure cluster status' and the node's log", "not ready: %s", self.GetProblem())
	default:
		c.add("health", OK, "", "ready")
	}
}

// againstElection grades a delay that a heartbeat may have to sit through.
// Past half the timeout, two in a row depose a healthy leader.
func againstElection(delay, election time.Duration) Verdict {
	return grade(delay, election/10, election/2)
}

func (c *checklist) disk(report *tenurev1.NodeReport, election time.Duration, alone bool) {
	if report.GetFsync() == nil {
		c.add("fsync", Unknown, "", "no recent write to go by")
		return
	}
	slowest := report.GetFsync().AsDuration()
	verdict := againstElection(slowest, election)
	if alone && verdict == Danger {
		verdict = Warning // Grants are slow, but there is no election to lose.
	}
	c.add("fsync", verdict, "put --data on a faster disk or one of its own, or raise --election-timeout",
		"%s at the slowest lately; the election timeout is %s", humantime.Roughly(slowest), humantime.Roughly(election))
}

func (c *checklist) peer(report *tenurev1.NodeReport, peer *tenurev1.NodeStatus, election time.Duration) {
	name, measured := peer.GetName(), peer.GetClock()
	switch {
	case !peer.GetReachable():
		c.add("link to "+name, Warning, "start "+name+", or let this node reach "+peer.GetPeerAddress(), "not heard from lately")
		return
	case measured == nil:
		c.add("link to "+name, Unknown, "", "not measured yet")
		return
	}
	trip := measured.GetRoundTrip().AsDuration()
	c.add("link to "+name, againstElection(trip, election), "raise --election-timeout to ten round trips or more, or bring the nodes closer",
		"round trip %s; the election timeout is %s", humantime.Roughly(trip), humantime.Roughly(election))

	offset, doubt := measured.GetOffset().AsDuration(), measured.GetOffsetDoubt().AsDuration()
	maxOffset := report.GetMaxOffset().AsDuration()
	// A slow network alone makes an offset doubtful, not wrong.
	c.add("offset of "+name, grade(offset.Abs()-doubt, maxOffset/2, maxOffset), "synchronise both hosts to the same time servers",
		"%s ± %s; the limit is %s", humantime.Roughly(offset), humantime.Roughly(doubt), humantime.Roughly(maxOffset))

	if measured.RateError == nil {
		c.add("rate of "+name, Unknown, "", "not measured yet")
		return
	}
	rate, maxRate := measured.GetRateError(), report.GetMaxRateError()
	c.add("rate of "+name, grade(math.Abs(rate), maxRate/2, maxRate), "look at both hosts' clock sources, and at whether a hypervisor pauses either",
		"%+.3f%%; the limit is %.3g%%", 100*rate, 100*maxRate)
}

func (c *checklist) commonTimeSource(reports []*tenurev1.NodeReport) {
	if len(reports) < 2 {
		return
	}
	followers := map[string][]string{}
	known := 0
	for _, report := range reports {
		if source := report.GetHost().GetTimeSource(); source != "" {
			followers[source] = append(followers[source], report.GetName())
			known++
		}
	}
	var found []string
	for _, source := range slices.Sorted(maps.Keys(followers)) {
		found = append(found, source+" for "+strings.Join(followers[source], ", "))
	}
	switch {
	case len(followers) > 1:
		c.add("time sources", Warning, "give every node the same servers: one that smears a leap second differs from one that does not by up to a second",
			"they differ: %s", strings.Join(found, "; "))
	case known < len(reports):
		c.add("time sources", Unknown, "", "known for %d of %d nodes", known, len(reports))
	default:
		c.add("time sources", OK, "", "%s", found[0])
	}
}
