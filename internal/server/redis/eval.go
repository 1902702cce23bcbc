package redis

import (
	"errors"
	"strings"

	"github.com/tenure-lease/tenure/internal/server/redis/reply"
	"github.com/tenure-lease/tenure/internal/server/redis/script"
)

// eval returns the work of EVAL or one of its kin.
func (c *conn) eval(command string, args []string) work {
	bySHA, readOnly := strings.HasPrefix(command, "evalsha"), strings.HasSuffix(command, "_ro")
	var found *script.Script
	return func(t *transaction) (_ reply.Reply, err error) {
		keys, ok := parseInteger(args[1])
		switch rest := int64(len(args[2:])); {
		case !ok:
			return errNotInteger, nil
		case keys < 0:
			return reply.Error("ERR Number of keys can't be negative"), nil
		case keys > rest:
			return reply.Error("ERR Number of keys can't be greater than number of args"), nil
		}
		if err := c.ticket.BeginScript(c.ctx, len(args[0])); err != nil {
			return nil, err
		}
		defer c.ticket.Yield()
		if found == nil && bySHA {
			if found = c.server.scripts.Find(args[0]); found == nil {
				return reply.Error("NOSCRIPT No matching script. Please use EVAL."), nil
			}
		} else if found == nil {
			if found, err = c.server.scripts.Load(args[0]); err != nil {
				return reply.Error("ERR " + err.Error()), nil
			}
		}
		call := t.callFromScript
		if readOnly || found.ReadOnly() {
			call = t.callReadOnly
		}
		answer, err := found.Run(args[2:2+keys], args[2+keys:], call)
		if failure, ok := errors.AsType[script.Error](err); ok {
			err = replyError(failure)
		}
		return answer, err
	}
}

func (t *transaction) callFromScript(request []string) (reply.Reply, error) {
	name, found, err := lookUp(request)
	if fault, catchable := errors.AsType[replyError](err); catchable {
		return reply.Error(fault), nil
	}
	switch {
	case err != nil:
		return nil, err
	case found.onKey == nil || found.traits&tellsTime != 0:
		return nil, invalid("a script may not call '%s'", name)
	default:
		return found.onKey(t, request[1:])
	}
}

func (t *transaction) callReadOnly(request []string) (reply.Reply, error) {
	was, opened := t.key, t.opened
	answer, err := t.callFromScript(request)
	if !opened {
		was = t.before.key
	}
	if err == nil && t.opened && t.key != was {
		return nil, invalid("Write commands are not allowed from read-only scripts.")
	}
	return answer, err
}

func (c *conn) script(args []string) (reply.Reply, error) {
	scripts := c.server.scripts
	switch subcommand, args := strings.ToLower(args[0]), args[1:]; {
	case subcommand == "load" && len(args) == 1:
		if err := c.ticket.BeginScript(c.ctx, len(args[0])); err != nil {
			return nil, err
		}
		loaded, err := scripts.Load(args[0])
		if err != nil {
			return reply.Error("ERR " + err.Error()), nil
		}
		return reply.Bulk(loaded.SHA()), nil
	case subcommand == "exists" && len(args) > 0:
		known := make(reply.Array, len(args))
		for i, sha := range args {
			known[i] = oneIf(scripts.Find(sha) != nil)
		}
		return known, nil
	case subcommand == "flush" && len(args) <= 1:
		// The cache is every key's, and a library reloads its script only once.
		if err := c.session.Caller().MayAdminister(); err != nil {
			return nil, err
		}
		scripts.Flush()
		return reply.OK, nil
	case subcommand == "kill":
		return reply.Error("NOTBUSY No scripts in execution right now."), nil
	default:
		return nil, unknownSubcommand("SCRIPT", subcommand, "LOAD, EXISTS or FLUSH")
	}
}
