package redis

import (
	"crypto/rand"
	"strings"
	"time"

	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/server/redis/reply"
	"github.com/tenure-lease/tenure/internal/server/refusal"
	"github.com/tenure-lease/tenure/internal/server/route"
)

const (
	// contentionLimit bounds the runs of one command while others keep changing its key.
	contentionLimit = 5 * time.Second
	// leaderTries is how often a call waits for a leader, for one and a half election
	// timeouts each. Lock libraries do not repeat a command, and could not do so safely.
	leaderTries = 3
	// An expiry takes one write. Waiting for it keeps a key from being seen after its time.
	overduePause, overdueReads = time.Millisecond, 20
)

// atomically runs work on a key, and commits its effect if the key is unchanged.
// Otherwise it runs it again.
//
// The first run starts from a guess, which spares most commands a read: a swap
// that expects the wrong state does nothing, and returns the right one.
func (c *conn) atomically(do work) (reply.Reply, error) {
	known, guessed := c.last, true
	for began, waits := time.Now(), 0; time.Since(began) < contentionLimit; guessed = false {
		t := transaction{before: known}
		answer, err := do(&t)
		var swap *replica.Swap
		if err == nil {
			swap, err = t.effect()
		}
		guessed = guessed || t.before.name != known.name
		switch {
		case !t.opened || swap == nil && !guessed:
			return answer, err
		case swap == nil || guessed && t.timed:
			var readErr error
			if known, readErr = c.read(t.before.name); readErr != nil {
				return nil, readErr
			}
			if !known.key.exists && !t.before.key.exists {
				return answer, err
			}
		default:
			var done bool
			if known, done, err = c.commit(swap); done || err != nil {
				return answer, err
			}
		}
		for ; known.overdue && waits < overdueReads; waits++ {
			time.Sleep(overduePause)
			if known, err = c.read(known.name); err != nil {
				return nil, err
			}
		}
	}
	return nil, refusal.Newf(refusal.Aborted, "other clients kept changing the key for %v, so the command was not applied", contentionLimit)
}

func (c *conn) read(name string) (snapshot, error) {
	call, err := c.call(&replica.Get{Name: name})
	if err != nil {
		return snapshot{}, err
	}
	return c.remember(snapshotOf(name, call.Core.Reply.LeaseStatus, call.Core.Reply.Cooldown)), nil
}

// commit returns the name's state, after the swap if that was done.
func (c *conn) commit(swap *replica.Swap) (_ snapshot, done bool, _ error) {
	swap.RequestID, swap.Holder = rand.Text(), c.holder()
	call, err := c.call(swap)
	switch refused := refusal.As(err); {
	case refused == nil && swap.Delete:
		c.last = snapshot{}
		return c.last, true, nil
	case refused == nil:
		c.last = snapshotOf(swap.Name, call.Core.Reply.LeaseStatus, nil)
		return c.last, true, nil
	case refused.Code == refusal.Aborted || refused.Cooldown != nil:
		return c.remember(snapshotOf(swap.Name, refused.Held, refused.Cooldown)), false, nil
	case refused.Code == refusal.Unavailable && refused.HoldOff == 0:
		return snapshot{}, false, refusal.Newf(refused.Code, "%s (the command may or may not have taken effect)", refused.Message)
	default:
		return snapshot{}, false, err
	}
}

// remember forgets the client's last lock once that is seen to have gone.
func (c *conn) remember(s snapshot) snapshot {
	if s.name == c.last.name && s.lease.Edition() != c.last.lease.Edition() {
		c.last = snapshot{}
	}
	return s
}

// call outlasts a slow election. A swap keeps its request id, so it is applied once.
func (c *conn) call(request replica.Request) (call *route.Call, err error) {
	for range leaderTries {
		if call, err = c.service().Do(c.ctx, request); refusal.CodeOf(err) != refusal.Unavailable || c.ctx.Err() != nil {
			break
		}
	}
	c.ticket.EndPage() // A name with a line has a list in its answer.
	return call, err
}

// holder is the label that people see beside the client's locks.
func (c *conn) holder() string {
	return strings.Join(strings.Fields("redis "+c.library+" "+c.name+" "+c.socket.RemoteAddr().String()), " ")
}
