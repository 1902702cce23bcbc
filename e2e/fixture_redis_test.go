//go:build unix

package e2e

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/testing/testcluster"
)

// fixtureLock is a Redis lock, which formats from 3 on can keep.
type fixtureLock struct {
	Key   string
	Token int64
}

const fixtureLockValue = "not text: \xff"

func fixturePort(t *testing.T, c *testcluster.Cluster, key string) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: c.Nodes[0].RedisAddr, Password: key, TLSConfig: c.TLS})
	t.Cleanup(func() { client.Close() })
	return client
}

// makeLock takes a lock through each kind of swap.
func makeLock(t *testing.T, port *redis.Client, key string) fixtureLock {
	ctx := t.Context()
	for _, command := range []redis.Cmder{
		port.SetNX(ctx, key, "deleted", time.Hour), port.Del(ctx, key), port.SetNX(ctx, key, "replaced", time.Hour),
		port.SetXX(ctx, key, fixtureLockValue, time.Hour), port.Expire(ctx, key, valid.MaxTTL),
	} {
		noError(t, command.Err())
	}
	token, err := port.Do(ctx, "TENURE.TOKEN", key, fixtureLockValue).Int64()
	noError(t, err)
	return fixtureLock{key, token}
}

func (l fixtureLock) check(t *testing.T, port *redis.Client) {
	ctx := t.Context()
	token, left := port.Do(ctx, "TENURE.TOKEN", l.Key, fixtureLockValue), port.TTL(ctx, l.Key)
	if deleted := port.Del(ctx, l.Key); token.Val() != l.Token || left.Val() < valid.MaxTTL-time.Hour || deleted.Val() != 1 {
		t.Errorf("the lock with token %d gives %v; %v; %v", l.Token, token, left, deleted)
	}
}
