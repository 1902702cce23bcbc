package engine

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/node"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/core/version"
)

// disk ends each write with what a test sends it, once the test has a gate.
type disk struct{ gate chan chan error }

func (disk) Stage(context.Context, int, uint64, *lease.Image) error { return nil }

func (d disk) Write(*durable.Write) error {
	select {
	case result := <-d.gate:
		return <-result
	default:
		return nil
	}
}

// holdNextWrite returns where to send that write's result.
func (d disk) holdNextWrite() chan<- error {
	result := make(chan error)
	d.gate <- result
	return result
}

func inBubble(t *testing.T, story func(*testing.T, *Engine, disk)) {
	synctest.Test(t, func(t *testing.T) {
		const plenty = 1 << 20
		d, began := disk{make(chan chan error, 1)}, time.Now()
		origin := lease.Origin{Registry: &registry.Registry{Members: []registry.Member{{ID: 1, Name: "n1"}}}}
		e, err := Start(Config{
			Disk: d, Log: slog.New(slog.DiscardHandler),
			Clock: func() clock.Reading {
				return clock.Reading{Elapsed: clock.Instant(time.Hour + time.Since(began)), Wall: clock.WallOf(time.Now())}
			},
			Stored: durable.State{Identity: durable.Identity{Node: 1, Cluster: 1, Ranges: 1}, Ranges: []durable.Range{durable.Genesis(0, origin)}},
			Node: node.Config{Knows: version.Latest, Config: replica.Config{
				ElectionTimeout: time.Second, SnapshotBytes: plenty, WindowBytes: plenty,
				Limits: replica.Limits{Leases: plenty, Waiters: plenty, InFlight: plenty, Renewals: plenty},
			}},
		})
		if err != nil {
			t.Fatal(err)
		}
		defer e.Close()
		synctest.Wait()
		story(t, e, d)
	})
}

func acquire(e *Engine, who string, wait time.Duration) (*replica.Call, chan *replica.Call) {
	done := make(chan *replica.Call, 1)
	c := &replica.Call{
		Request: &replica.Acquire{Claim: lease.Claim{Name: "job", RequestID: who, TTL: 10 * time.Second}, Wait: wait},
		Done:    func(c *replica.Call) { done <- c },
	}
	e.Submit(c)
	synctest.Wait()
	return c, done
}

func TestAGrantWaitsForItsWriteAndAnExpiryComesByItself(t *testing.T) {
	inBubble(t, func(t *testing.T, e *Engine, d disk) {
		write := d.holdNextWrite()
		_, first := acquire(e, "A", 0)
		if len(first) > 0 {
			t.Fatal("it was answered before it was durable")
		}
		write <- nil
		began := time.Now()
		_, second := acquire(e, "B", time.Hour)
		if a, b := (<-first).Reply, (<-second).Reply; a.Lease == nil || b.Outcome != lease.OK || time.Since(began).Round(time.Millisecond) != 10*time.Second {
			t.Errorf("got %+v, and after %v %+v", a, time.Since(began), b)
		}
	})
}

func TestAFailedWriteStopsTheEngineAndLeavesItsCallsInDoubt(t *testing.T) {
	inBubble(t, func(t *testing.T, e *Engine, d disk) {
		write, full := d.holdNextWrite(), errors.New("full")
		_, done := acquire(e, "A", 0)
		write <- full
		<-e.Done()
		if reply := (<-done).Reply; !errors.Is(e.Err(), full) || reply.Outcome != replica.NotLeader || !reply.Uncertain {
			t.Errorf("got %+v, and %v", reply, e.Err())
		}
		if _, later := acquire(e, "B", 0); (<-later).Reply.Outcome != replica.NotLeader {
			t.Error("a stopped engine took a call")
		}
	})
}

func TestCancelEndsAWait(t *testing.T) {
	inBubble(t, func(t *testing.T, e *Engine, _ disk) {
		acquire(e, "A", 0)
		c, done := acquire(e, "B", time.Hour)
		if e.Cancel(c); (<-done).Reply.Outcome != replica.Cancelled {
			t.Errorf("got %+v", c.Reply)
		}
	})
}
