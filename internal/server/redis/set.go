package redis

import (
	"strings"

	"github.com/tenure-lease/tenure/internal/server/redis/reply"
)

// setOptions are the words after SET's value, or after GETEX's key.
type setOptions struct {
	// condition and expiry are each one word in lower case, or empty.
	condition, operand string
	expiry, amount     string
	get                bool
}

// parseSetOptions lets a word be repeated, as Redis does, but not contradicted.
func parseSetOptions(args []string) (o setOptions, ok bool) {
	for i := 0; i < len(args); i++ {
		word := strings.ToLower(args[i])
		var slot, operand *string
		switch word {
		case "get":
			o.get = true
			continue
		case "nx", "xx":
			slot = &o.condition
		case "ifeq", "ifne", "ifdeq", "ifdne":
			slot, operand = &o.condition, &o.operand
		case "keepttl", "persist":
			slot = &o.expiry
		case "ex", "px", "exat", "pxat":
			slot, operand = &o.expiry, &o.amount
		}
		if slot == nil || *slot != "" && *slot != word || operand != nil && i+1 == len(args) {
			return o, false
		}
		if *slot = word; operand != nil {
			i++
			*operand = args[i]
		}
	}
	return o, true
}

func (o setOptions) allow(k *key) bool {
	if holds, isComparison := k.compare(o.condition, o.operand); isComparison {
		return holds
	}
	return o.condition == "" || k.exists == (o.condition == "xx")
}

func set(_ *transaction, k *key, args []string) reply.Reply {
	o, ok := parseSetOptions(args[1:])
	if !ok || o.expiry == "persist" {
		return errSyntax
	}
	unit, expires := timeUnits[o.expiry]
	var left milliseconds
	if expires {
		var fault reply.Reply
		if left, fault = unit.parsePositive("set", o.amount); fault != nil {
			return fault
		}
	}
	if k.meetsBadDigest(o.condition, o.operand) {
		return errNotDigest
	}
	old, allowed := k.reply(), o.allow(k)
	switch {
	case !allowed:
	case expires:
		k.value = args[0]
		k.expireIn(left)
	case o.expiry == "keepttl" && k.exists:
		k.value = args[0]
	default:
		k.set(args[0], never)
	}
	switch {
	case o.get:
		return old
	case allowed:
		return reply.OK
	default:
		return reply.Null{}
	}
}

func setNX(_ *transaction, k *key, args []string) reply.Reply {
	if k.exists {
		return reply.Integer(0)
	}
	k.set(args[0], never)
	return reply.Integer(1)
}

func setWithExpiry(command string, unit timeUnit) oneKey {
	return func(_ *transaction, k *key, args []string) reply.Reply {
		left, fault := unit.parsePositive(command, args[0])
		if fault != nil {
			return fault
		}
		k.set(args[1], left)
		return reply.OK
	}
}

func getSet(_ *transaction, k *key, args []string) reply.Reply {
	defer k.set(args[0], never)
	return k.reply()
}

// mSet and mSetNX are for scripts that can take several locks, when they are asked for one.
func mSet(t *transaction, pairs []string) (reply.Reply, error) {
	if len(pairs)%2 != 0 {
		return wrongArguments("mset"), nil
	}
	for ; len(pairs) > 0; pairs = pairs[2:] {
		k, err := t.open(pairs[0])
		if err != nil {
			return nil, err
		}
		k.set(pairs[1], never)
	}
	return reply.OK, nil
}

func mSetNX(t *transaction, pairs []string) (reply.Reply, error) {
	if len(pairs)%2 != 0 {
		return wrongArguments("msetnx"), nil
	}
	before, err := t.open(pairs[0])
	if err != nil {
		return nil, err
	}
	was := *before
	if _, err := mSet(t, pairs); err != nil { // It refuses a second key.
		return nil, err
	}
	if was.exists {
		t.key = was
	}
	return oneIf(!was.exists), nil
}
