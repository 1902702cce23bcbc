package redis

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/tenure-lease/tenure/internal/server/redis/reply"
)

// This file is the commands that read and delete a key.

const (
	errSyntax     = reply.Error("ERR syntax error")
	errNotInteger = reply.Error("ERR value is not an integer or out of range")
	errNotDigest  = reply.Error("ERR must be exactly 16 hexadecimal characters")
)

// oneKey is a command on the transaction's key. It gets the arguments after the key.
type oneKey func(t *transaction, k *key, args []string) reply.Reply

// onFirst is for a command whose first argument is its key.
func onFirst(do oneKey) keyHandler {
	return func(t *transaction, args []string) (reply.Reply, error) {
		k, err := t.open(args[0])
		if err != nil {
			return nil, err
		}
		return do(t, k, args[1:]), nil
	}
}

// summed is for a command that counts among its keys.
func summed(counts func(*key) bool) keyHandler {
	return func(t *transaction, keys []string) (reply.Reply, error) {
		var sum reply.Integer
		for _, name := range keys {
			k, err := t.open(name)
			if err != nil {
				return nil, err
			}
			sum += oneIf(counts(k))
		}
		return sum, nil
	}
}

func oneIf(condition bool) reply.Integer {
	if condition {
		return 1
	}
	return 0
}

// parseInteger takes only the one way of writing a number that Redis does.
func parseInteger(s string) (int64, bool) {
	n, err := strconv.ParseInt(s, 10, 64)
	return n, err == nil && strconv.FormatInt(n, 10) == s
}

func (k *key) reply() reply.Reply {
	if !k.exists {
		return reply.Null{}
	}
	return reply.Bulk(k.value)
}

func (k *key) digest() string { return fmt.Sprintf("%016x", xxh3.HashString(k.value)) }

func exists(k *key) bool { return k.exists }

func get(_ *transaction, k *key, _ []string) reply.Reply { return k.reply() }

func strLen(_ *transaction, k *key, _ []string) reply.Reply { return reply.Integer(len(k.value)) }

func typeOf(_ *transaction, k *key, _ []string) reply.Reply {
	if !k.exists {
		return reply.Status("none")
	}
	return reply.Status("string")
}

func digest(_ *transaction, k *key, _ []string) reply.Reply {
	if !k.exists {
		return reply.Null{}
	}
	return reply.Bulk(k.digest())
}

func getRange(_ *transaction, k *key, args []string) reply.Reply {
	first, firstOK := parseInteger(args[0])
	last, lastOK := parseInteger(args[1])
	if !firstOK || !lastOK {
		return errNotInteger
	}
	size := int64(len(k.value))
	place := func(index int64) int64 {
		if index < 0 {
			return max(size+index, 0)
		}
		return index
	}
	from, to := place(first), min(place(last), size-1)
	if from > to || first < 0 && last < first {
		return reply.Bulk("")
	}
	return reply.Bulk(k.value[from : to+1])
}

func mGet(t *transaction, keys []string) (reply.Reply, error) {
	values := make(reply.Array, len(keys))
	for i, name := range keys {
		k, err := t.open(name)
		if err != nil {
			return nil, err
		}
		values[i] = k.reply()
	}
	return values, nil
}

// token has none for a value that the same transaction has set, which has yet to be granted.
func token(t *transaction, k *key, args []string) reply.Reply {
	held := t.before.lease
	if held == nil || !held.Redis || held.Revocation() != nil || !k.exists || k.value != args[0] || k.value != t.before.key.value {
		return reply.Null{}
	}
	return reply.Integer(held.Token)
}

func del(k *key) (existed bool) {
	existed, *k = k.exists, key{}
	return existed
}

func getDel(_ *transaction, k *key, _ []string) reply.Reply {
	defer del(k)
	return k.reply()
}

func delIfEq(_ *transaction, k *key, args []string) reply.Reply {
	return oneIf(k.value == args[0] && del(k))
}

func delEx(_ *transaction, k *key, args []string) reply.Reply {
	switch len(args) {
	case 0:
		return oneIf(del(k))
	case 1:
		return wrongArguments("delex")
	}
	condition := strings.ToLower(args[0])
	if k.meetsBadDigest(condition, args[1]) {
		return errNotDigest
	}
	holds, isCondition := k.compare(condition, args[1])
	if !isCondition {
		return reply.Error("ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE")
	}
	return oneIf(holds && del(k))
}

// meetsBadDigest judges only the length, and only if there is a value to compare with, as Redis does.
func (k *key) meetsBadDigest(condition, operand string) bool {
	return k.exists && (condition == "ifdeq" || condition == "ifdne") && len(operand) != len(k.digest())
}

// compare judges a condition of SET or DELEX. A key that does not exist equals nothing.
func (k *key) compare(condition, operand string) (holds, isCondition bool) {
	switch condition {
	case "ifeq", "ifne":
		return (k.exists && k.value == operand) == (condition == "ifeq"), true
	case "ifdeq", "ifdne":
		return (k.exists && strings.EqualFold(k.digest(), operand)) == (condition == "ifdeq"), true
	default:
		return false, false
	}
}
