package tenure

import (
	"context"
	"sync"

	"github.com/tenure-lease/tenure/internal/client/pool"
	"github.com/tenure-lease/tenure/internal/client/testhook"
	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/holder"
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
	calls map[*expectedReply]struct{}
}

type expectedReply struct {
	// call is nil between two calls.
	call *pool.Call
	// by is in the future only while the claim waits in line.
	by clock.Instant
	// arrived means that the server has the call.
	arrived bool
}

// expect and forget do nothing on a nil testClient.
func (t *testClient) expect(d *driver, call *pool.Call, by clock.Instant) {
	if t != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.calls, d.expected)
		d.expected = &expectedReply{call: call, by: by}
		t.calls[d.expected] = struct{}{}
	}
}

// forget leaves a grant that the renewer has yet to be given, or time could jump
// past its first renewal.
func (t *testClient) forget(d *driver) {
	if t != nil && (d.shown || d.core.Phase() != holder.Holding) {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.calls, d.expected)
	}
}

func (t *testClient) Tick(ctx context.Context) testhook.State {
	state := t.tickClaims(ctx)
	r := t.client.renewer
	r.mu.Lock()
	next, _ := r.timers.first()
	r.mu.Unlock()
	if next <= r.now() {
		r.renewDue()
		r.wakeUp() // Its timer was set by the time as it was.
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	state.Next, _ = r.timers.first()
	state.Busy = state.Busy || r.unanswered > 0
	return state
}

// tickClaims is busy if any claim is other than safely in line. One whose next
// call had not arrived when time jumped would lose its place.
func (t *testClient) tickClaims(ctx context.Context) (state testhook.State) {
	names := map[string]struct{}{}
	t.mu.Lock()
	now := t.client.now()
	for e := range t.calls {
		if e.by > now && e.arrived {
			state.InLineUntil = max(state.InLineUntil, e.by)
		} else if state.Busy = true; e.call != nil && t.Sent(e.call) {
			names[e.call.Name], e.arrived = struct{}{}, true
		}
	}
	t.mu.Unlock()
	for name := range names {
		// A read follows those calls down the stream, and has the server look at its clock.
		_, _ = t.client.Get(ctx, name)
	}
	return state
}
