package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/prometheus/procfs"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/shard"
)

// The loads in this file go through the Go client.

const (
	busyPrefix   = "busy"
	writers      = 16
	greedyTTL    = 2 * time.Second
	reconnectTTL = 10 * time.Second
)

// connect leaves the client to be closed by the end of the process.
func (n *noise) connect() (*tenureClient, error) {
	c, err := tenure.New(tenure.Config{Endpoints: n.Endpoints, OnWarning: func(error) {}})
	return &tenureClient{Client: c}, err
}

// hold takes leases that are to outlive the load.
func (n *noise) hold(ctx context.Context, c *tenureClient, count int, claim func(i int) tenure.Claim) error {
	return forEach(ctx, count, func(ctx context.Context, i int) error {
		l, err := c.TryAcquire(ctx, claim(i))
		if err == nil {
			n.keep(l)
		}
		return err
	})
}

// fill leaves 1,000 leases under "full/", for others to read.
func (n *noise) fill(ctx context.Context, value string) error {
	c, err := n.connect()
	if err != nil {
		return err
	}
	return n.hold(ctx, c, n.shrunk(1000), func(i int) tenure.Claim {
		return tenure.Claim{Name: numbered("full", i), TTL: time.Minute, Holder: holder, Value: value}
	})
}

func (n *noise) writes(ctx context.Context) error {
	c, err := n.connect()
	if err != nil {
		return err
	}
	// An earlier process may have ended with its names held.
	prefix := fmt.Sprintf("%s/%d", busyPrefix, time.Now().UnixNano())
	n.repeat(writers, func(ctx context.Context, i int) error { return c.cycle(ctx, numbered(prefix, i)) })
	return n.last(ctx)
}

// slotWaiters has every slot held for half of the time. Then one is passed from
// waiter to waiter.
func slotWaiters(slots int) func(*noise, context.Context) error {
	return func(n *noise, ctx context.Context) error {
		c, err := n.connect()
		if err != nil {
			return err
		}
		slots := n.shrunk(slots)
		ask := func(fewer int) tenure.Claim {
			return tenure.Claim{Name: "pool", TTL: 10 * time.Second, Holder: holder, Slots: slots - fewer}
		}
		first, err := c.TryAcquire(ctx, ask(0))
		if err != nil {
			return err
		}
		if err := n.hold(ctx, c, slots-1, func(int) tenure.Claim { return ask(0) }); err != nil {
			return err
		}
		time.AfterFunc(n.Span/2, func() { n.record(first.Release(ctx)) })
		return n.flood(ctx, func(ctx context.Context, i int) error {
			l, err := c.Acquire(ctx, ask(i%2))
			if err != nil {
				return err
			}
			return l.Release(ctx)
		})
	}
}

// gets floods the very client that holds some leases of its own.
func (n *noise) gets(ctx context.Context) error {
	c, err := n.connect()
	if err != nil {
		return err
	}
	if err := n.hold(ctx, c, 20, func(i int) tenure.Claim { return claim(numbered("own", i), bystanderTTL) }); err != nil {
		return err
	}
	wanted, waiters := numbered("own", 0), n.shrunk(1000)
	for range waiters {
		go func() {
			_, err := c.Acquire(ctx, claim(wanted, bystanderTTL))
			n.record(err)
		}()
	}
	err = await(ctx, func(ctx context.Context) error {
		status, err := c.Get(ctx, wanted)
		if err == nil && len(status.Waiters) < waiters {
			err = fmt.Errorf("only %d of %d waiters are in line", len(status.Waiters), waiters)
		}
		return err
	})
	if err != nil {
		return err
	}
	return n.flood(ctx, func(ctx context.Context, _ int) error {
		_, err := c.Get(ctx, wanted)
		return err
	})
}

// greedy asks once for each lease, and keeps those that it is granted.
func (n *noise) greedy(ctx context.Context) error {
	c, err := n.connect()
	if err != nil {
		return err
	}
	// What is not asked for in time shows as neither granted nor refused.
	asking, cancel := context.WithTimeout(ctx, rowLimit/2)
	defer cancel()
	_ = forEach(asking, n.Size, func(ctx context.Context, i int) error {
		l, err := c.TryAcquire(ctx, claim(numbered("greedy", i), greedyTTL))
		if n.record(err); err == nil {
			n.keep(l)
		}
		return ctx.Err()
	})
	return n.last(ctx)
}

// manyClients holds one lease on each of many clients. They arrive one by one: it
// is their reconnecting that is to happen at once.
func (n *noise) manyClients(ctx context.Context) error {
	for i := range n.Size {
		c, err := n.connect()
		if err != nil {
			return err
		}
		l, err := c.TryAcquire(ctx, claim(numbered("client", i), reconnectTTL))
		if n.record(err); err == nil {
			n.keep(l)
		}
	}
	return n.last(ctx)
}

// balance is how a group of workers that started together shared out its shards.
type balance struct {
	Workers  int           `json:"workers"`
	Balanced bool          `json:"balanced"`
	Took     time.Duration `json:"nanoseconds"`
	// Bytes is what the workers had sent and received by then.
	Bytes int `json:"bytes"`
}

// shards counts each start of a shard's work as a call that was done.
func (n *noise) shards(ctx context.Context) error {
	group := shard.Group{Name: "group", Shards: n.Size, TTL: 10 * time.Second, Holder: holder}
	owned := make([]atomic.Int64, n.shrunk(100))
	began := time.Now()
	for i := range owned {
		c, err := n.connect()
		if err != nil {
			return err
		}
		go func() {
			n.record(shard.Run(ctx, c.Client, group, func(ctx context.Context, _ int, _ *tenure.Lease) error {
				n.record(nil)
				owned[i].Add(1)
				defer owned[i].Add(-1)
				<-ctx.Done()
				return nil
			}))
		}()
	}
	balanced := func() bool {
		total, least := 0, group.Shards/len(owned)
		for i := range owned {
			has := int(owned[i].Load())
			if total += has; has < least || has > least+1 {
				return false
			}
		}
		return total == group.Shards
	}
	b := &balance{Workers: len(owned)}
	for !b.Balanced && b.Took < 2*maxBalance && pause(ctx, 20*time.Millisecond) == nil {
		b.Balanced, b.Took = balanced(), time.Since(began)
	}
	self, err := procfs.Self()
	if err != nil {
		return err
	}
	traffic, err := self.IO()
	if err != nil {
		return err
	}
	b.Bytes, n.balance = int(traffic.RChar+traffic.WChar), b
	n.Span -= min(n.Span, b.Took)
	return n.last(ctx)
}
