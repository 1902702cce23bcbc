package redis

import (
	"math"
	"strings"
	"time"

	"github.com/tenure-lease/tenure/internal/server/redis/reply"
)

// timeUnit is a way in which a command gives a time.
type timeUnit struct {
	size milliseconds
	// absolute counts from 1970, by this node's wall clock.
	absolute bool
}

var (
	inSeconds, inMilliseconds = timeUnit{size: 1000}, timeUnit{size: 1}
	atSecond, atMillisecond   = timeUnit{size: 1000, absolute: true}, timeUnit{size: 1, absolute: true}

	timeUnits = map[string]timeUnit{"ex": inSeconds, "px": inMilliseconds, "exat": atSecond, "pxat": atMillisecond}
)

// origin returns how long ago the unit's zero was.
func (u timeUnit) origin() milliseconds {
	if u.absolute {
		return milliseconds(time.Now().UnixMilli())
	}
	return 0
}

func invalidExpiry(command string) reply.Error {
	return reply.Error("ERR invalid expire time in '" + command + "' command")
}

// parse returns how far off a time is, or else what is wrong with it.
func (u timeUnit) parse(command, amount string) (_ milliseconds, fault reply.Reply) {
	n, ok := parseInteger(amount)
	if !ok {
		return 0, errNotInteger
	}
	if limit := math.MaxInt64 / int64(u.size); n > limit || n < -limit {
		return 0, invalidExpiry(command)
	}
	return max(milliseconds(n)*u.size, 0) - u.origin(), nil
}

func (u timeUnit) parsePositive(command, amount string) (_ milliseconds, fault reply.Reply) {
	if n, ok := parseInteger(amount); ok && n <= 0 {
		return 0, invalidExpiry(command)
	}
	return u.parse(command, amount)
}

// expireConditions are the options of EXPIRE.
type expireConditions struct{ nx, xx, gt, lt bool }

func parseExpireConditions(words []string) (c expireConditions, fault reply.Reply) {
	for _, word := range words {
		switch strings.ToLower(word) {
		case "nx":
			c.nx = true
		case "xx":
			c.xx = true
		case "gt":
			c.gt = true
		case "lt":
			c.lt = true
		default:
			return c, errorReply(invalid("Unsupported option %.40q", word))
		}
	}
	switch {
	case c.nx && (c.xx || c.gt || c.lt):
		return c, reply.Error("ERR NX and XX, GT or LT options at the same time are not compatible")
	case c.gt && c.lt:
		return c, reply.Error("ERR GT and LT options at the same time are not compatible")
	default:
		return c, nil
	}
}

func (c expireConditions) allow(t *transaction, wanted milliseconds) bool {
	if t.key.left == never {
		return !c.xx && !c.gt
	}
	return !c.nx && (!c.gt || wanted > t.timeLeft()) && (!c.lt || wanted < t.timeLeft())
}

func expire(command string, unit timeUnit) oneKey {
	return func(t *transaction, k *key, args []string) reply.Reply {
		conditions, fault := parseExpireConditions(args[1:])
		if fault != nil {
			return fault
		}
		left, fault := unit.parse(command, args[0])
		if fault != nil {
			return fault
		}
		allowed := k.exists && conditions.allow(t, left)
		if allowed {
			k.expireIn(left)
		}
		return oneIf(allowed)
	}
}

func getEx(t *transaction, k *key, args []string) reply.Reply {
	o, ok := parseSetOptions(args)
	if !ok || o.get || o.condition != "" || o.expiry == "keepttl" {
		return errSyntax
	}
	value := k.reply()
	if unit, expires := timeUnits[o.expiry]; expires && k.exists {
		left, fault := unit.parsePositive("getex", o.amount)
		if fault != nil {
			return fault
		}
		k.expireIn(left)
	} else if o.expiry == "persist" {
		persist(t, k, nil)
	}
	return value
}

func persist(_ *transaction, k *key, _ []string) reply.Reply {
	expiring := k.exists && k.left != never
	if expiring {
		k.set(k.value, never)
	}
	return oneIf(expiring)
}

func timeToLive(unit timeUnit) oneKey {
	const missing = -2
	return func(t *transaction, k *key, _ []string) reply.Reply {
		switch {
		case !k.exists:
			return reply.Integer(missing)
		case k.left == never:
			return reply.Integer(never)
		default:
			return reply.Integer((t.timeLeft() + unit.origin() + unit.size/2) / unit.size)
		}
	}
}
