package redis

import (
	"cmp"
	"crypto/rand"
	"time"

	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/server/admission"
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
	var doubted lease.Token // The tenure that an earlier run may have changed.
	for began, waits := time.Now(), 0; time.Since(began) < contentionLimit; guessed = false {
		t := transaction{before: known}
		answer, err := do(&t)
		var swap *replica.Swap
		if err == nil {
			err = c.reserveFor(answer)
		}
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
		case doubted != 0 && doubted != swap.Expected.Token:
			// A range tells a repeat by its request id, but a busy one soon forgets that:
			//
			//  1. A's DEL is applied, and the leader dies before it answers.
			//  2. B takes the lock, and 8,192 other commands follow.
			//  3. The repeat is told that the key has changed, and a new run would delete B's lock.
			return nil, mayHaveActed(refusal.Newf(refusal.Unavailable, "the leader changed, and so did the key's holder"))
		default:
			var result commitResult
			if known, result, err = c.commit(swap); result == committed || err != nil {
				return answer, err
			}
			if result == changedInDoubt {
				doubted = cmp.Or(doubted, swap.Expected.Token)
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
	call, _, err := c.call(&replica.Get{Name: name})
	if err != nil {
		return snapshot{}, err
	}
	return c.remember(snapshotOf(name, call.Core.Reply.LeaseStatus, call.Core.Reply.Cooldown)), nil
}

// reserveFor charges for a large answer while the command can still be refused.
func (c *conn) reserveFor(answer reply.Reply) error {
	if bytes := 2 * sizeOf(answer); bytes > admission.SmallBytes { // Once as it is, and once encoded.
		return c.ticket.Reserve(bytes)
	}
	return nil
}

type commitResult uint8

const (
	changed commitResult = iota // The name was not as expected.
	// changedInDoubt is the same, but an earlier try of the swap may be what changed it.
	changedInDoubt
	committed
)

// commit returns the name's state, after the swap if that was done.
func (c *conn) commit(swap *replica.Swap) (snapshot, commitResult, error) {
	swap.RequestID, swap.Holder = rand.Text(), c.holder()
	call, repeated, err := c.call(swap)
	switch refused := refusal.As(err); {
	case refused == nil && swap.Delete:
		c.last = snapshot{}
		return c.last, committed, nil
	case refused == nil:
		c.last = snapshotOf(swap.Name, call.Core.Reply.LeaseStatus, nil)
		return c.last, committed, nil
	case refused.Code == refusal.Aborted || refused.Cooldown != nil:
		found := c.remember(snapshotOf(swap.Name, refused.Held, refused.Cooldown))
		if repeated {
			return found, changedInDoubt, nil
		}
		return found, changed, nil
	case refused.Code == refusal.Unavailable && refused.HoldOff == 0, refused.Code == refusal.ResourceExhausted && repeated:
		return snapshot{}, changed, mayHaveActed(refused)
	default:
		return snapshot{}, changed, err
	}
}

func mayHaveActed(why error) error {
	refused := refusal.As(why)
	return refusal.Newf(refused.Code, "%s (the command may or may not have taken effect)", refused.Message)
}

// remember forgets the client's last lock once that is seen to have gone.
func (c *conn) remember(s snapshot) snapshot {
	if s.name == c.last.name && s.lease.Edition() != c.last.lease.Edition() {
		c.last = snapshot{}
	}
	return s
}

// call outlasts a slow election. A swap keeps its request id, so it is applied once.
// repeated says that the request may have been sent more than once, from here or by the router.
func (c *conn) call(request replica.Request) (call *route.Call, repeated bool, err error) {
	for range leaderTries {
		if call, err = c.server.do(c.service(), c.ctx, request); refusal.CodeOf(err) != refusal.Unavailable || c.ctx.Err() != nil {
			break
		}
		repeated = true
	}
	c.ticket.EndPage() // A name with a line has a list in its answer.
	return call, repeated || err != nil && refusal.As(err).Repeated, err
}

// holder is the label that people see beside the client's locks.
func (c *conn) holder() string {
	label := "redis "
	for _, part := range [...]string{c.library, c.name} {
		if part != "" {
			label += part + " "
		}
	}
	return label + c.address
}
