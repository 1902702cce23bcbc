//go:build unix

package e2e

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tenure-lease/tenure/internal/testing/testcluster"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

// redisAt returns a client that never repeats a command, so that each answer is the node's own.
func redisAt(t *testing.T, n *testcluster.Node, key string) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: n.RedisAddr, Password: key, MaxRetries: -1, ReadTimeout: time.Minute, PoolSize: 32})
	t.Cleanup(func() { client.Close() })
	return client
}

// With so many commands under way, some are committed by the old leader and answered by the new.
func TestNoRedisCommandFailsOrIsAppliedTwiceWhenTheLeaderDies(t *testing.T) {
	t.Parallel()
	c := testcluster.New(t, testcluster.Options{Nodes: 3, Redis: true})
	c.Start()
	leader, ctx := c.Leader(), t.Context()
	port := redisAt(t, c.Others(leader)[0], "")
	testenv.Eventually(t, "the first lock", func() bool { return port.SetNX(ctx, "kept", "before", time.Hour).Val() })
	var cycles atomic.Int64
	var stop atomic.Bool
	var callers sync.WaitGroup
	defer callers.Wait()
	defer stop.Store(true)
	for caller := range 32 {
		callers.Go(func() {
			for key := fmt.Sprint("lock", caller); !stop.Load() && !t.Failed(); cycles.Add(1) {
				taken, extended, deleted := port.SetNX(ctx, key, "v", time.Hour), port.ExpireGT(ctx, key, 2*time.Hour), port.Del(ctx, key)
				if !taken.Val() || !extended.Val() || deleted.Val() != 1 {
					t.Errorf("%v; %v; %v", taken, extended, deleted)
				}
			}
		})
	}
	progress := func() {
		from := cycles.Load()
		testenv.Eventually(t, "more locks", func() bool { return cycles.Load() > from+200 || t.Failed() })
	}
	progress()
	leader.Kill()
	progress()

	port.Set(ctx, "kept", "after", time.Hour)
	if shown := c.Must("get", "kept"); !strings.Contains(shown, "redis go-redis") || !strings.Contains(shown, "after") {
		t.Errorf("get shows:\n%s", shown)
	}
	if shown := c.Must("history", "kept"); !strings.Contains(shown, "replaced by another value") {
		t.Errorf("history shows:\n%s", shown)
	}
}
