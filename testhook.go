package tenure

import (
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
}

func (t testClient) Tick() (busy bool, next clock.Instant) {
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
	return r.unanswered > 0 || t.client.calling.Load() > 0, next
}
