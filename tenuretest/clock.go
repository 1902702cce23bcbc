package tenuretest

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenure-lease/tenure/internal/client/testhook"
	"github.com/tenure-lease/tenure/internal/core/clock"
)

// sharedClock is the time of a node and its clients: the machine's, plus what the
// test has skipped. It is a testhook.Server.
type sharedClock struct {
	skipped atomic.Int64

	mu       sync.Mutex
	clients  map[testhook.Client]struct{}
	timeouts map[*timeout]struct{}
}

type timeout struct {
	at    clock.Instant
	timer *time.Timer
	fire  func()
	// isPause means that it has no cause to give, and can end late without harm.
	isPause bool
}

func newSharedClock() *sharedClock {
	return &sharedClock{clients: map[testhook.Client]struct{}{}, timeouts: map[*timeout]struct{}{}}
}

func (c *sharedClock) Now() clock.Instant { return clock.Now().Add(time.Duration(c.skipped.Load())) }

func (c *sharedClock) read() clock.Reading {
	reading, skipped := clock.Read(), time.Duration(c.skipped.Load())
	reading.Elapsed, reading.Wall = reading.Elapsed.Add(skipped), reading.Wall.Add(skipped)
	return reading
}

func (c *sharedClock) WithTimeoutCause(ctx context.Context, d time.Duration, cause error) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.Now()
	t := &timeout{at: now.Add(min(d, clock.Never.Sub(now))), fire: func() { cancel(cause) }, isPause: cause == nil}
	t.timer = time.AfterFunc(d, t.fire)
	c.timeouts[t] = struct{}{}
	return ctx, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.timeouts, t)
		t.timer.Stop()
		cancel(nil)
	}
}

func (c *sharedClock) skip(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.skipped.Add(int64(d))
	for client := range c.clients {
		client.Skip(d)
	}
	now := c.Now()
	for t := range c.timeouts {
		if t.at <= now {
			t.fire()
		} else {
			t.timer.Reset(t.at.Sub(now))
		}
	}
}

func (c *sharedClock) Join(client testhook.Client) (leave func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clients[client] = struct{}{}
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.clients, client)
	}
}

func (c *sharedClock) joined() []testhook.Client {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.clients))
}

// tick has every client do what has fallen due.
func (c *sharedClock) tick(ctx context.Context) testhook.State {
	all := testhook.State{Next: clock.Never}
	for _, client := range c.joined() {
		its := client.Tick(ctx)
		all = testhook.State{Busy: all.Busy || its.Busy, Next: min(all.Next, its.Next), InLineUntil: max(all.InLineUntil, its.InLineUntil)}
	}
	return all
}

// nextMaxWait returns when a claim next runs out of time to wait.
func (c *sharedClock) nextMaxWait() clock.Instant {
	c.mu.Lock()
	defer c.mu.Unlock()
	next, now := clock.Never, c.Now()
	for t := range c.timeouts {
		if t.at > now && !t.isPause {
			next = min(next, t.at)
		}
	}
	return next
}
