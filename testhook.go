package tenure

import (
	"context"
	"sync"

	"github.com/tenure-lease/tenure/internal/client/pool"
	"github.com/tenure-lease/tenure/internal/client/testhook"
	"github.com/tenure-lease/tenure/internal/core/clock"
)

// testServer returns the server of package tenuretest that endpoints lead to, if they do.
func testServer(endpoints []string) (testhook.Server, bool) {
	parsed, err := pool.ParseEndpoints(endpoints, false)
	if err != nil {
		return nil, false
	}
	return testhook.Find(parsed[0].Addr)
}

// testClient is a testhook.Client.
type testClient struct {
	*pool.Pool
	client *Client

	mu sync.Mutex
	// calls has each claim that is being acquired or released.
	calls map[*driver]*expectedReply
}

type expectedReply struct {
	name string
	// by is in the future only while the claim waits in line.
	by clock.Instant
	// arrived means that the server has the call.
	arrived bool
}

// expect and forget do nothing on a nil testClient.
func (t *testClient) expect(d *driver, name string, by clock.Instant) {
	if t != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.calls[d] = &expectedReply{name: name, by: by}
	}
}

func (t *testClient) forget(d *driver) {
	if t != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.calls, d)
	}
}

func (t *testClient) Tick(ctx context.Context) (busy bool, next clock.Instant) {
	busy = t.awaitsReply(ctx)
	r := t.client.renewer
	r.mu.Lock()
	next, _ = r.timers.first()
	due := next <= r.now()
	r.mu.Unlock()
	if due {
		r.renewDue()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	next, _ = r.timers.first()
	return busy || r.unanswered > 0, next
}

// awaitsReply reports whether any claim is other than safely in line. One whose
// next call had not arrived when time jumped would lose its place.
func (t *testClient) awaitsReply(ctx context.Context) (busy bool) {
	var name string
	t.mu.Lock()
	now := t.client.now()
	for _, call := range t.calls {
		if busy = busy || call.by <= now; call.name != "" && (call.by <= now || !call.arrived) {
			name, busy, call.arrived = call.name, true, true
		}
	}
	t.mu.Unlock()
	if name != "" {
		// A read follows those calls down the stream, and has the server look at its clock.
		_, _ = t.client.Get(ctx, name)
	}
	return busy
}
