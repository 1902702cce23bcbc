//go:build unix

package e2e

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/internal/testing/testcluster"
)

func TestIdleConnectionsLeaveFilesForStorage(t *testing.T) {
	t.Parallel()
	// Frequent snapshots keep the node opening files.
	c := testcluster.New(t, testcluster.Options{Flags: []string{"--snapshot-bytes", "1000"}})
	n := c.Nodes[0]
	n.Flags, n.MaxFiles = n.PeerFlags(), 1024
	c.Start()
	holder := c.Client()
	held, err := holder.Acquire(t.Context(), tenure.Claim{Name: "held", TTL: time.Minute})
	if err != nil {
		t.Fatal(err)
	}
	for _, addr := range []string{n.Addr, n.PeerListen} {
		for range 1100 {
			conn, err := net.Dial("tcp", addr)
			if err != nil {
				t.Fatal(err)
			}
			defer conn.Close()
		}
	}
	newcomer := stateOf(t, c, "")
	for i := range 20 {
		newcomer.runOnce(fmt.Sprint("job", i), 0)
	}
	c.Join(n)
	c.Must("check", "held", fmt.Sprint(held.Token()))
	if status, metrics := n.Get("/metrics"); status != http.StatusOK || !strings.Contains(metrics, "\nprocess_max_fds 1024\n") ||
		strings.Contains(metrics, "\ntenure_connections_evicted_total 0\n") || strings.Contains(metrics, "\ntenure_snapshots_saved_total 0\n") {
		t.Errorf("the limit was not put to the test: %d\n%s", status, metrics)
	}
	if !strings.Contains(n.Log(), "ulimit -n") {
		t.Error("the node did not warn of its limit")
	}
}
