package protoconv

import (
	"encoding/json"
	"time"

	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/gen/forwardv1"
	"github.com/tenure-lease/tenure/internal/server/route"
)

// The kinds of forwarded call. Nodes of different versions exchange them, so they never change.
const (
	opAcquire        = 1
	opRenew          = 2
	opRenewMany      = 3
	opRelease        = 4
	opRevoke         = 5
	opReset          = 6
	opRegister       = 7
	opCheck          = 8
	opGet            = 9
	opList           = 10
	opPoll           = 11
	opHistory        = 12
	opShortenHoldOff = 14
	opUpdate         = 15
	opJobs           = 16
	opForgetJob      = 17
	opSwap           = 18
)

// Forwarded fills in f with c as it travels to a leader. Its actor is left out: the
// leader works that out from the key.
func Forwarded(f *forwardv1.Call, c *replica.Call) {
	f.Range, f.Name = uint32(c.Range), c.Request.Subject()
	f.Consistency, f.Wait = uint32(replica.ConsistencyOf(c.Request)), int64(replica.WaitOf(c.Request))
	if command := replica.CommandOf(c.Request); command != nil {
		f.AddedFields = lease.AddedFields(command)
	}
	switch r := c.Request.(type) {
	case *replica.Acquire:
		f.Op, f.Ttl, f.RequestId, f.Holder, f.Value = opAcquire, int64(r.TTL), r.RequestID, r.Holder, r.Value
		f.Slots, f.Waited, f.KeepPlace = int32(r.Slots), int64(r.Waited), r.KeepPlace
	case *replica.Renew:
		f.Op, f.Token = opRenew, int64(r.Token)
	case *replica.Update:
		f.Op, f.Token = opUpdate, int64(r.Token)
	case *replica.RenewMany:
		f.IgnoresNotices = r.IgnoresNotices
		f.Op, f.Names, f.Tokens = opRenewMany, make([]string, len(r.Renewals)), make([]int64, len(r.Renewals))
		for i, renewal := range r.Renewals {
			f.Names[i], f.Tokens[i] = renewal.Name, int64(renewal.Token)
		}
	case *replica.Release:
		f.Op, f.Token, f.RequestId, f.Note, f.Cooldown = opRelease, int64(r.Token), r.RequestID, r.Note, int64(r.Cooldown)
	case *replica.Revoke:
		f.Op, f.Token, f.Holder, f.Note, f.Force = opRevoke, int64(r.Token), r.By, r.Reason, r.Force
	case *replica.Swap:
		f.Op = opSwap
	case *replica.Reset:
		f.Op = opReset
	case *replica.ForgetJob:
		f.Op = opForgetJob
	case *replica.Jobs:
		f.Op, f.Query = opJobs, &forwardv1.Query{Prefix: r.Prefix, After: r.After, Limit: int32(r.Limit)}
	case *replica.Register:
		f.Op = opRegister
		f.Change, _ = json.Marshal(r.Change) // It holds only strings and numbers.
	case *replica.ShortenHoldOff:
		f.Op = opShortenHoldOff
	case *replica.Check:
		f.Op, f.Token = opCheck, int64(r.Token)
	case *replica.Get:
		if f.Op = opGet; r.Watching {
			f.Query = &forwardv1.Query{Watching: true}
		}
	case *replica.List:
		f.Op, f.Query = opList, &forwardv1.Query{Prefix: r.Prefix, After: r.After, Limit: int32(r.Limit), Watching: r.Watching}
	case *replica.Poll:
		f.Op, f.Query = opPoll, &forwardv1.Query{Prefix: r.Prefix, Term: r.Cursor.Term, Seq: r.Cursor.Seq}
	case *replica.History:
		f.Op = opHistory
	}
}

// ParseForwarded fills in a call that another node has sent. It has yet to be checked.
func ParseForwarded(c *replica.Call, f *forwardv1.Call) (err error) {
	c.Range = int(f.Range)
	if c.Request, err = forwardedRequest(f); err != nil {
		return err
	}
	if command := replica.CommandOf(c.Request); command != nil && len(f.AddedFields) > 0 {
		return lease.SetAddedFields(command, f.AddedFields)
	}
	return nil
}

func forwardedRequest(f *forwardv1.Call) (replica.Request, error) {
	token, consistency, q := lease.Token(f.Token), replica.Consistency(min(f.Consistency, 255)), f.Query
	switch f.Op {
	case opAcquire:
		return &replica.Acquire{Wait: time.Duration(f.Wait), KeepPlace: f.KeepPlace, Claim: lease.Claim{
			Name: f.Name, RequestID: f.RequestId, TTL: time.Duration(f.Ttl), Slots: int(f.Slots),
			Holder: f.Holder, Value: f.Value, Waited: time.Duration(f.Waited),
		}}, nil
	case opRenew:
		return &replica.Renew{Name: f.Name, Token: token}, nil
	case opUpdate:
		return &replica.Update{Name: f.Name, Token: token}, nil
	case opRenewMany:
		return RenewMany(f.Names, f.Tokens, f.IgnoresNotices)
	case opRelease:
		return &replica.Release{Name: f.Name, Token: token, RequestID: f.RequestId, Note: f.Note, Cooldown: time.Duration(f.Cooldown)}, nil
	case opRevoke:
		return &replica.Revoke{Name: f.Name, Token: token, By: f.Holder, Reason: f.Note, Force: f.Force}, nil
	case opSwap:
		return &replica.Swap{Name: f.Name}, nil
	case opReset:
		return &replica.Reset{Name: f.Name}, nil
	case opForgetJob:
		return &replica.ForgetJob{Name: f.Name}, nil
	case opJobs:
		return &replica.Jobs{Name: f.Name, Prefix: q.GetPrefix(), After: q.GetAfter(), Limit: int(q.GetLimit())}, nil
	case opRegister:
		r := new(replica.Register)
		return r, json.Unmarshal(f.Change, &r.Change)
	case opShortenHoldOff:
		return new(replica.ShortenHoldOff), nil
	case opCheck:
		return &replica.Check{Name: f.Name, Token: token, Consistency: consistency}, nil
	case opGet:
		return &replica.Get{Name: f.Name, Consistency: consistency, Watching: q.GetWatching()}, nil
	case opList:
		return &replica.List{Prefix: q.GetPrefix(), After: q.GetAfter(), Limit: int(q.GetLimit()), Consistency: consistency, Watching: q.GetWatching()}, nil
	case opPoll:
		return &replica.Poll{Name: f.Name, Prefix: q.GetPrefix(), Cursor: replica.Cursor{Term: q.GetTerm(), Seq: q.GetSeq()}, Wait: time.Duration(f.Wait)}, nil
	case opHistory:
		return &replica.History{Name: f.Name}, nil
	default:
		return nil, route.ErrUnknownCall
	}
}
