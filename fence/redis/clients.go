package redis

import (
	"context"
	"fmt"
	"reflect"
	"sync/atomic"

	goredis "github.com/redis/go-redis/v9"

	"github.com/tenure-lease/tenure/fence"
)

// maxWrappers ends the search in a wrapper that refers to itself.
const maxWrappers = 8

// multiDB is goredis.MultiDBClient, which is experimental and so is not named.
type multiDB interface{ ActiveDatabaseID() int }

func unfit(client string) error {
	return fmt.Errorf("%w: %s can send a write to a server that lacks the mark: use a client of one server, of Sentinel or of Redis Cluster", fence.ErrInvalid, client)
}

// inspect refuses a client that could part the mark from the keys. It uses
// reflection because an AutoPipeliner, like a program's own wrapper, has no
// method that tells what kind of client is inside.
func (f *Fence) inspect(ctx context.Context, client reflect.Value, depth int) error {
	if client.Kind() == reflect.Interface {
		client = client.Elem()
	}
	switch {
	case depth == 0 || !client.IsValid() || client.IsZero() || client.Type() == reflect.TypeFor[*goredis.Client]():
		return nil
	case client.Type() == reflect.TypeFor[*goredis.Ring]():
		f.ring = (*goredis.Ring)(client.UnsafePointer())
		return nil
	case client.Type() == reflect.TypeFor[*goredis.ClusterClient]():
		return checkCluster(ctx, (*goredis.ClusterClient)(client.UnsafePointer()))
	case client.Type().Implements(reflect.TypeFor[multiDB]()):
		return unfit("a MultiDBClient")
	}
	if client = reflect.Indirect(client); client.Kind() != reflect.Struct {
		return nil
	}
	for field, value := range client.Fields() {
		if field.Type.Implements(reflect.TypeFor[goredis.UniversalClient]()) {
			if err := f.inspect(ctx, value, depth-1); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkRing accepts only a ring of one server. A ring lists just the shards that
// are up, so the one that it lists must be the only one that it was made with.
func checkRing(ring *goredis.Ring) error {
	if ring == nil {
		return nil
	}
	made, up := ring.Options().Addrs, ring.GetShardClients()
	if len(made) != 1 || len(up) > 1 {
		return unfit("a Ring of several servers")
	}
	for _, addr := range made {
		if len(up) == 1 && up[0].Options().Addr != addr {
			return unfit("a Ring whose server has been changed")
		}
	}
	return nil
}

// checkCluster refuses standalone servers among which the program itself shares
// out the slots. Unlike a real cluster's, they accept any key that they are sent.
func checkCluster(ctx context.Context, cluster *goredis.ClusterClient) error {
	if cluster.Options().ClusterSlots == nil {
		return nil
	}
	var masters atomic.Int64
	err := cluster.ForEachMaster(ctx, func(context.Context, *goredis.Client) error {
		masters.Add(1)
		return nil
	})
	if err != nil || masters.Load() <= 1 {
		return err
	}
	err = cluster.ClusterKeySlot(ctx, "any").Err()
	if goredis.HasErrorPrefix(err, "This instance has cluster support disabled") {
		return unfit("a ClusterClient over standalone servers")
	}
	return err
}
