package redis

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/tenure-lease/tenure/internal/server/redis/reply"
	"github.com/tenure-lease/tenure/internal/server/refusal"
)

// command is one that the port serves. Its handlers get the arguments after its name.
type command struct {
	// least and most count those arguments.
	least, most int
	// onKey is set if the command can be part of a script or a MULTI.
	onKey keyHandler
	// onConn is set if it cannot, or if it does otherwise when it stands alone.
	onConn func(c *conn, args []string) (reply.Reply, error)
	traits traits
}

// keyHandler answers a fault that Redis would report with a reply.Error, which a
// script can catch. An error undoes the whole transaction.
type keyHandler func(t *transaction, args []string) (reply.Reply, error)

type traits uint8

const (
	beforeAuth  traits = 1 << iota // needs no access key
	neverQueued                    // acts at once, even after MULTI
	runsScript
	tellsTime // would give a script a clock
)

const many = maxArguments

var commands map[string]command

// A script's commands are looked up here too, which a plain initializer may not do.
func init() {
	commands = map[string]command{
		"get":      {1, 1, onFirst(get), nil, 0},
		"getrange": {3, 3, onFirst(getRange), nil, 0},
		"strlen":   {1, 1, onFirst(strLen), nil, 0},
		"type":     {1, 1, onFirst(typeOf), nil, 0},
		"digest":   {1, 1, onFirst(digest), nil, 0},
		"exists":   {1, many, summed(exists), (*conn).exists, 0},
		"mget":     {1, many, mGet, (*conn).mGet, 0},

		"tenure.token": {2, 2, onFirst(token), nil, 0},

		"set":    {2, many, onFirst(set), nil, 0},
		"setnx":  {2, 2, onFirst(setNX), nil, 0},
		"setex":  {3, 3, onFirst(setWithExpiry("setex", inSeconds)), nil, 0},
		"psetex": {3, 3, onFirst(setWithExpiry("psetex", inMilliseconds)), nil, 0},
		"getset": {2, 2, onFirst(getSet), nil, 0},
		"mset":   {2, many, mSet, nil, 0},
		"msetnx": {2, many, mSetNX, nil, 0},

		"del":     {1, many, summed(del), (*conn).del, 0},
		"unlink":  {1, many, summed(del), (*conn).del, 0},
		"getdel":  {1, 1, onFirst(getDel), nil, 0},
		"delex":   {1, 3, onFirst(delEx), nil, 0},
		"delifeq": {2, 2, onFirst(delIfEq), nil, 0},

		"expire":      {2, many, onFirst(expire("expire", inSeconds)), nil, 0},
		"pexpire":     {2, many, onFirst(expire("pexpire", inMilliseconds)), nil, 0},
		"expireat":    {2, many, onFirst(expire("expireat", atSecond)), nil, 0},
		"pexpireat":   {2, many, onFirst(expire("pexpireat", atMillisecond)), nil, 0},
		"getex":       {1, many, onFirst(getEx), nil, 0},
		"persist":     {1, 1, onFirst(persist), nil, 0},
		"ttl":         {1, 1, onFirst(timeToLive(inSeconds)), nil, 0},
		"pttl":        {1, 1, onFirst(timeToLive(inMilliseconds)), nil, 0},
		"expiretime":  {1, 1, onFirst(timeToLive(atSecond)), nil, tellsTime},
		"pexpiretime": {1, 1, onFirst(timeToLive(atMillisecond)), nil, tellsTime},

		"eval":       {2, many, nil, nil, runsScript},
		"evalsha":    {2, many, nil, nil, runsScript},
		"eval_ro":    {2, many, nil, nil, runsScript},
		"evalsha_ro": {2, many, nil, nil, runsScript},
		"script":     {1, many, nil, (*conn).script, 0},

		"multi":   {0, 0, nil, (*conn).beginMulti, neverQueued},
		"exec":    {0, 0, nil, (*conn).exec, neverQueued},
		"discard": {0, 0, nil, (*conn).discard, neverQueued},
		"watch":   {1, many, nil, (*conn).watch, neverQueued},
		"unwatch": {0, 0, nil, (*conn).unwatch, 0},

		"hello":   {0, many, nil, (*conn).hello, beforeAuth},
		"auth":    {1, 2, nil, (*conn).auth, beforeAuth},
		"quit":    {0, many, nil, (*conn).quit, beforeAuth | neverQueued},
		"reset":   {0, 0, nil, (*conn).reset, beforeAuth | neverQueued},
		"ping":    {0, 1, ping, nil, 0},
		"echo":    {1, 1, ping, nil, 0},
		"select":  {1, 1, selectDB, nil, 0},
		"client":  {1, many, nil, (*conn).client, 0},
		"info":    {0, many, nil, (*conn).info, 0},
		"role":    {0, 0, nil, always(reply.Array{reply.Bulk("master"), reply.Integer(0), reply.Array{}}), 0},
		"command": {0, many, nil, describeCommands, 0},
		"config":  {1, many, nil, config, 0},
		"cluster": {0, many, nil, always(reply.Error("ERR This instance has cluster support disabled")), 0},
	}
}

// lookUp returns the command that a request names, and its name in lower case.
func lookUp(request []string) (name string, _ command, _ error) {
	name = strings.ToLower(request[0])
	found, ok := commands[name]
	if !ok {
		return "unknown", found, unserved(name)
	}
	if n := len(request) - 1; n < found.least || n > found.most {
		return name, found, replyError(wrongArguments(name))
	}
	return name, found, nil
}

func wrongArguments(name string) reply.Error {
	return reply.Error("ERR wrong number of arguments for '" + name + "' command")
}

// dispatch answers a request, and counts it.
func (c *conn) dispatch(request []string) reply.Reply {
	backend, began := c.server.backend.Load(), time.Now()
	if backend == nil {
		c.refused(strings.ToLower(request[0]), refusal.Unavailable)
		return reply.Error("LOADING Tenure is starting")
	}
	name, answer, err := c.run(request)
	code := refusal.CodeOf(err)
	if _, failed := answer.(reply.Error); code == refusal.Unknown || err == nil && failed {
		code = refusal.InvalidArgument
	}
	backend.Count("redis."+name, code.String(), time.Since(began))
	if code == refusal.ResourceExhausted {
		c.pause = c.ticket.Party.NextHoldBack()
	}
	if err != nil {
		c.refused(name, code)
		return errorReply(err)
	}
	return answer
}

func (c *conn) run(request []string) (name string, _ reply.Reply, err error) {
	name, found, err := lookUp(request)
	if err == nil {
		err = c.admit(found)
	} else {
		err = cmp.Or(c.ticket.Begin(c.ctx, 0), err) // A flood of these must get no more than its share.
	}
	var answer reply.Reply
	switch args := request[1:]; {
	case err != nil && (name == "exec" || name == "discard"):
		c.multi = multi{} // The client takes it to be over, and must not have its next commands queued.
	case c.multi.open && (err != nil || found.traits&neverQueued == 0):
		answer, err = c.queue(name, found, args, err)
	case err != nil:
	case found.onConn != nil:
		answer, err = found.onConn(c, args)
	default:
		answer, err = c.atomically(c.workOf(name, found, args))
	}
	return name, answer, err
}

// admit identifies the client if it has not said who it is, and waits for its turn.
func (c *conn) admit(found command) error {
	if c.session == nil && found.traits&beforeAuth == 0 {
		if err := c.logInWithoutKey(); err != nil {
			return err
		}
	}
	if err := context.Cause(c.ctx); err != nil {
		c.quitting = true
		return err
	}
	return c.ticket.Begin(c.ctx, 0)
}

func (c *conn) workOf(name string, found command, args []string) work {
	if found.traits&runsScript != 0 {
		return c.eval(name, args)
	}
	return func(t *transaction) (reply.Reply, error) { return found.onKey(t, args) }
}

// unserved says what to use in place of a command. It begins as Redis would, since
// clients try a new command and fall back on those words.
func unserved(name string) error {
	instead := "keep other data in Redis, and take locks with SET key value NX PX milliseconds"
	switch {
	case strings.HasSuffix(name, "subscribe") || strings.HasSuffix(name, "publish") || name == "pubsub":
		instead = "it has no pub/sub, so use a lock that polls, or wait in line with one of Tenure's clients"
	case name == "keys" || name == "scan" || name == "dbsize":
		instead = "list them with 'tenure list'"
	case strings.HasPrefix(name, "flush"):
		instead = "end one with DEL, or with 'tenure revoke'"
	}
	return invalid("unknown command %.40q: Tenure's Redis port serves only locks: %s", name, instead)
}
