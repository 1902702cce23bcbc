package daemon

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/node"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/server/bootstrap"
	"github.com/tenure-lease/tenure/internal/server/store"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

// grown returns a cluster that so many nodes founded, and the rest joined.
func grown(t *testing.T, founded int, joiners ...string) testNodes {
	nodes := founders(t, founded, 1).start()
	for _, name := range joiners {
		n := newNode(t, name)
		n.settings.Join = []string{nodes[0].PeerAddr()}
		n.start()
		nodes = append(nodes, n)
	}
	nodes.awaitVoters()
	return nodes
}

// copyOfData returns a copy of the directory of a stopped node.
func (n *testNode) copyOfData() string {
	dir := filepath.Join(n.t.TempDir(), "copy")
	if err := os.CopyFS(dir, os.DirFS(n.settings.Data)); err != nil {
		n.t.Fatal(err)
	}
	return dir
}

func (n *testNode) requireHeld(name string, token int64) {
	n.t.Helper()
	if got := n.get(name).GetToken(); got != token {
		n.t.Errorf("%s says that %s has token %d, want %d", n.settings.Node, name, got, token)
	}
}

func TestFoundersThatHaveBecomeAMinorityRejoinAfterAWipe(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		founded int
		joiners []string
		flags   func(*Config)
	}{
		"one of three":          {1, []string{"n2", "n3"}, func(*Config) {}},
		"with no list, or name": {1, []string{"n2", "n3"}, func(c *Config) { c.Cluster, c.Node = nil, "" }},
		"two of five":           {2, []string{"n3", "n4", "n5"}, func(*Config) {}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			nodes := grown(t, c.founded, c.joiners...)
			token := nodes[0].grant("kept", time.Hour).GetToken()
			for _, n := range nodes[:c.founded] {
				n.wipe()
			}
			for _, n := range nodes[:c.founded] {
				c.flags(&n.settings)
				n.start()
			}
			nodes.awaitVoters()
			nodes[0].requireHeld("kept", token)
		})
	}
}

func TestAnEmptyNodeWithAnotherNameAtAMembersAddressRefusesToFound(t *testing.T) {
	t.Parallel()
	nodes := founders(t, 3, 1).start()
	nodes[2].wipe()
	nodes[2].settings.Cluster, nodes[2].settings.Node = nil, "typo"
	wantError(t, nodes[2].failure(), `a member named "n3" at this peer address`, "--join")
}

func TestASecondClusterStopsOnceTheFirstServesAgain(t *testing.T) {
	t.Parallel()
	nodes := grown(t, 1, "n2", "n3")
	token := nodes[0].grant("kept", time.Hour).GetToken()
	nodes[0].wipe()
	for _, n := range nodes[1:] {
		n.stop()
		n.settings.Join = nil
	}
	nodes[:1].start() // Nobody is there to call it.
	nodes[1:].start()
	testenv.Eventually(t, "n1 to stop", func() bool { return nodes[0].ctx.Err() != nil })
	wantError(t, nodes[0].Close(), "holds a second cluster", "empty the directory")
	nodes[1].requireHeld("kept", token)
	if _, err := Start(nodes[0].settings); !errors.Is(err, node.ErrSecondCluster) {
		t.Errorf("at the next start, got %v", err)
	}
}

func TestASecondClusterStopsUnderTheNameInItsDirectory(t *testing.T) {
	t.Parallel()
	nodes := testNodes{newNode(t, "db1"), newNode(t, "db2"), newNode(t, "db3")}
	nodes[:1].start()
	for _, n := range nodes[1:] {
		n.settings.Join = []string{nodes[0].PeerAddr()}
		n.start()
	}
	nodes.awaitVoters()
	nodes[0].wipe()
	for _, n := range nodes[1:] {
		n.stop()
		n.settings.Join = nil
	}
	nodes[:1].start()
	nodes[0].stop()
	nodes[0].settings.Node = ""
	nodes[1:].start()
	wantError(t, nodes[0].failure(), "holds a second cluster")
}

func TestAFounderKilledAsItRejoinsDoesNotFoundAgain(t *testing.T) {
	t.Parallel()
	nodes := grown(t, 1, "n2", "n3")
	token := nodes[0].grant("kept", time.Hour).GetToken()
	founder, cluster := nodes[0], nodes[1].Status().Cluster
	founder.wipe()

	// The cluster admits the new directory, which never records that.
	s, err := store.Open(founder.settings.Data, store.Options{})
	if err != nil {
		t.Fatal(err)
	}
	self := registry.Member{ID: s.Identity().Node, Name: "n1", PeerAddr: founder.settings.PeerListen}
	if err := s.Close(); err != nil {
		t.Fatal(err)
	}
	joining := bootstrap.Config{Self: self, Join: []string{nodes[1].PeerAddr()}, Patience: time.Minute, Log: founder.settings.Log}
	if _, err := bootstrap.New(joining, durable.Identity{Node: self.ID}).Settle(t.Context()); err != nil {
		t.Fatal(err)
	}
	testenv.Eventually(t, "the old member to be forgotten", func() bool {
		return !slices.ContainsFunc(nodes[1:], func(n *testNode) bool { return len(n.Status().Registry.Removed) == 0 })
	})

	nodes[:1].start()
	if got := founder.Status().Cluster; got != cluster {
		t.Fatalf("it is in cluster %s, want %s", got, cluster)
	}
	founder.requireHeld("kept", token)
}

func TestANodeStartedFromAnOlderCopyStopsAndSaysHowToRejoin(t *testing.T) {
	t.Parallel()
	nodes := founders(t, 3, 1).start().byLeadership()
	victim := nodes[2]
	victim.stop()
	older := victim.copyOfData()
	victim.start()
	token := victim.grant("kept", time.Hour).GetToken()
	testenv.Eventually(t, "the grant to reach it", func() bool { return victim.Status().Usage.Leases == 1 })
	nodes.awaitVoters()
	victim.stop()

	victim.settings.Data = older
	if err := victim.failure(); !errors.Is(err, node.ErrOutdated) {
		t.Fatalf("got %v", err)
	}
	// It needs no peer to tell it a second time.
	if _, err := Start(victim.settings); !errors.Is(err, node.ErrOutdated) {
		t.Fatalf("at the next start, got %v", err)
	}
	victim.settings.Data = t.TempDir()
	victim.start()
	nodes.awaitVoters()
	victim.requireHeld("kept", token)
}

func TestACopyOfARunningNodeExitsAndTheOriginalStays(t *testing.T) {
	t.Parallel()
	nodes := founders(t, 3, 1).start()
	original := nodes[2]
	original.stop()
	copies := []string{original.copyOfData(), original.copyOfData(), original.copyOfData()}
	original.start()
	for i, flags := range []func(*Config){
		func(c *Config) { c.Join = []string{nodes[0].PeerAddr()} },
		func(c *Config) { c.Node, c.PeerAdvertise = "n3", original.PeerAddr() },
		func(*Config) { // After a move, only the peers know where the original is.
			original.stop()
			original.settings.PeerListen, original.settings.Cluster = testenv.FreeAddr(t), nil
			original.start()
		},
	} {
		twin := newNode(t, "n4")
		twin.settings.Data = copies[i]
		flags(&twin.settings)
		nodes.awaitVoters()
		if err := twin.failure(); !errors.Is(err, node.ErrTwin) || !strings.Contains(err.Error(), `"n3"`) {
			t.Errorf("copy %d: got %v", i, err)
		}
		nodes.awaitVoters()
		if members := nodes[0].Status().Members; slices.ContainsFunc(members, func(m node.MemberStatus) bool { return m.Name == "n4" }) {
			t.Errorf("copy %d took the original's place: %+v", i, members)
		}
		original.grant("job", time.Hour)
	}
}
