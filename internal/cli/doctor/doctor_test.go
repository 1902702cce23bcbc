package doctor

import (
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

func ms(n time.Duration) *durationpb.Duration { return durationpb.New(n * time.Millisecond) }

func inDays(days int) *timestamppb.Timestamp { return timestamppb.New(time.Now().AddDate(0, 0, days)) }

func healthy(name, peer string) *tenurev1.NodeReport {
	return &tenurev1.NodeReport{
		Name: name, Fsync: ms(3), MaxOffset: ms(500), MaxRateError: 0.04,
		Disk: &tenurev1.DiskSpace{FreeBytes: 3 << 30, SizeBytes: 4 << 30, LowBytes: 400 << 20},
		Certificates: []*tenurev1.Certificate{
			{Role: "node", NotAfter: inDays(31)}, {Role: "issuer", NotAfter: inDays(31)}, {Role: "authority", NotAfter: inDays(31)},
		},
		Host: &tenurev1.HostClock{
			ClockSource: "tsc", InvariantTsc: new(true), Synchronised: new(true), ErrorBound: ms(5),
			ChronySynchronised: new(true), TimeSource: "192.0.2.1", PollInterval: ms(1024_000), ChronyErrorBound: ms(2),
		},
		Status: &tenurev1.StatusResponse{Nodes: []*tenurev1.NodeStatus{
			{Name: name, Ready: true, Reachable: true, ElectionTimeout: ms(1000)},
			{Name: peer, Ready: true, Reachable: true, Clock: &tenurev1.ClockStatus{
				Offset: ms(-100), OffsetDoubt: ms(1), RateError: new(0.0001), RoundTrip: ms(2),
			}},
		}},
	}
}

func TestEachFaultGetsItsFindingAndNoOther(t *testing.T) {
	type report = *tenurev1.NodeReport
	peerClock := func(r report) *tenurev1.ClockStatus { return r.Status.Nodes[1].Clock }
	for name, c := range map[string]struct {
		fault func(report)
		want  string
	}{
		"none":                {func(report) {}, ""},
		"jiffies":             {func(r report) { r.Host.ClockSource = "jiffies" }, "danger clock source"},
		"hpet":                {func(r report) { r.Host.ClockSource = "hpet" }, "warning clock source"},
		"variable TSC":        {func(r report) { r.Host.InvariantTsc = new(false) }, "warning TSC"},
		"unused TSC":          {func(r report) { r.Host.InvariantTsc, r.Host.ClockSource = new(false), "kvm-clock" }, ""},
		"no rtcsync":          {func(r report) { r.Host.Synchronised, r.Host.ErrorBound = new(false), nil }, "warning time sync"},
		"true time adrift":    {func(r report) { r.TrueTime, r.Host.Synchronised = true, new(false) }, "danger time sync, warning time source"},
		"chrony adrift":       {func(r report) { r.Host.ChronySynchronised = new(false) }, "warning time sync"},
		"timesyncd":           {func(r report) { r.Host.ErrorBound = nil }, "warning error bound"},
		"true time, no bound": {func(r report) { r.TrueTime, r.Host.ErrorBound, r.Host.PollInterval = true, nil, nil }, "danger error bound"},
		"wide bound":          {func(r report) { r.Host.ErrorBound = ms(251) }, "warning error bound"},
		"another source":      {func(r report) { r.Host.TimeSource = "192.0.2.2" }, "warning time sources"},
		"slowish disk":        {func(r report) { r.Fsync = ms(101) }, "warning fsync"},
		"slow disk":           {func(r report) { r.Fsync = ms(501) }, "danger fsync"},
		"slow disk, alone":    {func(r report) { r.Fsync, r.Status.Nodes = ms(501), r.Status.Nodes[:1] }, "warning fsync"},
		"little space":        {func(r report) { r.Disk.FreeBytes = 399 << 20 }, "warning disk space"},
		"no space":            {func(r report) { r.Disk.FreeBytes = 63 << 20 }, "danger disk space"},
		"an older node":       {func(r report) { r.Disk, r.Certificates = nil, nil }, "unknown disk space"},
		"expiring":            {func(r report) { r.Certificates[0].NotAfter = inDays(29) }, "warning certificate"},
		"expired":             {func(r report) { r.Certificates[0].NotAfter = inDays(-1) }, "danger certificate"},
		"not valid yet":       {func(r report) { r.Certificates[0].NotBefore = inDays(1) }, "danger certificate"},
		"issuer expired":      {func(r report) { r.Certificates[1].NotAfter = inDays(-1) }, "danger authority"},
		"another expired":     {func(r report) { r.Certificates[2].NotAfter = inDays(-1) }, "warning authority"},
		"slow link":           {func(r report) { peerClock(r).RoundTrip = ms(501) }, "danger link to n2"},
		"offset":              {func(r report) { peerClock(r).Offset = ms(-5000) }, "danger offset of n2"},
		"near the limit":      {func(r report) { peerClock(r).Offset = ms(300) }, "warning offset of n2"},
		"doubtful offset":     {func(r report) { peerClock(r).Offset, peerClock(r).OffsetDoubt = ms(600), ms(400) }, ""},
		"rate":                {func(r report) { peerClock(r).RateError = new(-0.05) }, "danger rate of n2"},
		"rate unmeasured":     {func(r report) { peerClock(r).RateError = nil }, "unknown rate of n2"},
		"peer cut off":        {func(r report) { r.Status.Nodes[1].Reachable = false }, "warning link to n2"},
		"failed closed":       {func(r report) { r.Status.Nodes[0].ClockFault = "5s ahead" }, "danger health"},
		"not ready":           {func(r report) { r.Status.Nodes[0].Ready = false }, "warning health"},
		"no report":           {func(r report) { r.Error, r.Host = "timed out", nil }, "unknown health, unknown time sources"},
	} {
		t.Run(name, func(t *testing.T) {
			faulty := healthy("n1", "n2")
			c.fault(faulty)
			var got []string
			for _, f := range Cluster([]report{faulty, healthy("n2", "n1")}) {
				if f.Verdict != OK {
					got = append(got, string(f.Verdict)+" "+f.Check)
				}
				if (f.Verdict == Warning || f.Verdict == Danger) && f.Advice == "" {
					t.Errorf("%+v does not say what to change", f)
				}
			}
			if strings.Join(got, ", ") != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestHostThatTellsNothingIsUnknownThroughout(t *testing.T) {
	findings := Host(&tenurev1.HostClock{})
	if len(findings) == 0 || slices.ContainsFunc(findings, func(f Finding) bool { return f.Verdict != Unknown }) {
		t.Errorf("got %+v", findings)
	}
}
