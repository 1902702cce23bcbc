package redis_test

import (
	"context"
	"testing"

	goredis "github.com/redis/go-redis/v9"

	"github.com/tenure-lease/tenure/fence"
	"github.com/tenure-lease/tenure/fence/redis"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

// traced is how programs add to a client.
type traced struct{ goredis.UniversalClient }

func closing[C goredis.UniversalClient](t *testing.T, c C) C {
	t.Cleanup(func() { c.Close() })
	return c
}

func ring(t *testing.T, addrs ...string) *goredis.Ring {
	shards := map[string]string{}
	for _, addr := range addrs {
		shards[addr] = addr
	}
	return closing(t, goredis.NewRing(&goredis.RingOptions{Addrs: shards}))
}

// slotted shares the slots out by hand. The client for Sentinel that reads from
// replicas is one of these, with one master.
func slotted(t *testing.T, addrs ...string) *goredis.ClusterClient {
	var slots []goredis.ClusterSlot
	for i, addr := range addrs {
		share := 16384 / len(addrs)
		slots = append(slots, goredis.ClusterSlot{Start: i * share, End: (i+1)*share - 1, Nodes: []goredis.ClusterNode{{Addr: addr}}})
	}
	return closing(t, goredis.NewClusterClient(&goredis.ClusterOptions{
		ClusterSlots: func(context.Context) ([]goredis.ClusterSlot, error) { return slots, nil },
	}))
}

func TestKindsOfClient(t *testing.T) {
	t.Parallel()
	a, b := testenv.Redis(t), testenv.Redis(t)
	plain := connect(t, &goredis.UniversalOptions{Addrs: []string{a}})
	multi, err := goredis.NewMultiDBClient(t.Context(), &goredis.MultiDBOptions{Clients: []goredis.MultiDBClientConfig{
		{Options: &goredis.Options{Addr: a}}, {Options: &goredis.Options{Addr: b}},
	}})
	want(t, err, nil)
	closing(t, multi)
	pipelined := func(ap *goredis.AutoPipeliner, err error) goredis.UniversalClient {
		want(t, err, nil)
		return ap
	}

	for name, c := range map[string]goredis.UniversalClient{
		"ring of one":         ring(t, a),
		"slots of one master": slotted(t, a),
		"wrapped":             traced{plain},
		"pipelined":           pipelined(plain.AutoPipeline()),
		"pipelined, async":    pipelined(plain.AsyncAutoPipeline()),
	} {
		t.Run("accepts/"+name, func(t *testing.T) {
			old := advance(t, c, name, 5)
			wantReply(t, advance(t, c, name, 9).Do(t.Context(), "INCR", redis.Key(name, "n")), "1")
			want(t, old.Do(t.Context(), "INCR", redis.Key(name, "n")).Err(), fence.ErrStale)
		})
	}
	for name, c := range map[string]goredis.UniversalClient{
		"ring":                   ring(t, a, b),
		"ring with a dead shard": ring(t, a, testenv.FreeAddr(t)),
		"wrapped ring":           &traced{traced{ring(t, a, b)}},
		"several databases":      multi,
		"pipelined databases":    pipelined(multi.AutoPipeline()),
		"slots":                  slotted(t, a, b),
		"pipelined slots":        pipelined(slotted(t, a, b).AutoPipeline()),
	} {
		t.Run("refuses/"+name, func(t *testing.T) {
			_, err := redis.Advance(t.Context(), c, name, 5)
			want(t, err, fence.ErrInvalid)
		})
	}
	for name, shards := range map[string]map[string]string{"grows": {a: a, b: b}, "moves": {a: b}} {
		t.Run("refuses/a ring that "+name, func(t *testing.T) {
			c := ring(t, a)
			f := advance(t, c, name, 5)
			c.SetAddrs(shards)
			want(t, f.Do(t.Context(), "INCR", "n").Err(), fence.ErrInvalid)
		})
	}
}
