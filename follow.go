package tenure

import (
	"context"
	"errors"
	"sync"
)

// Follower keeps a current answer to "who leads now?", for routing requests. It
// is safe for concurrent use.
//
// The answer comes from a watch, so it lags a little, and through an outage it
// stays as it last was. It gives nobody a right to act.
type Follower struct {
	stop context.CancelCauseFunc
	// synced is closed when there is a first answer, and done when there will be no more.
	synced, done chan struct{}

	mu sync.RWMutex
	// leader is nil while nobody holds the name.
	leader  *Info
	changed chan struct{}
	err     error
}

var errFollowerClosed = &failure{ErrClosed, "the follower is closed"}

// Follow returns once it knows who holds name, and from then on keeps that up to
// date until the follower or the client is closed. ctx bounds only the start.
// Readers of the name, and holders of its slots, are not its leader.
func (c *Client) Follow(ctx context.Context, name string) (*Follower, error) {
	following, stop := context.WithCancelCause(context.WithoutCancel(ctx))
	f := &Follower{stop: stop, synced: make(chan struct{}), done: make(chan struct{}), changed: make(chan struct{})}
	go f.run(following, c, name)
	select {
	case <-f.synced:
		return f, nil
	case <-f.done:
		return nil, f.err
	case <-ctx.Done():
		f.Close()
		return nil, c.interrupted(ctx.Err())
	}
}

func (f *Follower) run(ctx context.Context, c *Client, name string) {
	defer close(f.done)
	defer f.stop(nil)
	markSynced := sync.OnceFunc(func() { close(f.synced) })
	var leader *Info
	syncing := true
	for event, err := range c.Watch(ctx, name) {
		switch {
		case err != nil && errors.Is(context.Cause(ctx), errFollowerClosed):
			f.set(nil, errFollowerClosed)
			return
		case err != nil:
			f.set(nil, err)
			return
		case event.Kind == EventReset:
			leader, syncing = nil, true // The old answer stands until the new one is complete.
		case event.Kind == EventSynced:
			syncing = false
		case event.Name != name:
		case event.Kind == EventVacant, event.Lease != nil && event.Lease.Shared:
			leader = nil
		case event.Lease != nil:
			leader = event.Lease
		}
		if !syncing {
			f.set(leader, nil)
			markSynced()
		}
	}
}

func (f *Follower) set(leader *Info, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err == nil && sameLeader(f.leader, leader) {
		return
	}
	close(f.changed)
	if f.leader, f.err = leader, err; err == nil {
		f.changed = make(chan struct{})
	}
}

func sameLeader(a, b *Info) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.Token == b.Token && a.Value == b.Value && a.TTL == b.TTL && a.Revoked == b.Revoked
}

// Leader returns the name's lease, with its latest value, and whether there is
// one. It makes no call. Once the follower has stopped, there is none.
func (f *Follower) Leader() (Info, bool) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	if f.leader == nil {
		return Info{}, false
	}
	return *f.leader, true
}

// Await is like [Follower.Leader], but waits until there is a leader whose lease
// has a value, and has not been revoked. The error is ctx's, or [Follower.Err].
func (f *Follower) Await(ctx context.Context) (Info, error) {
	for {
		changed := f.Changed()
		if leader, _ := f.Leader(); leader.Value != "" && !leader.Revoked {
			return leader, nil
		}
		if err := f.Err(); err != nil {
			return Info{}, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return Info{}, ctx.Err()
		}
	}
}

// Changed returns a channel that is closed when the answer next changes, or the
// follower stops. Take it before calling Leader, so that no change is missed.
func (f *Follower) Changed() <-chan struct{} {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.changed
}

// Err returns why the follower has stopped, such as [ErrClosed] or [ErrDenied], or
// nil while it runs. No outage stops it.
func (f *Follower) Err() error {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.err
}

// Close stops following.
func (f *Follower) Close() {
	f.stop(errFollowerClosed)
	<-f.done
}
