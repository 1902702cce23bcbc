package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/tenure-lease/tenure"
)

// The loads in this file have many callers use one name: as its readers, or to update its lease.

const mostReaders = 1024

// readers puts a writer among each name's readers, so that they are let in a crowd at a time.
func (n *noise) readers(ctx context.Context) error {
	const priorities = 100
	c, err := n.connect()
	if err != nil {
		return err
	}
	crowd := n.shrunk(mostReaders)
	return n.flood(ctx, func(ctx context.Context, i int) error {
		ask := tenure.Claim{Name: numbered("page", i/crowd), TTL: 10 * time.Second, Holder: holder, Value: largestValue, Shared: true, Priority: int32(i % priorities)}
		if i%crowd == 0 {
			ask.Shared, ask.Priority = false, priorities
		}
		l, err := c.Acquire(ctx, ask)
		if err != nil {
			return err
		}
		if err := pause(ctx, 200*time.Millisecond); err != nil {
			return err
		}
		err = l.Release(ctx)
		if !ask.Shared {
			time.Sleep(200 * time.Millisecond)
		}
		return err
	})
}

func (n *noise) readerGets(ctx context.Context) error {
	c, err := n.connect()
	if err != nil {
		return err
	}
	err = n.hold(ctx, c, n.shrunk(mostReaders), func(int) tenure.Claim {
		return tenure.Claim{Name: "page", TTL: time.Minute, Holder: holder, Value: largestValue, Shared: true}
	})
	if err != nil {
		return err
	}
	return n.floodJSON(ctx, `{"name": "page"}`, leaseService+"Get")
}

// updates change one lease's value and TTL. A tenth of the callers renew it
// meanwhile, which takes the log while a TTL is changing.
func (n *noise) updates(ctx context.Context) error {
	wires := n.wires(n.Size, false)
	one, err := wires[0].acquire(ctx, "updated", "")
	if err != nil {
		return err
	}
	many := n.repeatedRenewal(one)
	return n.flood(ctx, func(ctx context.Context, i int) error {
		if i%10 == 1 {
			return drain(wires[i].call(ctx, leaseService+"RenewMany", many))
		}
		update := fmt.Sprintf(`%s, "ttl": "%ds", "value": "%s"}`, strings.TrimSuffix(one, "}"), 30+i%30, largestValue)
		return drain(wires[i].call(ctx, leaseService+"Update", update))
	})
}
