package tenure

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenure-lease/tenure/internal/client/pool"
	"github.com/tenure-lease/tenure/internal/core/names"
)

var (
	everyNode = Config{Endpoints: []string{"n1:1", "n2:1", "n3:1"}}
	balancer  = Config{Endpoints: []string{"balancer:1"}}
)

// timeGet returns how long a read takes.
func timeGet(t *testing.T, c *Client) time.Duration {
	t.Helper()
	began := time.Now()
	if _, err := c.Get(t.Context(), "job"); err != nil {
		t.Fatal(err)
	}
	return time.Since(began)
}

func TestEachNameGoesToItsLeader(t *testing.T) {
	withFake(t, 3, func(t *testing.T, f *fakeCluster) {
		f.leaders = []uint64{2, 3, 1, 3}
		c := f.client(Config{})
		synctest.Wait()
		for i := range 40 {
			mustAcquire(t, c, Claim{Name: fmt.Sprint("job", i), TTL: job.TTL})
		}
		time.Sleep(job.TTL)
		for _, call := range f.seen(isAny) {
			for _, name := range append(call.GetRenewMany().GetNames(), call.GetAcquire().GetName()) {
				if name != "" {
					equal(t, "node for "+name, call.node, f.leaders[names.Range(name, 4)])
				}
			}
		}
	})
}

func TestUnreachableLeaderStallsNothing(t *testing.T) {
	withFake(t, 3, func(t *testing.T, f *fakeCluster) {
		f.leaders, f.hidden = []uint64{3}, true
		c := f.client(balancer)
		for range 10 {
			equal(t, "delay", timeGet(t, c), 0)
			time.Sleep(time.Second)
		}
	})
}

func TestStrangerAtAnAdvertisedAddressIsLeftAlone(t *testing.T) {
	withFake(t, 3, func(t *testing.T, f *fakeCluster) {
		f.leaders, f.clusters[2] = []uint64{2}, "other"
		c := f.client(Config{})
		time.Sleep(time.Second)
		timeGet(t, c)
		equal(t, "node", f.lastNode(), 1)
	})
}

func TestEndpointsOfDifferentClustersAreRefused(t *testing.T) {
	withFake(t, 3, func(t *testing.T, f *fakeCluster) {
		f.clusters[3] = "other"
		_, err := f.client(everyNode).Acquire(t.Context(), job)
		wantOnly(t, err, ErrInvalid)
		equal(t, "calls", len(f.seen(isAny)), 0)
	})
}

func TestFrozenEndpointDelaysOnlyTheFirstCall(t *testing.T) {
	withFake(t, 3, func(t *testing.T, f *fakeCluster) {
		f.leaders, f.conditions[1] = []uint64{2}, frozen
		c := f.client(everyNode)
		equal(t, "first delay", timeGet(t, c), 500*time.Millisecond)
		equal(t, "second delay", timeGet(t, c), 0)
	})
}

func TestResumesSoonAfterAnElection(t *testing.T) {
	for name, fault := range map[string]condition{"dead": dead, "frozen": frozen} {
		t.Run(name, func(t *testing.T) {
			withFake(t, 3, func(t *testing.T, f *fakeCluster) {
				c := f.client(everyNode)
				timeGet(t, c)
				f.set(1, fault)
				time.AfterFunc(time.Second, func() { f.change(func() { f.leaders[0] = 3 }) })
				if took := timeGet(t, c); took > 1020*time.Millisecond {
					t.Errorf("resumed after %v, though the election took 1s", took)
				}
				equal(t, "node", f.lastNode(), 3)
			})
		})
	}
}

func TestLeavesADrainingNodeAtOnce(t *testing.T) {
	for name, cfg := range map[string]Config{"nodes": everyNode, "balancer": balancer} {
		t.Run(name, func(t *testing.T) {
			withFake(t, 3, func(t *testing.T, f *fakeCluster) {
				f.hidden = name == "balancer"
				c := f.client(cfg)
				time.Sleep(time.Second)
				f.set(1, draining)
				synctest.Wait()
				if timeGet(t, c); f.lastNode() == 1 {
					t.Error("called the draining node")
				}
			})
		})
	}
}

// The connection stays open in two of these, and only a new one gets anywhere.
func TestHolderBehindABalancerMovesOnInTime(t *testing.T) {
	for name, fault := range map[string]condition{"dead": dead, "frozen": frozen, "cut off": cutOff} {
		t.Run(name, func(t *testing.T) {
			withFake(t, 3, func(t *testing.T, f *fakeCluster) {
				f.leaders, f.hidden = []uint64{3}, true
				l := mustAcquire(t, f.client(balancer), Claim{Name: "job", TTL: 2 * time.Second})
				f.set(1, fault)
				time.Sleep(time.Minute)
				equal(t, "error", l.Context().Err(), nil)
				equal(t, "token", f.token("job"), l.Token())
			})
		})
	}
}

func TestHolderOutlastsARestart(t *testing.T) {
	withFake(t, 1, func(t *testing.T, f *fakeCluster) {
		l := mustAcquire(t, f.client(Config{}), Claim{Name: "job", TTL: 2 * time.Second})
		for range 50 {
			f.set(1, dead)
			time.Sleep(600 * time.Millisecond)
			f.set(1, well)
			time.Sleep(1037 * time.Millisecond)
		}
		equal(t, "error", l.Context().Err(), nil)
	})
}

func TestNoLeaderIsAnOutage(t *testing.T) {
	withFake(t, 1, func(t *testing.T, f *fakeCluster) {
		outages := make(chan error, 1)
		f.set(1, cutOff)
		f.client(Config{OnOutage: func(err error) { outages <- err }})
		if <-outages == nil {
			t.Error("the first report is of no outage")
		}
		f.set(1, well)
		equal(t, "report on recovery", <-outages, nil)
	})
}

// restartAsStranger has node answer for a new cluster.
func (f *fakeCluster) restartAsStranger(node uint64) {
	f.set(node, dead)
	f.change(func() { f.clusters[node], f.conditions[node] = "other", well })
}

func TestHolderAndWaiterStayWithTheirClusterAndWarnOnce(t *testing.T) {
	withFake(t, 3, func(t *testing.T, f *fakeCluster) {
		warnings, cfg := make(chan error, 10), everyNode
		cfg.OnWarning = func(err error) { warnings <- err }
		l := mustAcquire(t, f.client(cfg), job)
		time.AfterFunc(time.Second, func() { f.restartAsStranger(3) })
		time.AfterFunc(2*time.Minute, func() { equal(t, "error of the release", l.Release(t.Context()), nil) })
		equal(t, "the waiter's token", mustAcquire(t, f.client(cfg), job).Token(), 2)
		equal(t, "calls to the stranger", len(f.seen(func(c seenCall) bool { return c.node == 3 })), 0)
		if equal(t, "warnings from both", len(warnings), 2); !strings.Contains((<-warnings).Error(), "n3:1 now answers for cluster") {
			t.Error("the warning does not name the stranger")
		}
		time.Sleep(time.Second)
	})
}

func TestWaiterGivesUpOnceOnlyStrangersAreLeft(t *testing.T) {
	withFake(t, 1, func(t *testing.T, f *fakeCluster) {
		c := f.client(Config{OnWarning: func(error) {}})
		mustAcquire(t, c, job)
		time.AfterFunc(time.Second, func() { f.restartAsStranger(1) })
		_, err := c.Acquire(t.Context(), job)
		wantOnly(t, err, ErrInvalid)
		equal(t, "time", time.Since(f.epoch).Truncate(time.Second), time.Second+pool.RefusalLimit)
	})
}

func TestStalledLogDoesNotHangClose(t *testing.T) {
	withFake(t, 1, func(t *testing.T, f *fakeCluster) {
		c := f.client(Config{OnWarning: func(error) { <-t.Context().Done() }})
		mustAcquire(t, c, job)
		f.restartAsStranger(1)
		time.Sleep(time.Second)
		var closed atomic.Bool
		go func() { closed.Store(c.Close() == nil) }()
		time.Sleep(3 * closeLimit)
		equal(t, "closed", closed.Load(), true)
	})
}
