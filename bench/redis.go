package main

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/redis/go-redis/v9"
)

// Redis, syncing every write, is a further reference for one node. Its locks
// have no tokens, waiters or replication.
var redisSystem = system{"redis", func(ctx context.Context, l *lab, _ int) (cluster, error) {
	all, err := l.newServers(1)
	if err != nil {
		return nil, err
	}
	host, port, _ := net.SplitHostPort(all[0].addr)
	all[0].args = []string{"redis-server", "--bind", host, "--port", port, "--dir", all[0].dir, "--save", "", "--appendonly", "yes", "--appendfsync", "always"}
	return redisCluster{all}, all.launch(ctx, all[0].accepts)
}}

type redisCluster struct{ servers }

func (c redisCluster) processes() servers { return c.servers }

func (c redisCluster) leader(context.Context) (*server, error) { return c.servers[0], nil }

func (c redisCluster) connect(ctx context.Context, _ bool) (client, error) {
	return connectRedis(ctx, c.servers[0].addr)
}

// portSystem is Tenure, given Redis's commands by Redis's client.
var portSystem = system{"redis port", func(ctx context.Context, l *lab, nodes int) (cluster, error) {
	c, err := tenureSystem.start(ctx, l, nodes)
	return portCluster{c}, err
}}

type portCluster struct{ cluster }

// connect goes straight to the leader, as the other clients do.
func (c portCluster) connect(ctx context.Context, _ bool) (client, error) {
	leader, err := c.leader(ctx)
	if err != nil {
		return nil, err
	}
	return connectRedis(ctx, leader.redisAddr)
}

func connectRedis(ctx context.Context, addr string) (client, error) {
	r := redis.NewClient(&redis.Options{Addr: addr, PoolSize: manyCallers})
	return redisClient{r}, r.Ping(ctx).Err()
}

type redisClient struct{ *redis.Client }

var unlock = redis.NewScript(`return redis.call("GET", KEYS[1]) == ARGV[1] and redis.call("DEL", KEYS[1]) or 0`)

func (c redisClient) close() { _ = c.Close() }

func (c redisClient) cycle(ctx context.Context, name string) error {
	if err := c.SetArgs(ctx, name, holder, redis.SetArgs{Mode: "NX", TTL: 10 * time.Second}).Err(); err != nil {
		return err
	}
	deleted, err := unlock.Run(ctx, c, []string{name}, holder).Int()
	if err == nil && deleted != 1 {
		err = fmt.Errorf("%s was not held", name)
	}
	return err
}
