package tenure

import (
	"cmp"
	"context"
	"math/rand/v2"
	"time"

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
	// note, outcome and cooldown go with the release.
	note     string
	outcome  workOutcome
	cooldown time.Duration
	// reply is the last one, which came at answered.
	reply    *tenurev1.Reply
	answered clock.Instant
	// grant is the last reply that was one.
	grant *tenurev1.Lease
	// requestID is that of the last Acquire.
	requestID string
	// shown means that the grant has become a Lease.
	shown bool
	// held is the last reply that said that the name is another's.
	held *tenurev1.Refusal
	// inTheWay is the token of the lease that OnWait last heard of.
	inTheWay Token
	// toldOfHoldOff keeps a long wait to one warning.
	toldOfHoldOff bool
	// expected is its entry in a testClient. As the key there, the driver itself would move to the heap.
	expected *expectedReply
}

// drive makes the calls that the core asks for, until it leaves its present
// phase. The error is ctx's, or that the client is closed.
func (c *Client) drive(ctx context.Context, d *driver, now clock.Instant) error {
	c.inTest.expect(d, nil, now)
	defer c.inTest.forget(d)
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
		c.inTest.expect(d, call, now.Add(req.Wait))
		reply, err := c.pool.Do(ctx, call)
		c.inTest.expect(d, nil, now)
		if err != nil {
			d.core.Answer(c.now(), req.Attempt, holder.Reply{Verdict: holder.Unknown}, 0)
			return err
		}
		gist := decode(reply)
		now, failed = call.Answered, gist.Verdict == holder.Unknown || gist.Verdict == holder.AtLimit
		d.core.Answer(now, req.Attempt, gist, rand.Uint32())
		if failed && d.core.Phase() == phase && c.observers.wantEvents() {
			c.observers.tell(LeaseEvent{Kind: LeaseRetried, Name: req.Name, Token: req.Token, Err: retryError(req.Op, reply)})
		}
		if d.reply, d.answered = reply, now; phase == holder.Acquiring && c.hear(d, gist.Verdict) {
			now = c.now()
		}
	}
}

// retryError says why a call is to be made again. reply is nil if there has been none.
func retryError(op holder.Op, reply *tenurev1.Reply) error {
	call := [...]string{holder.Acquire: "acquire", holder.Renew: "renew", holder.Release: "release"}[op]
	why := cmp.Or(reply.GetRefusal().GetMessage(), "no server has accepted it yet")
	return &failure{ErrUnavailable, call + ": " + why}
}

// hear takes what a reply to an acquiring claim says beyond its gist. It reports
// whether it has called OnWait, which takes time.
func (c *Client) hear(d *driver, verdict holder.Verdict) bool {
	refusal := d.reply.GetRefusal()
	if grant := d.reply.GetAcquired(); grant != nil {
		d.grant = grant
	} else if verdict == holder.Held {
		d.held = refusal
	}
	if d.core.Phase() != holder.Acquiring {
		return false
	}
	if refusal.GetHoldOff() != nil && !d.toldOfHoldOff {
		d.toldOfHoldOff = true
		c.pool.Warn(pool.HoldOffError(refusal.Message))
	}
	held := refusal.GetHeld()
	if held == nil || held.Token == d.inTheWay || d.claim.OnWait == nil {
		return false
	}
	d.inTheWay = held.Token
	d.claim.OnWait(infoOf(held))
	return true
}

func (d *driver) encode(req holder.Request, call *tenurev1.Call) {
	switch req.Op {
	case holder.Acquire:
		d.requestID = req.RequestID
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
			Shared:    d.claim.Shared,
			Priority:  d.claim.Priority,
			Schedule:  d.claim.Schedule.encode(),
		}}
	case holder.Renew:
		call.Request = &tenurev1.Call_RenewMany{RenewMany: &tenurev1.RenewMany{Names: []string{req.Name}, Tokens: []int64{req.Token}, ReadsNotices: true}}
	case holder.Release:
		release := &tenurev1.ReleaseRequest{Name: req.Name, Token: req.Token, RequestId: req.RequestID, Note: d.note, Outcome: string(d.outcome)}
		release.Cooldown = optionalDuration(d.cooldown)
		if d.claim.Schedule != nil && !d.shown {
			release.Token, release.RequestId = 0, d.requestID // With its token, it would count as an attempt.
		}
		call.Request = &tenurev1.Call_Release{Release: release}
	}
}

func optionalDuration(d time.Duration) *durationpb.Duration {
	if d == 0 {
		return nil
	}
	return durationpb.New(d)
}
