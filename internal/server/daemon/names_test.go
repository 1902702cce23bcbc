package daemon

import (
	"context"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/testing/testenv"
	"github.com/tenure-lease/tenure/internal/transport/dial"
)

// resolverTaking gives every name a dead address, and then the right one. It
// takes d over the first node's.
func resolverTaking(d time.Duration) *dial.Resolver {
	return &dial.Resolver{Lookup: func(_ context.Context, host string) ([]netip.Addr, error) {
		if host == "n1.test" {
			time.Sleep(d)
		}
		return []netip.Addr{netip.MustParseAddr("127.0.0.2"), netip.MustParseAddr("127.0.0.1")}, nil
	}}
}

func TestNodesRestartAndJoinThoughLookupsOutlastTheirTimeLimits(t *testing.T) {
	t.Parallel()
	nodes := testNodes{newNode(t, "n1"), newNode(t, "n2"), newNode(t, "n3")}
	for _, n := range nodes {
		n.settings.PeerAdvertise = strings.Replace(n.settings.PeerListen, "127.0.0.1", n.settings.Node+".test", 1)
		n.settings.Resolver, n.settings.ElectionTimeout = resolverTaking(0), 300*time.Millisecond
		if n != nodes[0] {
			n.settings.Join = []string{nodes[0].settings.PeerAdvertise}
		}
	}
	nodes[:2].start()
	nodes[:2].awaitVoters()
	nodes[1].stop()
	for _, n := range nodes[1:] {
		n.settings.Resolver = resolverTaking(dial.ConnectLimit + 200*time.Millisecond)
		n.start()
	}
	nodes.awaitVoters()
}

func TestNodeSaysWhyItCannotReachAMember(t *testing.T) {
	t.Parallel()
	nodes := founders(t, 2, 1)
	nodes.start()
	nodes.awaitVoters()
	nodes[1].stop()
	testenv.Eventually(t, "the cause", func() bool {
		return strings.Contains(nodes[0].logged(), nodes[1].settings.PeerListen+": connection refused (start the node, or correct --cluster")
	})
}
