//go:build unix

package redislibs

import (
	"errors"
	"testing"
	"time"

	"github.com/bsm/redislock"
	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
)

const retryPause = 50 * time.Millisecond

func connect(t *testing.T, addr string) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: addr})
	t.Cleanup(func() { client.Close() })
	return client
}

func startRedsync(t *testing.T, addr string) user {
	locks := redsync.New(goredis.NewPool(connect(t, addr)))
	values := map[string]string{}
	return func(op operation, name string, ttl time.Duration) (ok bool, err error) {
		mutex := locks.NewMutex(name, redsync.WithExpiry(ttl), redsync.WithValue(values[name]),
			redsync.WithRetryDelay(retryPause), redsync.WithTries(int(patience/retryPause)))
		switch op {
		case try:
			err = mutex.TryLock()
		case wait:
			err = mutex.Lock()
		case extend:
			ok, err = mutex.Extend()
		case release:
			ok, err = mutex.Unlock()
		}
		if err == nil && (op == try || op == wait) {
			ok, values[name] = true, mutex.Value()
		}
		if _, taken := errors.AsType[*redsync.ErrTaken](err); taken {
			return false, nil
		}
		return ok, err
	}
}

func startRedislock(t *testing.T, addr string) user {
	client := redislock.New(connect(t, addr))
	locks := map[string]*redislock.Lock{}
	return func(op operation, name string, ttl time.Duration) (_ bool, err error) {
		switch op {
		case try:
			locks[name], err = client.Obtain(t.Context(), name, ttl, &redislock.Options{Metadata: "who holds it"})
		case wait:
			retries := redislock.LimitRetry(redislock.LinearBackoff(retryPause), int(patience/retryPause))
			locks[name], err = client.Obtain(t.Context(), name, ttl, &redislock.Options{RetryStrategy: retries})
		case extend:
			err = locks[name].Refresh(t.Context(), ttl, nil)
		case release:
			err = locks[name].Release(t.Context())
		}
		if errors.Is(err, redislock.ErrNotObtained) || errors.Is(err, redislock.ErrLockNotHeld) {
			return false, nil
		}
		return err == nil, err
	}
}
