package wire

import (
	"encoding/json"
	"time"

	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/gen/forwardv1"
)

// Forward returns c as it travels to a leader. Its actor is left out: the
// leader works that out from the key.
func Forward(c *replica.Call) *forwardv1.Call {
	f := &forwardv1.Call{
		Op: uint32(c.Op), Range: uint32(c.Range), Consistency: uint32(c.Consistency),
		Name: c.Name, Token: int64(c.Token), Ttl: int64(c.TTL), RequestId: c.RequestID,
		Holder: c.Holder, Value: c.Value, Note: c.Note, Slots: int32(c.Slots),
		Wait: int64(c.Wait), Waited: int64(c.Waited), KeepPlace: c.KeepPlace, Cooldown: int64(c.Cooldown), Force: c.Force,
	}
	if n := len(c.Renewals); n > 0 {
		f.Names, f.Tokens = make([]string, n), make([]int64, n)
		for i, r := range c.Renewals {
			f.Names[i], f.Tokens[i] = r.Name, int64(r.Token)
		}
	}
	if q := c.Query; q != nil {
		f.Query = &forwardv1.Query{Prefix: q.Prefix, After: q.After, Limit: int32(q.Limit), Watching: q.Watching, Term: q.Cursor.Term, Seq: q.Cursor.Seq}
	}
	if c.Change != nil {
		f.Change, _ = json.Marshal(c.Change) // It holds only strings and numbers.
	}
	return f
}

// Forwarded fills in a call that another node has sent. It has yet to pass Check.
func Forwarded(c *replica.Call, f *forwardv1.Call) error {
	c.Op, c.Range, c.Consistency = replica.Op(min(f.Op, 255)), int(f.Range), replica.Consistency(min(f.Consistency, 255))
	c.Wait, c.KeepPlace = time.Duration(f.Wait), f.KeepPlace
	c.Command = lease.Command{
		Name: f.Name, Token: lease.Token(f.Token), TTL: time.Duration(f.Ttl), RequestID: f.RequestId,
		Holder: f.Holder, Value: f.Value, Note: f.Note, Slots: int(f.Slots),
		Waited: time.Duration(f.Waited), Cooldown: time.Duration(f.Cooldown), Force: f.Force,
	}
	if q := f.Query; q != nil {
		c.Query = &replica.Query{Prefix: q.Prefix, After: q.After, Limit: int(q.Limit), Watching: q.Watching, Cursor: replica.Cursor{Term: q.Term, Seq: q.Seq}}
	}
	switch c.Op {
	case replica.RenewMany:
		return RenewMany(c, f.Names, f.Tokens)
	case replica.Register:
		return json.Unmarshal(f.Change, &c.Change)
	default:
		return nil
	}
}
