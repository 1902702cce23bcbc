package main

import (
	"context"
	"fmt"
)

// claimJob takes a job whose schedule is its own, and among the slowest to search:
// 29 February, if that is a Sunday.
func (w wire) claimJob(ctx context.Context, i int) error {
	const claim = `{"name": %q, "ttl": "600s", "holder": %q, "requestId": "run-%d", "schedule": {"expression": "* %d-59 %d-23 29 2 */7", "timeZone": "Europe/Paris"}}`
	return drain(w.call(ctx, leaseService+"Acquire", fmt.Sprintf(claim, numbered("job", i), holder, i, i%60, i/60%24)))
}

func (n *noise) schedules(ctx context.Context) error {
	wires := n.wires(n.Size, false)
	return n.flood(ctx, func(ctx context.Context, i int) error { return wires[i].claimJob(ctx, i) })
}

func (n *noise) jobs(ctx context.Context) error {
	wires := n.wires(n.Size, false)
	for i := range n.shrunk(300) {
		if err := wires[0].claimJob(ctx, i); err != nil {
			return err
		}
	}
	return n.flood(ctx, func(ctx context.Context, i int) error {
		if i%2 == 0 {
			return drain(wires[i].open(ctx, "/metrics", nil, nil))
		}
		return drain(wires[i].call(ctx, leaseService+"Jobs", `{"pageSize": 1000}`))
	})
}
