package rpc

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-lease/tenure/internal/client/pool"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/transport/protocol"
)

const (
	// longestWait is the most that a waiter or a watch spends in one request. It is far
	// below any proxy's timeout, so that a request to a frozen node soon shows as that.
	longestWait = 2 * time.Second
	// longestRest is the pause between the requests of one that has no connection
	// to wait on. It is half the longest time for which a place in line is kept.
	longestRest = 250 * time.Millisecond
)

// call carries out one call of a batch, and words its answer as the stream would.
func (p *plain) call(ctx context.Context, call *tenurev1.Call) *tenurev1.ReplyBatch {
	reply := &tenurev1.Reply{Id: call.Id}
	var err error
	switch r := call.Request.(type) {
	case *tenurev1.Call_RenewMany:
		reply.Result = &tenurev1.Reply_Renewed{Renewed: p.renewals.renew(ctx, r.RenewMany)}
	case *tenurev1.Call_Release:
		var res *tenurev1.ReleaseResponse
		res, err = inSlot(ctx, p, p.releases, within(&p.timeouts.writes, 0, p.urgent.Release), r.Release)
		reply.Result, reply.Cooldown = &tenurev1.Reply_Released{Released: res.GetReleased()}, res.GetCooldown()
		reply.Recorded = res.GetRecorded()
	case *tenurev1.Call_Acquire:
		var res *tenurev1.AcquireResponse
		res, err = p.acquire(ctx, r.Acquire)
		if err == nil && res.GetLease() == nil {
			err = errors.New("the answer has no lease")
		}
		reply.Result = &tenurev1.Reply_Acquired{Acquired: res.GetLease()}
	case *tenurev1.Call_Check:
		result := new(tenurev1.Reply_Check)
		result.Check, err = inSlot(ctx, p, p.brief, within(&p.timeouts.reads, 0, p.bulk.Check), r.Check)
		reply.Result = result
	case *tenurev1.Call_Get:
		result := new(tenurev1.Reply_Get)
		result.Get, err = inSlot(ctx, p, p.brief, within(&p.timeouts.reads, 0, p.bulk.Get), r.Get)
		reply.Result = result
	}
	if err != nil {
		reply.Result = &tenurev1.Reply_Refusal{Refusal: p.refusalOf(err)}
	}
	return &tenurev1.ReplyBatch{Replies: []*tenurev1.Reply{reply}, Hlc: p.hlc.Load()}
}

// refusalOf takes only a node's own words for a verdict. Anything else leaves the outcome unknown.
func (p *plain) refusalOf(err error) *tenurev1.Refusal {
	if attached := pool.RefusalIn(err); attached != nil {
		return attached
	}
	code, message := connect.CodeUnavailable, err.Error()
	if refused, ok := errors.AsType[*connect.Error](err); ok {
		if message = refused.Message(); connect.IsWireError(err) {
			code = refused.Code()
		}
	}
	return &tenurev1.Refusal{Code: uint32(code), Message: p.urgentLink.endpoint.Addr + ": " + message}
}

// acquire waits in short calls, which keep its place in line. If there is no
// connection to spare, it spends the time between them and not at the server.
func (p *plain) acquire(ctx context.Context, given *tenurev1.AcquireRequest) (res *tenurev1.AcquireResponse, err error) {
	wait := given.Wait.AsDuration()
	if wait <= 0 {
		return inSlot(ctx, p, p.brief, within(&p.timeouts.writes, 0, p.bulk.Acquire), given)
	}
	for began, spent := time.Now(), time.Duration(0); spent < wait; spent = time.Since(began) {
		var rest time.Duration
		req := proto.CloneOf(given)
		req.Waited = durationpb.New(given.Waited.AsDuration() + spent)
		if p.waits.tryTake() {
			step := min(wait-spent, longestWait)
			req.Wait = durationpb.New(step)
			res, err = request(ctx, p, within(&p.timeouts.writes, step, p.bulk.Acquire), req)
			p.waits.free()
			rest = min(spent+step-time.Since(began), longestRest) // Only if the server did not wait.
		} else {
			req.Wait = durationpb.New(time.Millisecond)
			res, err = inSlot(ctx, p, p.brief, within(&p.timeouts.writes, 0, p.bulk.Acquire), req)
			rest = min(given.Ttl.AsDuration()/20, longestRest, wait-time.Since(began))
		}
		if connect.CodeOf(err) != connect.CodeAborted || pool.Sleep(ctx, rest) != nil {
			break
		}
	}
	return res, err
}

type unaryMethod[Req, Res any] = func(context.Context, *connect.Request[Req]) (*connect.Response[Res], error)

func inSlot[Req, Res any](ctx context.Context, p *plain, s slots, method unaryMethod[Req, Res], msg *Req) (*Res, error) {
	if err := s.take(ctx); err != nil {
		return nil, err
	}
	defer s.free()
	return request(ctx, p, method, msg)
}

// request makes one request, and takes in what its answer says of the way to the cluster.
func request[Req, Res any](ctx context.Context, p *plain, method unaryMethod[Req, Res], msg *Req) (*Res, error) {
	req := connect.NewRequest(msg)
	req.Header().Set(protocol.HLCHeader, strconv.FormatInt(p.hlc.Load(), 10))
	res, err := method(ctx, req)
	refused, _ := errors.AsType[*connect.Error](err)
	switch {
	case err == nil:
		p.observe(res.Header())
		if p.unready.Load() > 0 {
			p.ping()
		}
		return res.Msg, nil
	case isAboutKey(err), pool.IsStranger(err):
		p.end(err) // As the stream would end. The next dial then says why.
	case connect.IsWireError(err):
		p.observe(refused.Meta())
	case ctx.Err() == nil:
		p.ping() // That finds out whether the proxy has any node left.
	}
	return nil, err
}

func (p *plain) observe(header http.Header) {
	hlc, _ := strconv.ParseInt(header.Get(protocol.HLCHeader), 10, 64) // An old node sends none.
	p.advance(hlc)
}

// advance keeps the greatest hybrid time.
func (p *plain) advance(hlc int64) {
	for known := p.hlc.Load(); hlc > known && !p.hlc.CompareAndSwap(known, hlc); {
		known = p.hlc.Load()
	}
}
