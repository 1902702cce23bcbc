package daemon

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/internal/core/names"
	"github.com/tenure-lease/tenure/internal/core/node"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

func (n *testNode) readyz() int {
	res, err := http.Get("http://" + n.Endpoint() + "/readyz")
	if err != nil {
		n.t.Fatal(err)
	}
	res.Body.Close()
	return res.StatusCode
}

// awaitMeasured waits until every node has judged every other's offset and rate.
func (nodes testNodes) awaitMeasured() {
	for _, n := range nodes {
		testenv.Eventually(n.t, "the clocks to be measured", func() bool {
			s := n.Status()
			return !slices.ContainsFunc(s.Members, func(m node.MemberStatus) bool {
				return m.ID != s.Self && (m.Clock == nil || !m.Clock.RateKnown)
			})
		})
	}
}

func (nodes testNodes) wantNeverFailedClosed() {
	for _, n := range nodes {
		if strings.Contains(n.logged(), "failing closed") {
			n.t.Errorf("%s failed closed", n.settings.Node)
		}
	}
}

func TestOffsetsWithinTheBoundAreAbsorbed(t *testing.T) {
	t.Parallel()
	nodes := founders(t, 3, 3)
	nodes[0].clock.setWall(100*time.Millisecond, 0)
	nodes[2].clock.setWall(-100*time.Millisecond, 0)
	nodes.start().awaitMeasured()
	for i := range 30 {
		nodes[i%3].grant(fmt.Sprint("name", i), time.Minute)
	}
	nodes.wantNeverFailedClosed()
	for _, m := range nodes[2].Status().Members {
		if m.Name == "n1" && (m.Clock.Offset-200*time.Millisecond).Abs() > m.Clock.RoundTrip+10*time.Millisecond {
			t.Errorf("n3 puts n1 at %+v, want 200ms ahead", *m.Clock)
		}
	}
}

func TestOneStrayClockFailsThatNodeAlone(t *testing.T) {
	t.Parallel()
	nodes := founders(t, 3, 1).start().byLeadership()
	nodes.awaitMeasured()
	stray, sound := nodes[0], nodes[1:]

	stray.clock.setWall(5*time.Second, 0)
	testenv.Eventually(t, "the stray node to hand over", func() bool {
		return stray.fault() != "" && sound[0].leads()+sound[1].leads() == 1 && stray.readyz() == http.StatusServiceUnavailable
	})
	granted := sound[0].grant("a", time.Minute)
	if ahead := time.Until(time.UnixMicro(granted.GetToken())); ahead > time.Second {
		t.Errorf("the stray clock dragged tokens %v ahead", ahead)
	}

	stray.clock.setWall(0, 0)
	testenv.Eventually(t, "the node to recover", func() bool { return stray.readyz() == http.StatusOK })
	sound.wantNeverFailedClosed()
	if times := strings.Count(stray.logged(), "failing closed"); times != 1 {
		t.Errorf("the fault was logged %d times", times)
	}
}

func TestWithNoAgreeingMajorityGrantsStopAndHoldersGoOn(t *testing.T) {
	t.Parallel()
	nodes := founders(t, 3, 1).start()
	nodes.awaitMeasured()
	client, err := tenure.New(tenure.Config{Endpoints: []string{nodes[0].Endpoint(), nodes[1].Endpoint(), nodes[2].Endpoint()}})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	const ttl = 5 * time.Second
	held, err := client.Acquire(t.Context(), tenure.Claim{Name: "held", TTL: ttl})
	if err != nil {
		t.Fatal(err)
	}

	nodes[0].clock.setWall(5*time.Second, 0)
	nodes[1].clock.setWall(-5*time.Second, 0)
	testenv.Eventually(t, "all to fail closed", func() bool {
		return !slices.ContainsFunc(nodes, func(n *testNode) bool { return n.fault() == "" })
	})
	for began := time.Now(); time.Since(began) < ttl+time.Second; time.Sleep(200 * time.Millisecond) {
		if _, err := nodes[2].tryGrant("other", ttl); connect.CodeOf(err) != connect.CodeUnavailable {
			t.Fatalf("a claim got %v", err)
		}
	}
	if held.Context().Err() != nil || nodes[2].get("held").GetToken() != held.Token() {
		t.Fatal("the holder lost its lease")
	}
	// No node is better than another, so none sends its clients away.
	testenv.Eventually(t, "a node to say that it is ready", func() bool { return nodes[0].readyz() == http.StatusOK })

	nodes[1].clock.setWall(0, 0)
	nodes[2].grant("other", ttl)
}

func TestARateErrorIsNoticed(t *testing.T) {
	t.Parallel()
	nodes := founders(t, 3, 1).start().byLeadership()
	fast := nodes[0]
	fast.clock.setRate(0.12)
	testenv.Eventually(t, "the fast node to hand over", func() bool {
		return strings.Contains(fast.fault(), "elapsed clock") && fast.leads() == 0
	})
	nodes[1].grant("a", time.Minute)
	fast.clock.setRate(0)
	testenv.Eventually(t, "the node to recover", func() bool { return fast.fault() == "" })
	nodes[1:].wantNeverFailedClosed()
}

func TestWithTrueTimeTokensFollowRealTimeAcrossRanges(t *testing.T) {
	t.Parallel()
	const ranges, bound = 6, 40 * time.Millisecond
	nodes := founders(t, 3, ranges)
	for i, n := range nodes {
		n.settings.TrueTime = true
		n.clock.setWall(time.Duration(i-1)*35*time.Millisecond, bound)
	}
	nodes.start().awaitSpread()
	var last int64
	used := map[int]bool{}
	for i := 0; len(used) < ranges || i < 30; i++ {
		name := fmt.Sprint("name", i)
		began := time.Now().UnixMicro()
		token := nodes[i%3].grant(name, time.Minute).GetToken()
		// The hybrid clock alone might order these, since the nodes talk. That
		// each token lies within its own call is what holds when they do not.
		if ended := time.Now().UnixMicro(); token <= last || token < began || token > ended {
			t.Fatalf("token %d came after %d, from a call that ran from %d to %d", token, last, began, ended)
		}
		last, used[names.Range(name, ranges)] = token, true
	}
}

func TestALongLeaseCountsDownThroughAnOutageOnlyWithTrueTime(t *testing.T) {
	t.Parallel()
	for trueTime, want := range map[bool]time.Duration{true: 14 * time.Hour, false: 24 * time.Hour} {
		t.Run(fmt.Sprint(trueTime), func(t *testing.T) {
			t.Parallel()
			nodes := founders(t, 3, 1)
			for _, n := range nodes {
				n.settings.TrueTime = trueTime
				n.clock.setWall(0, 5*time.Millisecond)
			}
			granted := nodes.start()[0].grant("daily", 24*time.Hour)
			for _, n := range nodes {
				n.stop()
			}
			for _, n := range nodes {
				n.clock.setWall(10*time.Hour, 5*time.Millisecond)
			}
			held := nodes.start()[0].get("daily")
			if left := held.GetRemaining().AsDuration(); held.GetToken() != granted.GetToken() || left > want || left < want-2*time.Minute {
				t.Errorf("after ten hours down: got %v, want just under %v left", held, want)
			}
		})
	}
}

func TestTrueTimeNeedsANarrowBound(t *testing.T) {
	t.Parallel()
	n := newNode(t, "n1")
	n.settings.TrueTime = true
	n.clock.setWall(0, time.Second)
	wantError(t, n.failure(), "--true-time", "1s", "--max-offset")

	n.clock.setWall(0, time.Millisecond)
	n.start()
	n.grant("before", time.Minute)
	n.clock.setWall(0, 0)
	testenv.Eventually(t, "the node to fail closed", func() bool { return n.fault() != "" })
	if _, err := n.tryGrant("during", time.Minute); connect.CodeOf(err) != connect.CodeUnavailable {
		t.Errorf("with no bound, a claim got %v", err)
	}
	n.clock.setWall(0, time.Millisecond)
	n.grant("after", time.Minute)
}

// awaitSpread waits until each range has a leader among nodes, and their shares differ by one at most.
func (nodes testNodes) awaitSpread() {
	testenv.Eventually(nodes[0].t, "the leaders to spread", func() bool {
		var shares []int
		unled := len(nodes[0].Status().Leaders)
		for _, n := range nodes {
			share := n.leads()
			shares, unled = append(shares, share), unled-share
		}
		return unled == 0 && slices.Max(shares)-slices.Min(shares) <= 1
	})
}

func TestSixteenRangesSpreadAndSpreadAgainWhenANodeReturns(t *testing.T) {
	t.Parallel()
	nodes := founders(t, 3, 16).start()
	nodes.awaitSpread()
	tokens := map[string]int64{}
	for i := range 64 {
		name := fmt.Sprint("name", i)
		tokens[name] = nodes[i%3].grant(name, time.Hour).GetToken()
	}
	nodes[0].stop()
	nodes[1:].awaitSpread()
	nodes[0].start()
	nodes[0].awaitReady()
	nodes.awaitSpread()
	for name, token := range tokens {
		if got := nodes[0].get(name).GetToken(); got != token {
			t.Errorf("%s has token %d, want %d", name, got, token)
		}
	}
}
