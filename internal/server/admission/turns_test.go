package admission

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenure-lease/tenure/internal/server/refusal"
)

const turnTime = time.Millisecond

// crowd is parties that ask for turns in virtual time.
type crowd struct {
	*Gate
	ctx     context.Context
	running sync.WaitGroup
}

func withCrowd(t *testing.T, story func(*testing.T, *crowd)) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		c := &crowd{Gate: newGate(), ctx: ctx}
		story(t, c)
		cancel()
		if c.running.Wait(); c.bulk.free != 1 || c.urgent.free != 1 {
			t.Errorf("%d bulk and %d urgent turns are left, of one each", c.bulk.free, c.urgent.free)
		}
	})
}

// flood has so many goroutines take turn after turn, and returns a count of them.
func (c *crowd) flood(goroutines int, lane Lane, party func(goroutine int) *Party) *atomic.Int64 {
	var turns atomic.Int64
	for i := range goroutines {
		c.running.Go(func() {
			for c.ctx.Err() == nil {
				if turn, err := party(i).Turn(c.ctx, lane, 0); err == nil {
					turns.Add(1)
					time.Sleep(turnTime)
					turn.End()
				}
			}
		})
	}
	return &turns
}

func each(parties []*Party) func(int) *Party {
	return func(i int) *Party { return parties[i%len(parties)] }
}

// wait returns how many turns went by before p had one.
func (c *crowd) wait(p *Party, lane Lane) int {
	began := time.Now()
	turn, _ := p.Turn(c.ctx, lane, 0)
	turn.End()
	return int(time.Since(began) / turnTime)
}

func TestAQuietPartyGoesPastAFlood(t *testing.T) {
	for _, connections := range []int{1, 500} {
		withCrowd(t, func(t *testing.T, c *crowd) {
			c.flood(500, Bulk, each(c.newParties("", connections)))
			c.flood(500, Urgent, each(c.newParties("", connections)))
			time.Sleep(5 * time.Second)
			quiet := c.NewParty("", "")
			for _, lane := range []Lane{Bulk, Bulk, Urgent, Urgent, Holder} {
				if waited := c.wait(quiet, lane); waited > 1 {
					t.Errorf("beside %d connections, it waited for %d turns in lane %d", connections, waited, lane)
				}
			}
		})
	}
}

func TestAFloodOfHoldersLeavesAQuarterToFirstRenewals(t *testing.T) {
	withCrowd(t, func(t *testing.T, c *crowd) {
		holders := c.flood(10, Holder, each(c.newParties("", 1)))
		time.Sleep(time.Second)
		if waited := c.wait(c.NewParty("", ""), Urgent); waited > 1+holdersShare {
			t.Errorf("a new holder waited for %d turns", waited)
		}
		holders.Store(0)
		newcomers := c.flood(10, Urgent, each(c.newParties("", 10)))
		if time.Sleep(1000 * turnTime); holders.Load() < 740 || newcomers.Load() < 240 {
			t.Errorf("of 1,000 turns, holders had %d and newcomers %d", holders.Load(), newcomers.Load())
		}
	})
}

func TestKeysShareEquallyHoweverManyConnectionsTheyHave(t *testing.T) {
	withCrowd(t, func(t *testing.T, c *crowd) {
		many, one := c.flood(300, Bulk, each(c.newParties("many", 300))), c.flood(3, Bulk, each(c.newParties("one", 1)))
		time.Sleep(1000 * turnTime)
		if many.Load() > 510 || one.Load() < 490 {
			t.Errorf("of 1,000 turns, one connection had %d and 300 had %d", one.Load(), many.Load())
		}
	})
}

func TestNewConnectionsDoNotStarveAnOldOne(t *testing.T) {
	withCrowd(t, func(t *testing.T, c *crowd) {
		c.flood(9, Bulk, func(int) *Party { return c.NewParty("", "") })
		old := c.flood(1, Bulk, each(c.newParties("", 1)))
		if time.Sleep(1000 * turnTime); old.Load() < 45 {
			t.Errorf("one connection in ten had %d turns of 1,000", old.Load())
		}
	})
}

func TestOnlyARequestThatHasYetToBeginIsRefusedForWaiting(t *testing.T) {
	withCrowd(t, func(t *testing.T, c *crowd) {
		p := c.NewParty("", "")
		held, _ := p.Turn(c.ctx, Bulk, 0)
		time.AfterFunc(5*patience, held.End)
		request, stream := &Ticket{Party: p, Lane: Bulk}, &Ticket{Party: p, Lane: Bulk}
		defer stream.Close()
		if err := request.Begin(c.ctx, 0); refusal.CodeOf(err) != refusal.ResourceExhausted {
			t.Errorf("a request got %v", err)
		}
		if openErr, err := stream.Open(Streams, 0), stream.Begin(c.ctx, 0); openErr != nil || err != nil {
			t.Errorf("a stream got %v, %v", openErr, err)
		}
	})
}

func TestAHandshakeHasATurnOnlyWhileItComputes(t *testing.T) {
	withCrowd(t, func(t *testing.T, c *crowd) {
		client, server := net.Pipe()
		conn := &Conn{Conn: server, gate: c.Gate}
		conn.greeting.Store(true)
		computing := make(chan struct{})
		c.running.Go(func() {
			for range 2 {
				_, _ = conn.Read(make([]byte, 1))
				<-computing
			}
			_, _ = conn.Write([]byte{0})
		})
		for range 2 {
			_, _ = client.Write([]byte{0})
			if synctest.Wait(); c.bulk.free != 0 {
				t.Error("it computes without a turn")
			}
			computing <- struct{}{}
			if synctest.Wait(); c.bulk.free != 1 {
				t.Error("it keeps its turn while it waits for the client")
			}
		}
		conn.Close()
	})
}

func TestASmallRenewalDoesNotWaitForALargeOne(t *testing.T) {
	withCrowd(t, func(t *testing.T, c *crowd) {
		large, _ := c.NewParty("", "").Turn(c.ctx, Urgent, 1<<20)
		time.AfterFunc(100*turnTime, large.End)
		if waited := c.wait(c.NewParty("", ""), Urgent); waited != 0 {
			t.Errorf("a small one waited for %d turns", waited)
		}
		began := time.Now()
		next, _ := c.NewParty("", "").Turn(c.ctx, Holder, 1<<20)
		if next.End(); time.Since(began) == 0 {
			t.Error("two large ones were decoded at once")
		}
	})
}
