package redis

import (
	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/server/redis/reply"
	"github.com/tenure-lease/tenure/internal/server/refusal"
)

// MGET, EXISTS and DEL take several keys. Outside a script or a MULTI, each key is a step of its own.

func (c *conn) eachKey(keys []string, do keyHandler) (reply.Array, error) {
	answers := make(reply.Array, len(keys))
	for i := range keys {
		var err error
		if answers[i], err = c.atomically(func(t *transaction) (reply.Reply, error) { return do(t, keys[i:i+1]) }); err != nil {
			return answers[:i], err
		}
	}
	return answers, nil
}

func sum(counts reply.Array) (total reply.Integer) {
	for _, n := range counts {
		total += n.(reply.Integer)
	}
	return total
}

func (c *conn) mGet(keys []string) (reply.Reply, error) {
	// Each value is in memory as it was read, and again in the answer.
	if err := c.ticket.Reserve(2 * len(keys) * valid.MaxValueBytes); err != nil {
		return nil, err
	}
	return c.eachKey(keys, onFirst(get))
}

func (c *conn) exists(keys []string) (reply.Reply, error) {
	counts, err := c.eachKey(keys, summed(exists))
	return sum(counts), err
}

// del first looks for a key that it would be refused, so as not to stop half way.
func (c *conn) del(keys []string) (reply.Reply, error) {
	if len(keys) > 1 {
		if _, err := c.eachKey(keys, c.mayDelete); err != nil {
			return nil, err
		}
	}
	counts, err := c.eachKey(keys, summed(del))
	if refused := refusal.As(err); refused != nil && len(counts) > 0 {
		err = refusal.Newf(refused.Code, "%s (the %d keys before it are gone)", refused.Message, len(counts))
	}
	return sum(counts), err
}

func (c *conn) mayDelete(t *transaction, keys []string) (reply.Reply, error) {
	k, err := t.open(keys[0])
	if err != nil {
		return nil, err
	}
	if held := t.before.lease; k.exists && (held == nil || !held.Redis) {
		return nil, refusal.Newf(refusal.PermissionDenied, "%s is not a Redis lock, so none of the keys was deleted", t.before.name)
	}
	return reply.OK, c.session.Caller().MayHold(t.before.name)
}
