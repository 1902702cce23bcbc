package redis

import (
	"time"

	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/server/redis/reply"
)

// This file has no I/O: a transaction is commands at work on a copy of one key.

// milliseconds is how Redis counts time. It reaches further than a Duration.
type milliseconds int64

// never is the time left of a key with no expiry.
const never milliseconds = -1

const maxExpiry = milliseconds(valid.MaxTTL / time.Millisecond)

// key is a key as commands see it.
type key struct {
	exists bool
	value  string
	left   milliseconds
	// retimed says that the transaction has set left.
	retimed bool
}

func (k *key) set(value string, left milliseconds) { *k = key{true, value, left, true} }

// expireIn deletes a key whose time is not in the future.
func (k *key) expireIn(left milliseconds) {
	if k.set(k.value, left); left <= 0 {
		*k = key{}
	}
}

// snapshot is what is known of a name.
type snapshot struct {
	name string
	key  key
	// lease is nil if the name is vacant, or is only in a cooldown.
	lease      *lease.Lease
	inCooldown bool
	// overdue says that a lock's time has run out, and its expiry is on the way.
	overdue bool
}

func snapshotOf(name string, held replica.LeaseStatus, cooldown *lease.Cooldown) snapshot {
	s := snapshot{name: name, lease: held.Lease}
	switch l := held.Lease; {
	case l != nil:
		// Another node reports whole milliseconds. Rounding up keeps PTTL, and an extension built on it, from being early.
		left := min(held.Remaining.Milliseconds()+1, max(l.TTL, held.Remaining).Milliseconds())
		s.key = key{exists: true, value: l.Value(), left: milliseconds(left)}
		if l.Redis {
			s.key.value, s.overdue = unescape(l.Value()), held.Remaining == 0
		}
	case cooldown != nil: // Nobody can have the name, so it looks held.
		s.key, s.inCooldown = key{exists: true, left: milliseconds(max(time.Until(cooldown.Until.Time()).Milliseconds(), 1))}, true
	}
	return s
}

// transaction is one run of some commands.
type transaction struct {
	// before is the state that the run starts from. If it is of another name than
	// the one that is opened, that one is taken to be vacant.
	before snapshot
	opened bool
	key    key
	// timed says that the run has looked at the time left.
	timed bool
}

// work is what a command, a script or an EXEC does. It may be run several times,
// and must not block. If it returns an error, nothing is committed.
type work func(*transaction) (reply.Reply, error)

// open returns the transaction's key, which must be the only one.
func (t *transaction) open(redisKey string) (*key, error) {
	name, err := nameOf(redisKey)
	switch {
	case err != nil:
		return nil, err
	case t.opened && name != t.before.name:
		return nil, notALock("one atomic step uses the keys %.80q and %.80q, and Tenure changes one at a time: take each lock by itself, in a fixed order", t.before.name, name)
	case !t.opened:
		if name != t.before.name {
			t.before = snapshot{name: name}
		}
		t.opened, t.key = true, t.before.key
	}
	return &t.key, nil
}

// timeLeft is the way to read key.left.
func (t *transaction) timeLeft() milliseconds {
	t.timed = t.timed || t.key.exists && !t.key.retimed
	return t.key.left
}

// effect returns the swap that makes the key what the run has made of its copy,
// or nil if that is no change. Only the end result has to be a lock.
func (t *transaction) effect() (*replica.Swap, error) {
	was, now := t.before.key, t.key
	if !t.opened || now == was {
		return nil, nil
	}
	swap := &replica.Swap{Name: t.before.name, Expected: t.before.lease.Edition(), Delete: !now.exists, Value: escapeValue(now.value)}
	switch {
	case t.before.inCooldown:
		return nil, invalid("%s is in a cooldown: wait for its end, or use 'tenure reset'", swap.Name)
	case now.left == never:
		return nil, notALock("the key would have no expiry, and so outlive a holder that dies: give the lock a timeout, as SET key value NX PX milliseconds does")
	case now.left > maxExpiry:
		return nil, invalid("the expiry is %d ms away: the limit is 30 days", now.left)
	case len(swap.Value) > valid.MaxValueBytes:
		return nil, invalid("the value takes %d bytes as text: the limit is %d", len(swap.Value), valid.MaxValueBytes)
	case now.retimed:
		swap.TTL = time.Duration(now.left) * time.Millisecond
	}
	return swap, nil
}

func notALock(format string, args ...any) error {
	return invalid("Tenure's Redis port serves only locks: "+format, args...)
}
