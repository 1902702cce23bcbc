package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1/tenurev1connect"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

func TestMain(m *testing.M) {
	testenv.RunManyAtOnce()
	m.Run()
}

// testClock is the machine's clock, bent as a test wishes.
type testClock struct {
	mu            sync.Mutex
	offset, bound time.Duration
	// From since on, the elapsed clock gains rateError on top of gained.
	rateError float64
	since     clock.Instant
	gained    time.Duration
}

func (c *testClock) read() clock.Reading {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := clock.Read()
	return clock.Reading{Elapsed: r.Elapsed.Add(c.gain(r.Elapsed)), Wall: r.Wall.Add(c.offset), Error: c.bound}
}

func (c *testClock) gain(now clock.Instant) time.Duration {
	return c.gained + time.Duration(c.rateError*float64(now.Sub(c.since)))
}

func (c *testClock) setWall(offset, bound time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.offset, c.bound = offset, bound
}

func (c *testClock) setRate(rateError float64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := clock.Now()
	c.gained, c.since, c.rateError = c.gain(now), now, rateError
}

// testNode is a daemon through all of its restarts.
type testNode struct {
	*Daemon
	t        *testing.T
	settings Config
	clock    testClock
	leases   tenurev1connect.LeaseServiceClient

	logMu sync.Mutex
	log   strings.Builder
}

func newNode(t *testing.T, name string) *testNode {
	n := &testNode{t: t, settings: Defaults()}
	c := &n.settings
	c.Data, c.Listen, c.Node, c.PeerListen = t.TempDir(), testenv.FreeAddr(t), name, testenv.FreeAddr(t)
	c.Clock, c.Log = n.clock.read, slog.New(slog.NewTextHandler(n, nil))
	transport := rpc.NewTransport(rpc.Config{}, false)
	n.leases = tenurev1connect.NewLeaseServiceClient(transport, "http://"+c.Listen)
	t.Cleanup(func() {
		transport.Close()
		if n.Daemon != nil {
			n.Close()
		}
		if t.Failed() {
			t.Logf("log of %s:\n%s", name, n.logged())
		}
	})
	return n
}

func (n *testNode) Write(line []byte) (int, error) {
	n.logMu.Lock()
	defer n.logMu.Unlock()
	return n.log.Write(line)
}

func (n *testNode) logged() string {
	if n.Daemon != nil {
		n.logs.Flush()
	}
	n.logMu.Lock()
	defer n.logMu.Unlock()
	return n.log.String()
}

func (n *testNode) start() {
	n.t.Helper()
	var err error
	if n.Daemon, err = Start(n.settings); err != nil {
		n.t.Fatal(err)
	}
}

func (n *testNode) stop() {
	n.t.Helper()
	if err := n.Close(); err != nil {
		n.t.Fatal(err)
	}
}

// failure returns why the node will not start, or stops by itself.
func (n *testNode) failure() (err error) {
	n.t.Helper()
	if n.Daemon, err = Start(n.settings); err != nil {
		return err
	}
	select {
	case <-n.Done():
	case <-time.After(time.Minute):
		n.t.Fatal("the node keeps running")
	}
	return n.Close()
}

func (n *testNode) awaitReady() {
	n.t.Helper()
	ctx, cancel := context.WithTimeout(n.t.Context(), time.Minute)
	defer cancel()
	if err := n.Ready(ctx); err != nil {
		n.t.Fatal(err)
	}
}

func (n *testNode) awaitStage(words string) {
	n.t.Helper()
	testenv.Eventually(n.t, "the stage "+words, func() bool { return strings.Contains(n.bootstrap.Stage(), words) })
}

func (n *testNode) fault() string { return n.Status().Own.ClockFault }

// leads counts the ranges that the node leads.
func (n *testNode) leads() (count int) {
	s := n.Status()
	for _, leader := range s.Leaders {
		if leader == s.Self {
			count++
		}
	}
	return count
}

func (n *testNode) tryGrant(name string, ttl time.Duration) (*tenurev1.Lease, error) {
	res, err := n.leases.Acquire(n.t.Context(), connect.NewRequest(&tenurev1.AcquireRequest{Name: name, Ttl: durationpb.New(ttl), RequestId: name}))
	if err != nil {
		return nil, err
	}
	return res.Msg.GetLease(), nil
}

// grant acquires a name through this node, outlasting a change of leader.
func (n *testNode) grant(name string, ttl time.Duration) (granted *tenurev1.Lease) {
	n.t.Helper()
	testenv.Eventually(n.t, "a grant of "+name, func() bool {
		var err error
		if granted, err = n.tryGrant(name, ttl); err != nil && connect.CodeOf(err) != connect.CodeUnavailable {
			n.t.Fatal(err)
		}
		return err == nil
	})
	return granted
}

func (n *testNode) get(name string) (held *tenurev1.Lease) {
	n.t.Helper()
	testenv.Eventually(n.t, "a read of "+name, func() bool {
		res, err := n.leases.Get(n.t.Context(), connect.NewRequest(&tenurev1.GetRequest{Name: name}))
		if err == nil {
			held = res.Msg.GetLease()
		}
		return err == nil
	})
	return held
}

type testNodes []*testNode

// founders prepares a cluster, and starts nothing.
func founders(t *testing.T, count, ranges int) testNodes {
	var nodes testNodes
	var list []string
	for i := range count {
		n := newNode(t, fmt.Sprintf("n%d", i+1))
		nodes, list = append(nodes, n), append(list, n.settings.Node+"="+n.settings.PeerListen)
	}
	for _, n := range nodes {
		n.settings.Cluster, n.settings.Ranges = slices.Clone(list), ranges
	}
	return nodes
}

func (nodes testNodes) start() testNodes {
	for _, n := range nodes {
		n.start()
	}
	for _, n := range nodes {
		n.awaitReady()
	}
	return nodes
}

// byLeadership returns the leader of range 0 first.
func (nodes testNodes) byLeadership() (sorted testNodes) {
	testenv.Eventually(nodes[0].t, "a leader", func() bool {
		i := slices.IndexFunc(nodes, func(n *testNode) bool { s := n.Status(); return s.Leaders[0] == s.Self })
		if i >= 0 {
			sorted = slices.Concat(nodes[i:], nodes[:i])
		}
		return i >= 0
	})
	return sorted
}

func wantError(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, w := range words {
		if err == nil || !strings.Contains(err.Error(), w) {
			t.Fatalf("got %v, want an error with %q", err, w)
		}
	}
}
