package redis

import (
	"github.com/tenure-lease/tenure/internal/server/admission"
	"github.com/tenure-lease/tenure/internal/server/redis/reply"
	"github.com/tenure-lease/tenure/internal/server/refusal"
)

// Some libraries compare and delete with WATCH, GET, MULTI, DEL and EXEC, in place of a script.

const (
	// maxQueuedBytes is what a connection may keep without being charged for it.
	maxQueuedBytes    = admission.SmallBytes
	maxQueued         = 32
	stringHeaderBytes = 16
	// maxExecBytes bounds the answers together, since each script's can be large.
	maxExecBytes = 1 << 20
)

// multi is a connection's MULTI and WATCH.
type multi struct {
	open bool
	// spoiled says that a command could not be queued, or that a WATCH failed.
	spoiled bool
	queued  []work
	bytes   int
	// watched has the name of watchedKey, unless no key is watched.
	watched    snapshot
	watchedKey string
}

func (c *conn) beginMulti([]string) (reply.Reply, error) {
	if c.multi.open {
		return reply.Error("ERR MULTI calls can not be nested"), nil
	}
	c.multi.open = true
	return reply.OK, nil
}

// refused keeps commands from running unguarded. A client may send WATCH, MULTI, DEL
// and EXEC before it reads an answer, since Redis is never too busy for the first two.
func (c *conn) refused(name string, code refusal.Code) {
	switch {
	case name == "watch":
		c.multi.spoiled = true
	case name == "multi" && (code == refusal.ResourceExhausted || code == refusal.Unavailable):
		c.quitting = true
	}
}

// queue keeps a command for EXEC, unless it has been refused already.
func (c *conn) queue(name string, found command, args []string, refused error) (reply.Reply, error) {
	m := &c.multi
	for _, arg := range args {
		m.bytes += stringHeaderBytes + len(arg)
	}
	switch {
	case refused != nil:
	case found.onKey == nil && found.traits&runsScript == 0:
		refused = invalid("'%s' cannot be part of a MULTI: send it by itself", name)
	case len(m.queued) == maxQueued || m.bytes > maxQueuedBytes:
		refused = invalid("a MULTI may have %d commands, of %d bytes in all", maxQueued, maxQueuedBytes)
	default:
		m.queued = append(m.queued, c.workOf(name, found, args))
		return reply.Status("QUEUED"), nil
	}
	m.spoiled = true
	return nil, refused
}

func (c *conn) exec([]string) (reply.Reply, error) {
	m := c.multi
	if !m.open {
		return reply.Error("ERR EXEC without MULTI"), nil
	}
	if c.multi = (multi{}); m.spoiled {
		return reply.Error("EXECABORT Transaction discarded because of previous errors."), nil
	}
	return c.atomically(func(t *transaction) (_ reply.Reply, err error) {
		if m.watched.name != "" {
			if _, err := t.open(m.watchedKey); err != nil || t.before.lease.Edition() != m.watched.lease.Edition() {
				return reply.NullArray{}, err
			}
		}
		answers, size := make(reply.Array, len(m.queued)), 0
		for i, do := range m.queued {
			if answers[i], err = do(t); err != nil {
				return nil, err
			}
			if size += sizeOf(answers[i]); size > maxExecBytes {
				return nil, invalid("the answers of the MULTI take more than %d bytes, which is the limit", maxExecBytes)
			}
		}
		return answers, nil
	})
}

func (c *conn) discard([]string) (reply.Reply, error) {
	if !c.multi.open {
		return reply.Error("ERR DISCARD without MULTI"), nil
	}
	c.multi = multi{}
	return reply.OK, nil
}

func (c *conn) watch(keys []string) (reply.Reply, error) {
	m := &c.multi
	switch {
	case m.open:
		return reply.Error("ERR WATCH inside MULTI is not allowed"), nil
	case m.watched.name != "":
		keys = append(keys, m.watchedKey)
	}
	var seen snapshot
	_, err := c.atomically(func(t *transaction) (reply.Reply, error) {
		defer func() { seen = t.before }()
		return mGet(t, keys) // It refuses a second key.
	})
	if err == nil && m.watched.name == "" {
		m.watched, m.watchedKey = seen, keys[0]
	}
	return reply.OK, err
}

func (c *conn) unwatch([]string) (reply.Reply, error) {
	c.multi = multi{}
	return reply.OK, nil
}
