package pool

import (
	"time"

	"connectrpc.com/connect"
)

// Time is what a call's patience is counted by: the machine's, plus what a test has skipped.
func (p *Pool) Time() time.Time { return time.Now().Add(time.Duration(p.skipped.Load())) }

// Skip moves Time on, for a test. Calls that wait out an outage are failed, so
// that their callers look at the time.
func (p *Pool) Skip(d time.Duration) {
	p.skipped.Add(int64(d))
	p.mu.Lock()
	defer p.unlock()
	if p.outage != nil {
		p.failEach(func(call *Call) bool { return call.Message.GetRenewMany() == nil }, refusal(connect.CodeUnavailable, p.outage.Error()))
	}
}

// Sent reports whether call has left, so that a later one cannot overtake it.
func (p *Pool) Sent(call *Call) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return call.sent
}
