// Package shard spreads a number of shards evenly over the workers that
// are alive, with a lease and a fencing token for each shard.
//
// A worker holds the lease GROUP/workers/ID, watches the list of workers, works
// out its share from that, and takes or gives up leases GROUP/shards/N until it
// has that many. Only the two oldest workers, the scouts, watch the shards: they
// tell a worker that is short which ones are free. So traffic grows with the
// shards that move, and not with shards times workers.
//
// Only the leases decide who owns a shard, so a worker or a scout whose view is
// out of date can delay balance, but cannot cause an overlap.
package shard

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"time"

	"github.com/tenure-lease/tenure"
)

// MaxShards is the most shards that a group can have.
const MaxShards = 16384

// ErrMismatch means that the group is running with another number of shards in
// the same generation.
var ErrMismatch = errors.New("workers disagree about the number of shards")

// Group says which shards a worker is to share in.
type Group struct {
	// Name is the prefix of the group's leases, less a final slash.
	Name string
	// Shards is how many there are. To change it, raise Generation too.
	Shards int
	// TTL is about how long a dead worker's shards go without an owner.
	TTL time.Duration
	// Grace and Holder are as in [tenure.Claim].
	Grace  time.Duration
	Holder string
	// Generation numbers the ways in which the work has been divided, from 0.
	// Only the highest that has a live worker runs, and it starts only when all
	// work of the others has stopped. Their workers stand by inside [Run], and
	// start again if it goes away.
	Generation int
	// Retry, if set, has work that fails called again for that shard alone,
	// under the same lease.
	Retry Backoff
	// Logger is told of each retry, and of waits for another generation. The
	// default is [slog.Default].
	Logger *slog.Logger
}

// Work runs for one shard, numbered from 0, on a goroutine of its own. It must
// return when ctx ends, which is when the shard is to move or its lease is lost.
// In a move, the next owner starts only after it has returned.
//
// If it returns nil before that, the shard stays with this worker, idle. If it
// returns an error before that, it is called again as [Group.Retry] says, or
// without that the worker leaves the group. But if the error is fence.ErrStale, or
// the lease turns out to have ended, the shard is lost and nothing else happens.
type Work func(ctx context.Context, shard int, lease *tenure.Lease) error

// Run joins the group as one worker, and runs work for each shard that it owns.
// Workers' shares differ by one at most. A join moves only the newcomer's share,
// and a leave only the leaver's. After a pause or an outage it joins again.
//
// It returns when every call of work has, with ctx's error, work's, or one that
// will not pass, such as [ErrMismatch].
func Run(ctx context.Context, client *tenure.Client, group Group, work Work) error {
	return run(ctx, client, group, work)
}

// leaser is what a worker uses of a [tenure.Client]. Tests count its calls.
type leaser interface {
	Lead(context.Context, tenure.Claim, func(context.Context, *tenure.Lease) error) error
	TryHold(context.Context, tenure.Claim, func(context.Context, *tenure.Lease) error) error
	Check(context.Context, string, tenure.Token, ...tenure.Consistency) error
	Watch(ctx context.Context, name string) iter.Seq2[tenure.Event, error]
	WatchPrefix(ctx context.Context, prefix string) iter.Seq2[tenure.Event, error]
}

func run(ctx context.Context, client leaser, group Group, work Work) error {
	switch {
	case group.Name == "":
		return fmt.Errorf("%w: the group's name is empty: give one such as billing", tenure.ErrInvalid)
	case group.Shards < 1 || group.Shards > MaxShards:
		return fmt.Errorf("%w: shards is %d: give 1 to %d", tenure.ErrInvalid, group.Shards, MaxShards)
	case group.Generation < 0:
		return fmt.Errorf("%w: generation is %d: give 0 or more", tenure.ErrInvalid, group.Generation)
	}
	if err := group.Retry.check(); err != nil {
		return err
	}
	// Generation 0 has no older one to stop, so until it has to stand by it announces nothing.
	if group.Generation == 0 {
		if err := join(ctx, client, group, work); !errors.Is(err, errStandBy) {
			return err
		}
	}
	return takeTurns(ctx, client, group, func(ctx context.Context) error { return join(ctx, client, group, work) })
}

// join is in the list of workers, as far as it can be, until it fails or must stand by.
func join(ctx context.Context, client leaser, group Group, work Work) error {
	for {
		err := client.Lead(ctx, group.claim(workersDir+scoutMark+rand.Text()[len(scoutMark):]), func(ctx context.Context, membership *tenure.Lease) error {
			return newWorker(client, group, work, membership).run(ctx)
		})
		if !errors.Is(err, errGaveWay) {
			return err
		}
		pause(ctx, longPause)
	}
}

const (
	workersDir = "workers/"
	shardsDir  = "shards/"
	wantsDir   = "wants/"
	offersDir  = "offers/"
	// scoutMark begins the id of a worker that can be a scout. One of an earlier
	// release cannot, and needs none: it watches every shard itself.
	scoutMark = "s-"
)

func (g Group) prefix() string { return g.Name + "/" }

func (g Group) logger() *slog.Logger {
	return cmp.Or(g.Logger, slog.Default()).With("group", g.Name, "generation", g.Generation)
}

// claim gives every lease the layout as its value, so that one who disagrees
// finds out for as long as any of them is held.
func (g Group) claim(suffix string) tenure.Claim {
	return tenure.Claim{Name: g.prefix() + suffix, TTL: g.TTL, Grace: g.Grace, Holder: g.Holder, Value: g.layout(), FixedValue: true}
}
