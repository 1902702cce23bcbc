package main

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// floodRedis gives each caller a connection of its own to a Redis port.
func (n *noise) floodRedis(ctx context.Context, call func(context.Context, *redis.Client, int) error) error {
	var ports []*redis.Client
	for _, addr := range n.Redis {
		ports = append(ports, redis.NewClient(&redis.Options{Addr: addr, PoolSize: n.Size, MaxRetries: -1, ReadTimeout: time.Minute, ContextTimeoutEnabled: true}))
	}
	return n.flood(ctx, func(ctx context.Context, i int) error {
		err := call(ctx, ports[i%len(ports)], i)
		if _, answered := errors.AsType[redis.Error](err); answered {
			return errRefused
		}
		return err
	})
}

func (n *noise) redisLocks(ctx context.Context) error {
	value := strings.Repeat("v", 4<<10)
	return n.floodRedis(ctx, func(ctx context.Context, port *redis.Client, i int) error {
		name := numbered("lock", i)
		return errors.Join(port.SetNX(ctx, name, value, time.Minute).Err(), unlock.Run(ctx, port, []string{name}, value).Err())
	})
}

func (n *noise) redisScripts(ctx context.Context) error {
	scripts := []string{`while true do end`, `local s = "x" for i = 1, 31 do s = s .. s end`, `local t = {} for i = 1, 1e9 do t[i] = {} end`}
	return n.floodRedis(ctx, func(ctx context.Context, port *redis.Client, i int) error {
		return port.Eval(ctx, scripts[i%len(scripts)], nil).Err()
	})
}
