// Package redis fences commands in Redis and Redis Cluster, through go-redis.
//
// The mark is an ordinary key, and is as durable as one: a failover can lose it,
// along with the writes made after it.
package redis

import (
	"context"
	"fmt"
	"reflect"
	"strings"

	goredis "github.com/redis/go-redis/v9"

	"github.com/tenure-lease/tenure/fence"
	"github.com/tenure-lease/tenure/internal/client/fencescript"
)

var commandScript = goredis.NewScript(fencescript.Redis)

// Key returns "{name}:suffix", a key that Redis Cluster keeps in the same slot
// as the mark of the lease name. Outside a cluster any key can be fenced.
func Key(name, suffix string) string { return hashTag(name) + ":" + suffix }

// MarkKey returns "tenure:fence:{name}", the key that holds the greatest token
// seen for the lease name.
func MarkKey(name string) string { return "tenure:fence:" + hashTag(name) }

// A brace in a name would end the tag early, or empty it and so switch it off.
var tagEscaper = strings.NewReplacer("%", "%25", "{", "%7B", "}", "%7D")

func hashTag(name string) string { return "{" + tagEscaper.Replace(name) + "}" }

// A Fence is one tenure's access to Redis. It is safe for concurrent use.
type Fence struct {
	client goredis.UniversalClient
	ring   *goredis.Ring // the client or what it wraps, if that is a ring
	mark   string
	token  int64
}

// Advance raises the mark of the lease name to token, so that older holders are
// refused from now on, or returns [fence.ErrStale].
//
// A client that spreads keys over independent servers, or fails over between
// them, gets [fence.ErrInvalid]: a Ring of several servers, a MultiDBClient, or
// a ClusterClient whose ClusterSlots option lists several standalone servers.
func Advance(ctx context.Context, client goredis.UniversalClient, name string, token int64) (*Fence, error) {
	if name == "" {
		return nil, fmt.Errorf("%w: the lease name is empty", fence.ErrInvalid)
	}
	f := &Fence{client: client, mark: MarkKey(name), token: token}
	if err := f.inspect(ctx, reflect.ValueOf(client), maxWrappers); err != nil {
		return nil, err
	}
	if err := f.run(ctx, commandScript, nil, nil).Err(); err != nil {
		return nil, err
	}
	return f, nil
}

// Do checks the token and runs a command on a key in one atomic step:
//
//	f.Do(ctx, "HSET", key, "state", "paid")
//
// If the token is stale, the result's error is [fence.ErrStale] and the command
// has not run. For several commands or keys, use [Fence.Eval].
func (f *Fence) Do(ctx context.Context, command, key string, args ...any) *goredis.Cmd {
	return f.run(ctx, commandScript, []string{key}, append([]any{command, key}, args...))
}

// A Script is Lua for [Fence.Eval].
type Script struct{ fenced *goredis.Script }

// NewScript puts the fence in front of lua, which sees only its own KEYS and
// ARGV. It cannot begin with a #! line.
func NewScript(lua string) *Script {
	const hideFenceArguments = "table.remove(KEYS, 1) table.remove(ARGV, 1)\n"
	return &Script{goredis.NewScript(fencescript.RedisGuard + hideFenceArguments + lua)}
}

// Eval checks the token and runs script in one atomic step. If the token is
// stale, the result's error is [fence.ErrStale] and the script has not run.
func (f *Fence) Eval(ctx context.Context, script *Script, keys []string, args ...any) *goredis.Cmd {
	return f.run(ctx, script.fenced, keys, args)
}

func (f *Fence) run(ctx context.Context, script *goredis.Script, keys []string, args []any) *goredis.Cmd {
	// A ring's servers can be changed at any time.
	if err := checkRing(f.ring); err != nil {
		return goredis.NewCmdResult(nil, err)
	}
	cmd := script.Run(ctx, f.client, append([]string{f.mark}, keys...), append([]any{f.token}, args...)...)
	switch err := cmd.Err(); {
	case goredis.HasErrorPrefix(err, "TENURE_STALE"):
		cmd.SetErr(fmt.Errorf("%w: %w", fence.ErrStale, err))
	case goredis.HasErrorPrefix(err, "TENURE_INVALID"):
		cmd.SetErr(fmt.Errorf("%w: %w", fence.ErrInvalid, err))
	case goredis.HasErrorPrefix(err, "TENURE_BAD_MARK"):
		cmd.SetErr(fmt.Errorf("fence: set %q to the lease's latest token: %w", f.mark, err))
	case goredis.HasErrorPrefix(err, "CROSSSLOT"):
		cmd.SetErr(fmt.Errorf("fence: in a cluster, keys need the hash tag of %q, which Key gives them: %w", f.mark, err))
	}
	return cmd
}
