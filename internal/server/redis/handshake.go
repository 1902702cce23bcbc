package redis

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tenure-lease/tenure/internal/server/redis/reply"
)

// This file is what clients say before they get to work.

const (
	// redisVersion is the release whose behaviour the port follows. Clients choose commands by it.
	redisVersion = "7.0.0"
	// maxClientName leaves room in a holder's label for a name, a library and an address.
	maxClientName = 80
)

func (c *conn) hello(args []string) (_ reply.Reply, err error) {
	resp3, name := c.resp3, c.name
	if len(args) > 0 {
		if args[0] != "2" && args[0] != "3" {
			return reply.Error("NOPROTO unsupported protocol version"), nil
		}
		resp3, args = args[0] == "3", args[1:]
	}
	for len(args) > 0 && err == nil {
		switch option := strings.ToLower(args[0]); {
		case option == "auth" && len(args) >= 3:
			_, err = c.auth(args[1:3])
			args = args[3:]
		case option == "setname" && len(args) >= 2:
			name, err = clientName(args[1])
			args = args[2:]
		default:
			err = invalid("Syntax error in HELLO option %.40q", args[0])
		}
	}
	if err == nil && c.session == nil {
		err = c.logInWithoutKey()
	}
	if err != nil {
		return nil, err
	}
	c.resp3, c.name = resp3, name
	return reply.Map{
		reply.Bulk("server"), reply.Bulk("redis"), reply.Bulk("version"), reply.Bulk(redisVersion),
		reply.Bulk("proto"), 2 + oneIf(resp3), reply.Bulk("id"), reply.Integer(c.id),
		reply.Bulk("mode"), reply.Bulk("standalone"), reply.Bulk("role"), reply.Bulk("master"), reply.Bulk("modules"), reply.Array{},
	}, nil
}

// clientName takes what Redis does, and cuts it short.
func clientName(name string) (string, error) {
	if strings.ContainsFunc(name, func(r rune) bool { return r < '!' || r > '~' }) {
		return "", invalid("Client names cannot contain spaces, newlines or special characters.")
	}
	return strings.Clone(name[:min(len(name), maxClientName)]), nil
}

func (c *conn) client(args []string) (reply.Reply, error) {
	rename := func(field *string, to string) (reply.Reply, error) {
		name, err := clientName(to)
		if err == nil {
			*field = name
		}
		return reply.OK, err
	}
	switch subcommand, args := strings.ToLower(args[0]), args[1:]; {
	case subcommand == "setname" && len(args) == 1:
		return rename(&c.name, args[0])
	case subcommand == "setinfo" && len(args) == 2 && strings.EqualFold(args[0], "lib-name"):
		return rename(&c.library, args[1])
	case subcommand == "setinfo" && len(args) == 2, subcommand == "no-evict", subcommand == "no-touch":
		return reply.OK, nil
	case subcommand == "getname" && c.name == "":
		return reply.Null{}, nil
	case subcommand == "getname":
		return reply.Bulk(c.name), nil
	case subcommand == "id":
		return reply.Integer(c.id), nil
	case subcommand == "info":
		return reply.Bulk(fmt.Sprintf("id=%d addr=%s name=%s db=0 resp=%d lib-name=%s\n", c.id, c.address, c.name, 2+oneIf(c.resp3), c.library)), nil
	default:
		return nil, unknownSubcommand("CLIENT", subcommand, "SETNAME, GETNAME, SETINFO, ID or INFO")
	}
}

func unknownSubcommand(command, subcommand, known string) error {
	return invalid("unknown subcommand %.40q of %s, or wrong number of arguments: give %s", subcommand, command, known)
}

// info has what clients look for. Every node takes writes, so each is a master.
func (c *conn) info(wanted []string) (reply.Reply, error) {
	var text []string
	for _, section := range [...]struct{ title, lines string }{
		{"Server", "redis_version:" + redisVersion + "\nredis_mode:standalone\narch_bits:64\nrun_id:" + c.server.runID + "\nserver_name:tenure\ntenure_version:" + c.server.config.Version},
		{"Memory", "maxmemory_policy:noeviction"},
		{"Persistence", "loading:0"},
		{"Replication", "role:master\nconnected_slaves:0"},
		{"Cluster", "cluster_enabled:0"},
	} {
		if len(wanted) == 0 || slices.ContainsFunc(wanted, func(word string) bool {
			return slices.Contains([]string{strings.ToLower(section.title), "all", "default", "everything"}, strings.ToLower(word))
		}) {
			text = append(text, "# "+section.title+"\n"+section.lines+"\n")
		}
	}
	return reply.Bulk(strings.ReplaceAll(strings.Join(text, "\n"), "\n", "\r\n")), nil
}

func (c *conn) quit([]string) (reply.Reply, error) {
	c.quitting = true
	return reply.OK, nil
}

func (c *conn) reset([]string) (reply.Reply, error) {
	c.logOut()
	c.resp3, c.name, c.multi = false, "", multi{}
	return reply.Status("RESET"), nil
}

func ping(_ *transaction, args []string) (reply.Reply, error) {
	if len(args) == 0 {
		return reply.Status("PONG"), nil
	}
	return reply.Bulk(args[0]), nil
}

func selectDB(_ *transaction, args []string) (reply.Reply, error) {
	if args[0] != "0" {
		return reply.Error("ERR DB index is out of range: Tenure has only database 0, so keep locks apart by a prefix"), nil
	}
	return reply.OK, nil
}

// describeCommands describes none, which clients take for a server that keeps them to itself.
func describeCommands(_ *conn, args []string) (reply.Reply, error) {
	if len(args) > 0 && strings.EqualFold(args[0], "docs") {
		return reply.Map{}, nil
	}
	return reply.Array{}, nil
}

func config(_ *conn, args []string) (reply.Reply, error) {
	if !strings.EqualFold(args[0], "get") {
		return nil, unknownSubcommand("CONFIG", args[0], "GET")
	}
	return reply.Map{}, nil
}

func always(answer reply.Reply) func(*conn, []string) (reply.Reply, error) {
	return func(*conn, []string) (reply.Reply, error) { return answer, nil }
}
