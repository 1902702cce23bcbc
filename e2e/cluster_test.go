//go:build unix

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/testing/testcluster"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

// failoverTTL leaves a holder several election timeouts, even on a busy machine.
const failoverTTL = 10 * time.Second

func holdLease(t *testing.T, client *tenure.Client, name string) *tenure.Lease {
	t.Helper()
	held, err := client.Acquire(t.Context(), tenure.Claim{Name: name, TTL: failoverTTL})
	if err != nil {
		t.Fatal(err)
	}
	return held
}

// wantRenewedAgain waits for a renewal sent after now, and asks the cluster too.
func wantRenewedAgain(t *testing.T, client *tenure.Client, held *tenure.Lease) {
	t.Helper()
	now := time.Now()
	testenv.Eventually(t, "a renewal", func() bool {
		if held.Context().Err() != nil {
			t.Fatalf("the lease was lost: %v", context.Cause(held.Context()))
		}
		return held.Remaining() > failoverTTL*95/100-time.Since(now)
	})
	if err := client.Check(t.Context(), held.Name(), held.Token(), tenure.ReadIndex); err != nil {
		t.Fatal(err)
	}
}

func TestHolderWaiterAndWatcherRideThroughAFailover(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*testcluster.Cluster){
		"SIGKILL": func(c *testcluster.Cluster) { c.Leader().Kill() },
		"SIGSTOP": func(c *testcluster.Cluster) { c.Leader().Freeze() },
		"cut off": func(c *testcluster.Cluster) { c.Isolate(c.Leader()) },
		"rolling restart": func(c *testcluster.Cluster) {
			for _, n := range c.Nodes {
				n.Stop()
				n.Restart()
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := testcluster.New(t, testcluster.Options{Nodes: 3, Proxied: name == "cut off"})
			c.Start()
			rideThrough(t, c, fault)
		})
	}
}

func rideThrough(t *testing.T, c *testcluster.Cluster, fault func(*testcluster.Cluster)) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	holder, waiter := c.Client(), c.Client()
	held := holdLease(t, holder, "job")
	var next *tenure.Lease
	granted := make(chan error, 1)
	go func() {
		var err error
		next, err = waiter.Acquire(ctx, tenure.Claim{Name: "job", TTL: failoverTTL})
		granted <- err
	}()
	testenv.Eventually(t, "the waiter to queue", func() bool {
		status, _ := holder.Get(ctx, "job")
		return len(status.Waiters) == 1
	})
	for event, err := range c.Client().Watch(ctx, "job") {
		switch {
		case err != nil:
			t.Fatal(err)
		case event.Lease == nil:
		case next != nil && event.Lease.Token == next.Token():
			return
		case next == nil:
			fault(c)
			wantRenewedAgain(t, holder, held)
			if len(granted) > 0 {
				t.Fatalf("the waiter stopped waiting: %v", <-granted)
			}
			if err := held.Release(ctx); err != nil {
				t.Fatal(err)
			}
			if err := <-granted; err != nil || next.Token() <= held.Token() {
				t.Fatalf("after token %d the waiter got %v, %v", held.Token(), next, err)
			}
		}
	}
	t.Fatal("the watcher never saw the successor")
}

func readAt(t *testing.T, n *testcluster.Node, name string, consistency tenurev1.Consistency) (*tenurev1.GetResponse, error) {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	res, err := n.Leases().Get(ctx, connect.NewRequest(&tenurev1.GetRequest{Name: name, Consistency: consistency}))
	if err != nil {
		return nil, err
	}
	return res.Msg, nil
}

func endpointsOf(nodes []*testcluster.Node) string {
	var addrs []string
	for _, n := range nodes {
		addrs = append(addrs, n.Addr)
	}
	return "--endpoints=" + strings.Join(addrs, ",")
}

func TestACutOffLeaderRefusesOnceItsLeaseHasRunOut(t *testing.T) {
	t.Parallel()
	c := testcluster.New(t, testcluster.Options{Nodes: 3, Proxied: true})
	c.Start()
	token := c.Must("acquire", "job", "--ttl", "1m", "--holder", "A")
	old := c.Leader()
	before, err := readAt(t, old, "job", tenurev1.Consistency_lease)
	if err != nil {
		t.Fatal(err)
	}
	c.Isolate(old)
	majority := endpointsOf(c.Others(old))
	c.Must("release", "job", token, majority)
	c.Must("acquire", "job", "--ttl", "1h", "--holder", "B", majority)

	_, readErr := readAt(t, old, "job", tenurev1.Consistency_lease)
	_, renewErr := old.Leases().Renew(t.Context(), connect.NewRequest(&tenurev1.RenewRequest{Name: "job", Token: before.GetLease().GetToken()}))
	_, grantErr := old.Leases().Acquire(t.Context(), connect.NewRequest(&tenurev1.AcquireRequest{Name: "other", Ttl: durationpb.New(time.Minute)}))
	for call, err := range map[string]error{"read": readErr, "renewal": renewErr, "claim": grantErr} {
		if connect.CodeOf(err) != connect.CodeUnavailable {
			t.Errorf("a %s at the old leader got %v", call, err)
		}
	}
	if status, body := old.Get("/readyz"); status != http.StatusServiceUnavailable {
		t.Errorf("/readyz: %d %s", status, body)
	}
	if stale, err := readAt(t, old, "job", tenurev1.Consistency_stale); !stale.GetStale() || stale.GetLease().GetHolder() != "A" {
		t.Errorf("a stale read got %v, %v", stale, err)
	}

	c.Heal()
	testenv.Eventually(t, "the old leader to catch up", func() bool {
		stale, _ := readAt(t, old, "job", tenurev1.Consistency_stale)
		return stale.GetLease().GetHolder() == "B"
	})
}

func TestADeadHoldersLeaseEndsThoughLeadershipKeepsMoving(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 3)
	const ttl = 4 * time.Second
	client := c.Client()
	began := time.Now()
	c.Must("acquire", "job", "--ttl", ttl.String())
	// Only the first takeover may extend the lease, so it ends a TTL after that.
	// Each move takes a second at least, and is followed by time to expire.
	const enough = int(ttl/time.Second) + 2
	for moves := 1; ; moves++ {
		c.Must("cluster", "transfer", c.Others(c.Leader())[0].Name)
		time.Sleep(time.Second)
		status, err := client.Get(t.Context(), "job")
		switch {
		case err != nil:
			t.Fatal(err)
		case status.Lease == nil && time.Since(began) < ttl:
			t.Fatalf("the lease ended after %v", time.Since(began))
		case status.Lease == nil:
			return
		case moves == enough:
			t.Fatalf("after %d moves the lease has %v left", moves, status.Lease.Remaining)
		}
	}
}

func TestAFollowerThatIsFarBehindCatchesUpBySnapshot(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 3, "--snapshot-bytes", "4096")
	behind := c.Others(c.Leader())[0]
	behind.Kill()
	c.Must("release", "ended", c.Must("acquire", "ended", "--holder", "missed-by-the-follower"))
	// A leader keeps its log for a follower that it has heard from lately.
	for _, n := range c.Others(behind) {
		n.WaitToMiss(behind)
	}
	if r := c.Run("cluster", "transfer", behind.Name); r.Status != 1 || !strings.Contains(r.Stderr, "has not been heard from") {
		t.Errorf("a transfer to the dead follower gave %+v", r)
	}
	load := startLoad(t, c)
	load.awaitMore(400)
	load.stop()

	behind.Restart()
	c.Must("cluster", "transfer", behind.Name)
	if _, metrics := behind.Get("/metrics"); !snapshotInstalled.MatchString(metrics) {
		t.Error("the follower installed no snapshot")
	}
	load.verify(behind)
	if history := c.Must("history", "ended", "--endpoints", behind.Addr); !strings.Contains(history, "missed-by-the-follower") {
		t.Errorf("its history is:\n%s", history)
	}
}

func awaitMembers(t *testing.T, at *testcluster.Node, want ...string) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprint("the voters ", want), func() bool {
		var got []string
		for _, s := range at.Status().GetNodes() {
			if got = append(got, s.GetName()); s.GetRole() != "voter" || !s.GetReady() {
				return false
			}
		}
		slices.Sort(got)
		return slices.Equal(got, want)
	})
}

func TestOneNodeGrowsToFiveAndShrinksToThreeUnderLoad(t *testing.T) {
	t.Parallel()
	c := testcluster.New(t, testcluster.Options{Flags: []string{"--ranges", "2", "--snapshot-bytes", "65536"}})
	c.Start()
	for range 4 {
		c.Add() // So that the clients know all the endpoints.
	}
	first, client := c.Nodes[0], c.Client()
	held, load := holdLease(t, client, "job"), startLoad(t, c)
	load.awaitMore(50)

	first.Stop()
	first.Flags = first.PeerFlags()
	first.Restart()
	for i, n := range c.Nodes[1:] {
		n.Flags = append(n.PeerFlags(), "--join", c.Nodes[i].PeerAddr)
		n.Start()
		n.WaitVoter()
		load.awaitMore(20)
	}
	awaitMembers(t, first, "n1", "n2", "n3", "n4", "n5")

	for _, n := range c.Nodes[:2] {
		c.Must("cluster", "transfer", n.Name)
		c.Must("cluster", "remove", n.Name, "--endpoints", n.Addr)
		if status := n.Wait(); status != 0 || !strings.Contains(n.Log(), "has been removed") {
			t.Fatalf("the removed leader exited with status %d", status)
		}
		load.awaitMore(20)
	}
	awaitMembers(t, c.Nodes[2], "n3", "n4", "n5")

	c.Leader().Kill() // Three can still lose one.
	load.awaitMore(20)
	load.stop()
	load.verify(c.Leader())
	wantRenewedAgain(t, client, held)
}

func TestANodeWithAnEmptiedDiskRejoinsAsANewMember(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 3)
	token := c.Must("acquire", "job", "--ttl", "1h")
	wiped := c.Leader()
	idOf := func() string {
		nodes := wiped.Status().GetNodes()
		return nodes[slices.IndexFunc(nodes, func(s *tenurev1.NodeStatus) bool { return s.GetName() == wiped.Name })].GetId()
	}
	old := idOf()
	wiped.Wipe()
	wiped.Restart()
	awaitMembers(t, wiped, "n1", "n2", "n3")
	if idOf() == old {
		t.Fatal("it votes under its old id")
	}
	c.Others(wiped)[0].Kill()
	c.Must("check", "job", token)
}

func TestARemovalThatWouldLoseTheMajorityIsRefused(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 3)
	others := c.Others(c.Leader())
	dead, alive := others[0], others[1]
	dead.Kill()
	c.Leader().WaitToMiss(dead)
	if status := c.Must("cluster", "status", "--endpoints", c.Leader().Addr); !strings.Contains(status, "unreachable") {
		t.Errorf("the status does not show the death:\n%s", status)
	}
	if r := c.Run("cluster", "remove", alive.Name); r.Status == 0 || !strings.Contains(r.Stderr, "majority") {
		t.Fatalf("got %+v", r)
	}
	c.Must("cluster", "remove", dead.Name)
	c.Must("acquire", "job")

	// It missed its own removal, and is told.
	dead.Start()
	if status := dead.Wait(); status != 0 || !strings.Contains(dead.Log(), "has been removed") {
		t.Errorf("the removed node exited with status %d", status)
	}
}

func TestSIGTERMHandsOverWithoutAnElectionTimeout(t *testing.T) {
	t.Parallel()
	// Only a handover can give a leader within a timeout this long.
	c := testcluster.Start(t, 3, "--election-timeout", "20s", "--ranges", "4")
	old := c.Leader()
	c.Must("acquire", "job")
	old.Stop()
	leads := 0
	for _, s := range c.Others(old)[0].Status().GetNodes() {
		if s.GetName() != old.Name {
			leads += len(s.GetLeads())
		}
	}
	if leads != 4 {
		t.Errorf("when the node had exited, the others led %d ranges of 4", leads)
	}
}

func TestEndpointsOfDifferentClustersAreRefused(t *testing.T) {
	t.Parallel()
	a, b := testcluster.Start(t, 1), testcluster.Start(t, 1)
	testenv.Eventually(t, "a refusal", func() bool {
		r := a.Run("get", "job", endpointsOf(append(a.Nodes, b.Nodes...)))
		return r.Status == 64 && strings.Contains(r.Stderr, "cluster")
	})
}
