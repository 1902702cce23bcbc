package tenure_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/internal/core/names"
	"github.com/tenure-lease/tenure/internal/server/daemon"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
	"github.com/tenure-lease/tenure/tenuretest"
)

func claimsOf(names ...string) (claims []tenure.Claim) {
	for _, name := range names {
		claims = append(claims, tenure.Claim{Name: name, TTL: time.Minute})
	}
	return claims
}

func awaitFree(t *testing.T, c *tenure.Client, names ...string) {
	t.Helper()
	for _, name := range names {
		testenv.Eventually(t, name+" to be free", func() bool { return holderOf(t, c, name).Token == 0 })
	}
}

func TestSetsInAnyOrderAcrossRangesNeitherDeadlockNorOverlap(t *testing.T) {
	t.Parallel()
	config := daemon.Defaults()
	config.Data, config.Listen, config.Ranges = t.TempDir(), "127.0.0.1:0", 4
	node, err := daemon.Start(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { node.Close() })
	all, ranges := []string{"a", "b", "c", "d", "e"}, map[int]bool{}
	for _, name := range all {
		ranges[names.Range(name, config.Ranges)] = true
	}
	if len(ranges) < 2 {
		t.Fatal("the names are in one range")
	}
	var inUse sync.Map
	var callers sync.WaitGroup
	for seed := range uint64(5) {
		c, random := connectTo(t, node.Endpoint()), rand.New(rand.NewPCG(seed, 0))
		callers.Go(func() {
			for range 8 {
				order := random.Perm(len(all))
				claims := claimsOf(all[order[0]], all[order[1]], all[order[2]])
				claims[0].MaxWait = 2 * time.Minute // A deadlock fails the test.
				err := c.HoldAll(t.Context(), claims, func(_ context.Context, leases []*tenure.Lease) error {
					for i, l := range leases {
						if _, busy := inUse.LoadOrStore(l.Name(), true); busy || l.Name() != claims[i].Name {
							return fmt.Errorf("claim %s got %s, in use: %t", claims[i].Name, l.Name(), busy)
						}
						defer inUse.Delete(l.Name())
					}
					return c.Check(t.Context(), leases[0].Name(), leases[0].Token())
				})
				if err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	callers.Wait()
}

func TestSetIsAllOrNone(t *testing.T) {
	t.Parallel()
	c := tenuretest.New(t).Client
	inTheWay, claims := take(t, c, tenure.Claim{Name: "b"}), claimsOf("c", "b", "a")
	claims[2].Cooldown = time.Hour
	err := c.TryHoldAll(t.Context(), claims, nil)
	if held, ok := errors.AsType[*tenure.HeldError](err); !ok || held.Name != "b" {
		t.Fatalf("got %v", err)
	}
	awaitFree(t, c, "a", "c")

	done := make(chan error)
	go func() {
		done <- c.HoldAll(t.Context(), claims, func(context.Context, []*tenure.Lease) error { return nil })
	}()
	awaitWaiters(t, c, "b", 1)
	awaitFree(t, c, "a", "c") // It waits with empty hands.
	release(t, inTheWay)
	if err := <-done; err != nil {
		t.Fatal(err)
	}
	if _, err := c.AcquireAll(t.Context(), claims); !errors.Is(err, tenure.ErrCooldown) {
		t.Errorf("after a success: %v", err)
	}
	awaitFree(t, c, "a", "b", "c")
}

func TestLossOfOneNameStopsTheWorkAndTheOthersAreHeldUntilItReturns(t *testing.T) {
	t.Parallel()
	server := tenuretest.New(t)
	err := server.Client.HoldAll(t.Context(), claimsOf("a", "b"), func(ctx context.Context, leases []*tenure.Lease) error {
		server.Lose("b")
		server.Advance(5 * time.Minute)
		if !errors.Is(context.Cause(ctx), tenure.ErrLost) || holderOf(t, server.Client, "a").Token != leases[0].Token() {
			t.Errorf("the cause is %v, and a's error %v", context.Cause(ctx), leases[0].Err())
		}
		return nil
	})
	if lost, ok := errors.AsType[*tenure.LostError](err); !ok || lost.Name != "b" {
		t.Errorf("got %v", err)
	}
	awaitFree(t, server.Client, "a")
}

func TestBadSetIsRefusedBeforeAnyNameIsTaken(t *testing.T) {
	t.Parallel()
	c := tenuretest.New(t).Client
	for words, claims := range map[string][]tenure.Claim{
		"0 claims":      nil,
		"257 claims":    make([]tenure.Claim, 257),
		"claimed twice": claimsOf("a", "b", "a"),
		"ttl":           append(claimsOf("a"), tenure.Claim{Name: "b"}),
		"schedule":      append(claimsOf("a"), tenure.Claim{Name: "b", TTL: time.Minute, Schedule: &tenure.Schedule{Expression: "@daily"}}),
	} {
		if err := c.HoldAll(t.Context(), claims, nil); !errors.Is(err, tenure.ErrInvalid) || !strings.Contains(err.Error(), words) {
			t.Errorf("%s: got %v", words, err)
		}
	}
	if past := historyOf(t, c, "a"); len(past) > 0 {
		t.Errorf("a was taken: %+v", past)
	}
}
