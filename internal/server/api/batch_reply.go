package api

import (
	"sync"

	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/server/protoconv"
	"github.com/tenure-lease/tenure/internal/server/route"
	"github.com/tenure-lease/tenure/internal/server/service"
)

// batchReplier is a replier to a client.
type batchReplier struct {
	*batcher
	replies []*tenurev1.Reply
	memory  []*replyMemory
}

// replyMemory is what the usual replies take. All streams share it, so one at rest keeps none.
type replyMemory struct {
	protoconv.GetMemory
	reply    tenurev1.Reply
	acquired tenurev1.Reply_Acquired
	released tenurev1.Reply_Released
	get      tenurev1.Reply_Get
}

var replyMemories = sync.Pool{New: func() any { return new(replyMemory) }}

func (r *batchReplier) add(c *route.Call) {
	m := replyMemories.Get().(*replyMemory)
	r.replies, r.memory = append(r.replies, m.fill(c)), append(r.memory, m)
}

func (r *batchReplier) flush() error {
	err := r.write(r.replies, nil)
	for i, m := range r.memory {
		*m, r.replies[i], r.memory[i] = replyMemory{}, nil, nil
		replyMemories.Put(m)
	}
	r.replies, r.memory = r.replies[:0], r.memory[:0]
	return err
}

func (m *replyMemory) fill(c *route.Call) *tenurev1.Reply {
	reply := &m.reply
	reply.Id = c.ID
	err := c.Err()
	var ending service.Ending
	if _, isRelease := c.Core.Request.(*replica.Release); isRelease {
		ending, err = service.EndingOf(c, err)
	}
	if err != nil {
		reply.Result = &tenurev1.Reply_Refusal{Refusal: protoconv.Refusal(err)}
		return reply
	}
	switch r := c.Core.Request.(type) {
	case *replica.Acquire:
		reply.Result, m.acquired.Acquired = &m.acquired, m.Lease(c.Core.Reply.LeaseStatus)
	case *replica.RenewMany:
		reply.Result = &tenurev1.Reply_Renewed{Renewed: &tenurev1.RenewManyResult{Codes: c.Codes, Notices: protoconv.Each(r.Notices, protoconv.Notice)}}
	case *replica.Release:
		reply.Result, m.released.Released = &m.released, ending.Ended
		reply.Cooldown, reply.Recorded = protoconv.Cooldown(ending.Cooldown), ending.Recorded
	case *replica.Check:
		reply.Result = &tenurev1.Reply_Check{Check: protoconv.CheckResponse(&c.Core)}
	default:
		reply.Result, m.get.Get = &m.get, m.GetResponse(&c.Core)
	}
	return reply
}
