//go:build unix

package testcluster

import (
	"slices"
	"sync"
	"testing"
	"testing/synctest"
)

func TestACutHoldsUpItsOwnRoutesUntilItHeals(t *testing.T) {
	a, b := &Node{PeerAddr: "a"}, &Node{PeerAddr: "b"}
	for name, c := range map[string]struct {
		cut  func(*Cluster)
		open []string
	}{
		"one way":  {func(c *Cluster) { c.CutOneWay(a, b) }, []string{"ac", "ba", "bc", "ca"}},
		"two ways": {func(c *Cluster) { c.Cut(a, b) }, []string{"ac", "bc", "ca"}},
		"all ways": {func(c *Cluster) { c.Isolate(a) }, []string{"bc"}},
	} {
		synctest.Test(t, func(t *testing.T) {
			cluster, passed := &Cluster{network: newNetwork(t)}, make(chan string, 5)
			c.cut(cluster)
			var trying sync.WaitGroup
			for _, r := range []string{"ab", "ac", "ba", "bc", "ca"} {
				trying.Go(func() {
					cluster.network.awaitOpen(route{r[:1], r[1:]})
					passed <- r
				})
			}
			synctest.Wait()
			var open []string
			for len(passed) > 0 {
				open = append(open, <-passed)
			}
			if slices.Sort(open); !slices.Equal(open, c.open) {
				t.Errorf("%s: %q are open, want %q", name, open, c.open)
			}
			cluster.Heal()
			trying.Wait()
		})
	}
}
