package daemon

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/cli/certs"
	"github.com/tenure-lease/tenure/internal/core/node"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
	"github.com/tenure-lease/tenure/internal/transport/tlsfiles"
)

func (n *testNode) wipe() {
	n.t.Helper()
	n.stop()
	if err := os.RemoveAll(n.settings.Data); err != nil {
		n.t.Fatal(err)
	}
}

// awaitVoters waits until each node sees exactly these nodes, all voting.
func (nodes testNodes) awaitVoters() {
	for _, n := range nodes {
		n.awaitReady()
	}
	for _, n := range nodes {
		testenv.Eventually(n.t, "the members to settle", func() bool {
			members := n.Status().Members
			return len(members) == len(nodes) && !slices.ContainsFunc(members, func(m node.MemberStatus) bool { return !m.Voter || !m.Reachable })
		})
	}
}

func TestFoundersThatStartTogetherFormOneCluster(t *testing.T) {
	t.Parallel()
	for round := range 4 {
		t.Run(fmt.Sprint(round), func(t *testing.T) {
			nodes := founders(t, 5, 2)
			errs := make([]error, len(nodes))
			var starting sync.WaitGroup
			for i, n := range nodes {
				slices.Reverse(n.settings.Cluster[:i]) // The order of the list does not matter.
				starting.Go(func() { n.Daemon, errs[i] = Start(n.settings) })
			}
			starting.Wait()
			if err := errors.Join(errs...); err != nil {
				t.Fatal(err)
			}
			nodes.awaitVoters()
			for _, n := range nodes {
				// A founder that came late must adopt the genesis, not join.
				if s := n.Status(); s.Cluster != nodes[0].Status().Cluster || s.Registry.Revision != 1 {
					t.Errorf("%s is in cluster %s, with registry %+v", n.settings.Node, s.Cluster, s.Registry)
				}
				starting.Go(func() { n.Close() })
			}
			starting.Wait()
		})
	}
}

func TestAMajorityOfFoundersWaitsForTheRest(t *testing.T) {
	t.Parallel()
	nodes := founders(t, 3, 1)
	nodes[0].start()
	nodes[0].awaitStage("n2")
	nodes[0].stop() // A wait can be given up, and begun again.
	nodes[0].start()
	nodes[1].start()
	for _, n := range nodes[:2] {
		n.awaitStage("founding: waiting for n3")
		_, err := n.tryGrant("a", time.Minute)
		wantError(t, err, "unavailable", "waiting for")
	}
	nodes[2].start()
	nodes.awaitVoters()
}

func TestTwoEmptiedDisksDoNotFoundASecondCluster(t *testing.T) {
	t.Parallel()
	nodes := founders(t, 3, 1).start()
	nodes[2].stop()
	for _, n := range nodes[:2] {
		n.wipe()
	}
	for _, n := range nodes[:2] {
		n.start()
	}
	nodes[0].awaitStage("founding: waiting for n3")
	nodes[2].start()
	for _, n := range nodes[:2] {
		n.awaitStage("a majority")
		if n.Status() != nil {
			t.Errorf("%s entered cluster %s", n.settings.Node, n.Status().Cluster)
		}
	}
}

func TestFoundersMustAgree(t *testing.T) {
	t.Parallel()
	for want, differ := range map[string]func(*Config){
		"give every founder the same number": func(c *Config) { c.Ranges = 4 },
		"give every founder the same list":   func(c *Config) { c.Cluster = c.Cluster[:2] },
	} {
		nodes := founders(t, 3, 1)
		differ(&nodes[1].settings)
		nodes[0].start()
		nodes[1].start()
		// Whichever hears the other first stops, and the other may then never hear it.
		select {
		case <-nodes[0].Done():
		case <-nodes[1].Done():
		case <-time.After(time.Minute):
		}
		wantError(t, errors.Join(nodes[0].Close(), nodes[1].Close()), want)
	}
}

func TestAMistypedFounderDoesNotLeadIntoAnotherCluster(t *testing.T) {
	t.Parallel()
	nodes, stranger := founders(t, 3, 1), newNode(t, "stranger")
	stranger.settings.PeerListen = nodes[1].settings.PeerListen
	stranger.start()
	wantError(t, nodes[0].failure(), `the node there is named "stranger"`)
}

func TestANodeWithoutTLSIsToldWhyItMayNotBeHeard(t *testing.T) {
	t.Parallel()
	host, _ := certs.ParseHost("127.0.0.1")
	made, err := certs.Make(t.TempDir(), []certs.Host{host}, false)
	if err != nil {
		t.Fatal(err)
	}
	nodes := founders(t, 2, 1)
	nodes[0].settings.TLS = tlsfiles.Paths{Cert: made.Nodes[0].Cert, Key: made.Nodes[0].Key, CA: made.CA.Cert}
	for _, n := range nodes {
		n.start()
	}
	for _, n := range nodes {
		n.awaitStage("give every node --tls-cert")
	}
}

func TestAJoinUnderARunningMembersNameIsRefused(t *testing.T) {
	t.Parallel()
	first, second := newNode(t, "n1"), newNode(t, "n1")
	first.start()
	second.settings.Join = []string{first.PeerAddr()}
	wantError(t, second.failure(), `a running member is named "n1"`, "--node")
	second.settings.Node = "n2"
	second.start()
	testNodes{first, second}.awaitVoters()
}

func TestAJoinThatCannotWorkSaysWhy(t *testing.T) {
	t.Parallel()
	first, other, joiner := newNode(t, "n1"), newNode(t, "n1"), newNode(t, "n2")
	testNodes{first, other}.start()
	for want, join := range map[string]string{
		"is not a peer port":     first.Endpoint(),
		"names this node itself": joiner.settings.PeerListen,
		"of one cluster only":    first.PeerAddr() + ", " + other.PeerAddr() + ",",
	} {
		joiner.settings.Join = []string{join}
		wantError(t, joiner.failure(), want)
	}
	joiner.settings.Join, joiner.settings.Ranges = []string{first.PeerAddr()}, 8
	wantError(t, joiner.failure(), "--ranges is 8", "created with 1")
	if members := first.Status().Members; len(members) != 1 {
		t.Errorf("the refused node is a member: %+v", members)
	}
}

func TestFlagsThatContradictTheDirectoryAreRefused(t *testing.T) {
	t.Parallel()
	nodes, foreign := founders(t, 3, 2).start(), newNode(t, "n1")
	foreign.start()
	foreign.awaitReady() // Until then it belongs to no cluster.
	n := nodes[0]
	token := n.grant("kept", time.Hour).GetToken()
	n.stop()
	right := n.settings
	for want, contradict := range map[string]func(*Config){
		"created with 2":          func(c *Config) { c.Ranges = 3 },
		"data directory of n1":    func(c *Config) { c.Node, c.Cluster = "n2", nil },
		"give --peer-listen":      func(c *Config) { c.PeerListen, c.Cluster = "", nil },
		"but the node at 127.0.0": func(c *Config) { c.Join, c.Cluster = []string{foreign.PeerAddr()}, nil },
	} {
		n.settings = right
		contradict(&n.settings)
		wantError(t, n.failure(), want)
	}
	n.settings = right
	n.start()
	if got := n.get("kept").GetToken(); got != token {
		t.Errorf("the token is %d, want %d", got, token)
	}

	foreign.stop()
	foreign.settings.Node, foreign.settings.Join = "n4", []string{n.PeerAddr()}
	wantError(t, foreign.failure(), "a one-node cluster of its own", "an empty --data")
}

func TestAMemberMayMoveAndChangeItsName(t *testing.T) {
	t.Parallel()
	nodes := founders(t, 3, 1).start()
	moved := nodes[2]
	moved.stop()
	moved.settings.Node, moved.settings.PeerListen, moved.settings.Cluster = "moved", testenv.FreeAddr(t), nil
	moved.start()
	moved.awaitReady()
	testenv.Eventually(t, "the registry to follow", func() bool {
		m, _ := nodes[0].Status().Registry.Named("moved")
		return m.PeerAddr == moved.PeerAddr()
	})
}

func TestANodeOfAnotherClusterAtAMembersAddressIsKeptOut(t *testing.T) {
	t.Parallel()
	nodes, squatter := founders(t, 3, 1).start(), newNode(t, "other")
	testNodes{squatter}.start()
	squatter.stop()
	nodes[2].stop()
	squatter.settings.PeerListen = nodes[2].PeerAddr()
	squatter.start()
	nodes[0].grant("a", time.Hour)
	testenv.Eventually(t, "a complaint", func() bool { return strings.Contains(nodes[0].logged(), "does not belong") })
	if squatter.get("a") != nil || len(squatter.Status().Members) != 1 || squatter.transport.Stats().Refused == 0 {
		t.Errorf("the clusters mixed: %+v", squatter.Status())
	}
}

func TestThePeerPortRefusesWebPages(t *testing.T) {
	t.Parallel()
	n := founders(t, 2, 1).start()[0]
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+n.config.PeerAdvertise+"/", nil)
	if err != nil {
		t.Fatal(err)
	}
	req.Header.Set("Origin", "http://site.example")
	res, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		t.Fatal(err)
	}
	defer res.Body.Close()
	if res.StatusCode != http.StatusForbidden {
		t.Errorf("got %s", res.Status)
	}
}
