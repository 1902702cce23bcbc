package tenure

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/client/pool"
	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/holder"
	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

// maxUpdateRounds bounds how often one update gives way to others' and is numbered anew.
const maxUpdateRounds = 8

var errOvertaken = &failure{ErrUnavailable, "another's update of the lease overtook this one, which may not have been applied"}

// Change is what [Lease.Update] changes. What is left out stays as it is.
type Change struct {
	// Value is the new value, such as new("10.0.0.7:80"). It may be empty.
	Value *string
	// TTL is the new TTL. The claim's Grace and the guard band follow it unless they
	// were given, and must then fit it. A shorter one does not bring forward a
	// deadline that the lease already has.
	TTL time.Duration
}

// updates puts a lease's updates in order.
type updates struct {
	// turn is full while one is under way, and guards revision.
	turn     chan struct{}
	revision int64
}

// Update changes the lease's value or TTL, keeps its token, and renews it.
// Watchers see the change. Concurrent calls take turns.
//
// It returns [ErrLost] if the lease has ended. After [ErrUnavailable], or ctx's
// error, the change may still take effect, but never after a later one.
func (l *Lease) Update(ctx context.Context, change Change) error {
	u, err := l.prepareUpdate(change)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.Context(), cancel)()
	select {
	case u.turn <- struct{}{}:
		err = l.sendUpdate(ctx, u, change)
		<-u.turn
	case <-ctx.Done():
		err = ctx.Err()
	}
	l.lock()
	defer l.unlock()
	if l.ended {
		return l.endedError()
	}
	return err
}

func (l *Lease) prepareUpdate(change Change) (*updates, error) {
	l.lock()
	defer l.unlock()
	var badValue, badTTL error
	if change.Value != nil && l.extras.fixedValue {
		badValue = fmt.Errorf("the value of %s was fixed by its claim, as a shard's is: publish yours under a name of its own", l.name)
	} else if change.Value != nil {
		badValue = valid.Value(*change.Value)
	}
	if change.TTL != 0 {
		badTTL = l.core.AllowTTL(change.TTL)
	} else if change.Value == nil {
		badTTL = errors.New("the change is empty: give a value, a ttl or both")
	}
	if err := invalid(badValue, badTTL); err != nil {
		return nil, err
	}
	if l.ended {
		return nil, l.endedError()
	}
	w := l.watched()
	if w.updates == nil {
		w.updates = &updates{turn: make(chan struct{}, 1)}
	}
	return w.updates, nil
}

func (l *Lease) endedError() error {
	if l.loss != nil {
		return l.loss
	}
	return notCurrent(l.name, l.token, nil, "lease lost: it has been released")
}

func (l *Lease) sendUpdate(ctx context.Context, u *updates, change Change) error {
	c := l.client
	for range maxUpdateRounds {
		// A number is never used again, since a copy of its call may still be on its way.
		u.revision++
		req := &tenurev1.UpdateRequest{Name: l.name, Token: l.token, Value: change.Value, Ttl: optionalDuration(change.TTL), Revision: u.revision}
		var sent clock.Instant
		attempts := 0
		res, err := rpc.Call(ctx, c.rpc, func(s rpc.Server, ctx context.Context, req *connect.Request[tenurev1.UpdateRequest]) (*connect.Response[tenurev1.UpdateResponse], error) {
			sent, attempts = c.now(), attempts+1
			return s.Update(ctx, req)
		}, req)
		switch code := connect.CodeOf(err); {
		case err == nil && res.GetLease().GetTtl() == nil:
			return &failure{ErrUnavailable, "the answer to an update has no lease"}
		case err == nil:
			l.updated(sent, holder.Reply{Verdict: holder.OK, TTL: res.Lease.Ttl.AsDuration()}, nil)
			return nil
		case code == connect.CodeFailedPrecondition:
			l.updated(sent, holder.Reply{Verdict: holder.NotCurrent}, pool.RefusalIn(err).GetRevocation())
			return ErrLost
		case code != connect.CodeAborted:
			return c.callError(ctx, err)
		}
		u.revision = max(u.revision, pool.RefusalIn(err).GetHeld().GetRevision())
		if attempts > 1 {
			break // An earlier attempt may have been applied, and a repeat would undo what followed it.
		}
	}
	return errOvertaken
}

func (l *Lease) updated(sent clock.Instant, reply holder.Reply, revocation *tenurev1.Revocation) {
	now := l.lock()
	defer l.unlock()
	before := l.core.SafeUntil()
	if l.core.Updated(now, sent, reply, rand.Uint32()); reply.Verdict == holder.NotCurrent {
		l.refuse(revocation)
	}
	l.client.renewer.settle(l)
	l.announce(before)
}
