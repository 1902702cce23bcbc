package tenure

import (
	"context"
	"math/rand/v2"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-lease/tenure/internal/client/pool"
	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/holder"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

// driver is a claim while one goroutine has it to itself, acquiring or
// releasing. In between, the renewer has it.
type driver struct {
	core  holder.Claim
	claim Claim
	note  string
	// cooldown is what the release asks for, and released whether it was accepted.
	cooldown time.Duration
	released bool
	// refusal is the last reply, if it was one.
	refusal *tenurev1.Refusal
	// inTheWay is the token of the lease that OnWait last heard of.
	inTheWay Token
	// toldOfHoldOff keeps a long wait to one warning.
	toldOfHoldOff bool
}

// drive makes the calls that the core asks for, until it leaves its present
// phase. The error is ctx's, or that the client is closed.
func (c *Client) drive(ctx context.Context, d *driver, now clock.Instant) error {
	for phase, failed := d.core.Phase(), false; ; {
		if d.core.Observe(now); d.core.Phase() != phase {
			return nil
		}
		req, ok := d.core.Step(now)
		if !ok {
			until := c.open
			if phase == holder.Acquiring {
				until = c.claiming
			}
			if err := sleep(ctx, until, clock.Step(now, d.core.Wake())); err != nil {
				return err
			}
			now = c.now()
			continue
		}
		call := &pool.Call{Name: req.Name, Limit: d.core.Wake().Sub(now), Retry: failed}
		d.encode(req, &call.Message)
		reply, err := c.pool.Do(ctx, call)
		if err != nil {
			d.core.Answer(c.now(), req.Attempt, holder.Reply{Verdict: holder.Unknown}, 0)
			return err
		}
		gist := decode(reply)
		now, failed = call.Answered, gist.Verdict == holder.Unknown || gist.Verdict == holder.AtLimit
		d.core.Answer(now, req.Attempt, gist, rand.Uint32())
		d.refusal, d.released = reply.GetRefusal(), reply.GetReleased() || d.cooldown > 0 && reply.GetCooldown() != nil
		if d.refusal.GetHoldOff() != nil && !d.toldOfHoldOff && d.core.Phase() == holder.Acquiring {
			d.toldOfHoldOff = true
			c.pool.Warn(pool.HoldOffError(d.refusal.Message))
		}
		if held := d.refusal.GetHeld(); held != nil && held.Token != d.inTheWay && d.claim.OnWait != nil && d.core.Phase() == holder.Acquiring {
			d.inTheWay = held.Token
			d.claim.OnWait(infoOf(held))
			now = c.now()
		}
	}
}

func (d *driver) encode(req holder.Request, call *tenurev1.Call) {
	switch req.Op {
	case holder.Acquire:
		call.Request = &tenurev1.Call_Acquire{Acquire: &tenurev1.AcquireRequest{
			Name:      req.Name,
			Ttl:       durationpb.New(d.claim.TTL),
			Holder:    d.claim.Holder,
			Value:     d.claim.Value,
			RequestId: req.RequestID,
			Slots:     int32(d.claim.Slots),
			Wait:      optionalDuration(req.Wait),
			Waited:    optionalDuration(req.Waited),
			KeepPlace: req.Wait > 0,
		}}
	case holder.Renew:
		call.Request = &tenurev1.Call_RenewMany{RenewMany: &tenurev1.RenewMany{Names: []string{req.Name}, Tokens: []int64{req.Token}}}
	case holder.Release:
		release := &tenurev1.ReleaseRequest{Name: req.Name, Token: req.Token, RequestId: req.RequestID, Note: d.note}
		release.Cooldown = optionalDuration(d.cooldown)
		call.Request = &tenurev1.Call_Release{Release: release}
	}
}

func optionalDuration(d time.Duration) *durationpb.Duration {
	if d == 0 {
		return nil
	}
	return durationpb.New(d)
}

// decode returns the gist of a reply.
func decode(reply *tenurev1.Reply) holder.Reply {
	switch result := reply.GetResult().(type) {
	case *tenurev1.Reply_Acquired:
		return holder.Reply{Verdict: holder.OK, Name: result.Acquired.Name, Token: result.Acquired.Token}
	case *tenurev1.Reply_Released:
		if result.Released {
			return holder.Reply{Verdict: holder.OK}
		}
		return holder.Reply{Verdict: holder.NotCurrent}
	case *tenurev1.Reply_Renewed:
		return holder.Reply{Verdict: renewalVerdict(reply, 0, 1)}
	default:
		return holder.Reply{Verdict: verdictOf(connect.Code(reply.GetRefusal().GetCode())), HoldOff: reply.GetRefusal().GetHoldOff().AsDuration()}
	}
}

// renewalVerdict returns what reply says of the i-th of n renewals. A refusal
// of the whole call says nothing of any one lease.
func renewalVerdict(reply *tenurev1.Reply, i, n int) holder.Verdict {
	switch codes := reply.GetRenewed().GetCodes(); {
	case connect.Code(reply.GetRefusal().GetCode()) == connect.CodeResourceExhausted:
		return holder.AtLimit
	case len(codes) != n:
		return holder.Unknown
	case codes[i] == 0:
		return holder.OK
	default:
		return verdictOf(connect.Code(codes[i]))
	}
}

func verdictOf(refusal connect.Code) holder.Verdict {
	switch refusal {
	case connect.CodeAborted:
		return holder.Held
	case connect.CodeAlreadyExists:
		return holder.InCooldown
	case connect.CodeFailedPrecondition:
		return holder.NotCurrent
	case connect.CodeResourceExhausted:
		return holder.AtLimit
	case connect.CodeInvalidArgument, connect.CodePermissionDenied, connect.CodeUnauthenticated:
		return holder.Rejected
	default:
		return holder.Unknown
	}
}
