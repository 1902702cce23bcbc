//go:build unix

package redislibs

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tenure-lease/tenure/internal/testing/testcluster"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

const (
	patience = time.Minute
	long     = 5 * time.Minute // No test lasts until a lock with this TTL expires.
)

type operation string

const (
	try     operation = "try"
	wait    operation = "wait" // Acquire with the library's own retries.
	extend  operation = "extend"
	release operation = "release"
)

// A user is one client of a library. It reports false if the library says that the lock is another's.
type user func(op operation, name string, ttl time.Duration) (bool, error)

type starter func(t *testing.T, addr string) user

type library struct {
	name   string
	start  starter
	prefix string // What it puts before a lock's name.
	// By default ShedLock deletes a key without asking whose it is.
	releasesAnyLock bool
}

const shedLockPrefix = "job-lock:default:"

var libraries = []library{
	{name: "ShedLock with Lettuce", start: shedLock("lettuce", "default"), prefix: shedLockPrefix, releasesAnyLock: true},
	{name: "ShedLock with Jedis and safeUpdate", start: shedLock("jedis", "safe"), prefix: shedLockPrefix},
	{name: "redsync", start: startRedsync},
	{name: "redislock", start: startRedislock},
	{name: "redis-py blocking", start: redisPy("blocking")},
	{name: "redis-py async", start: redisPy("async")},
	{name: "redlock 4", start: redlock("4")},
	{name: "redlock 5", start: redlock("5")},
}

func TestMain(m *testing.M) {
	// The server is built in its own module, with that module's dependencies.
	if err := os.Chdir("../.."); err != nil {
		panic(err)
	}
	testcluster.Main(m)
}

func TestLibraries(t *testing.T) {
	for _, lib := range libraries {
		t.Run(lib.name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, lib)
			s.contendExtendAndRelease()
			s.expire()
			s.killTheLeader()
		})
	}
}

// scene is a cluster of three, and users of one library.
type scene struct {
	*testing.T
	library
	cluster *testcluster.Cluster
	leader  *testcluster.Node
	// The holder has a load balancer's address, which leads to the leader while that lives.
	// The rival and the observer each have a follower's.
	holder, rival user
	observer      *redis.Client
}

func newScene(t *testing.T, lib library) *scene {
	c := testcluster.New(t, testcluster.Options{Nodes: 3, Redis: true})
	c.Start()
	leader := c.Leader()
	followers := c.Others(leader)
	balancer := testenv.HAProxy(t, fmt.Sprintf(`
listen tenure
 mode tcp
 bind {addr}
 timeout connect 10s
 timeout client 5m
 timeout server 5m
 server leader %s check inter 100ms fall 1
 server follower %s backup
 timeout check 10s
 retries 10
 option redispatch 1
`, leader.RedisAddr, followers[0].RedisAddr), nil)
	return &scene{
		T: t, library: lib, cluster: c, leader: leader,
		holder: lib.start(t, balancer), rival: lib.start(t, followers[1].RedisAddr), observer: connect(t, followers[0].RedisAddr),
	}
}

func (s *scene) want(want bool, who user, op operation, name string, ttl time.Duration) {
	s.Helper()
	if got, err := who(op, name, ttl); got != want || err != nil {
		s.Fatalf("%s %s gave %v and %v, want %v", op, name, got, err, want)
	}
}

// token returns the fencing token of a lock that is held, which both ports must agree on.
func (s *scene) token(name string) int64 {
	s.Helper()
	key := s.prefix + name
	value, getErr := s.observer.Get(s.Context(), key).Result()
	token, tokenErr := s.observer.Do(s.Context(), "TENURE.TOKEN", key, value).Int64()
	native, nativeErr := s.cluster.Client().Get(s.Context(), key)
	if err := errors.Join(getErr, tokenErr, nativeErr); err != nil {
		s.Fatalf("reading %s: %v", key, err)
	}
	if native.Lease == nil || native.Lease.Token != token {
		s.Fatalf("%s has token %d on the Redis port, and is %+v on the main one", key, token, native.Lease)
	}
	return token
}

// wantExtended checks that a lock which began with the long TTL now has twice that, and the same token.
func (s *scene) wantExtended(name string, token int64) {
	s.Helper()
	if left, err := s.observer.PTTL(s.Context(), s.prefix+name).Result(); err != nil || left <= long || left > 2*long {
		s.Fatalf("%s has %v left (%v)", name, left, err)
	}
	if now := s.token(name); now != token {
		s.Fatalf("the token of %s went from %d to %d", name, token, now)
	}
}

// handOver releases the holder's lock while the rival waits for it.
func (s *scene) handOver(name string, token int64) {
	s.Helper()
	var waiting sync.WaitGroup
	var got bool
	var err error
	waiting.Go(func() { got, err = s.rival(wait, name, long) })
	s.want(true, s.holder, release, name, long)
	if waiting.Wait(); !got || err != nil {
		s.Fatalf("waiting for %s gave %v and %v", name, got, err)
	}
	if next := s.token(name); next <= token {
		s.Fatalf("token %d of %s came after %d", next, name, token)
	}
	s.want(true, s.rival, release, name, long)
	if err := s.observer.Get(s.Context(), s.prefix+name).Err(); !errors.Is(err, redis.Nil) {
		s.Fatalf("%s outlived its release (%v)", name, err)
	}
}

// race has both users try for a new lock at once. It returns how many won, and any errors.
func (s *scene) race(name string) (winners int, err error) {
	var group sync.WaitGroup
	var won [2]bool
	var errs [2]error
	for i, who := range []user{s.holder, s.rival} {
		group.Go(func() { won[i], errs[i] = who(try, name, long) })
	}
	group.Wait()
	for _, w := range won {
		if w {
			winners++
		}
	}
	return winners, errors.Join(errs[:]...)
}

func (s *scene) contendExtendAndRelease() {
	s.want(true, s.holder, try, "report", long)
	token := s.token("report")
	s.want(false, s.rival, try, "report", long)
	s.want(true, s.holder, extend, "report", 2*long)
	s.wantExtended("report", token)
	s.handOver("report", token)
	for round := range 20 {
		if winners, err := s.race(fmt.Sprint("calm-", round)); winners != 1 || err != nil {
			s.Fatalf("a race had %d winners (%v)", winners, err)
		}
	}
}

func (s *scene) expire() {
	const short = 3 * time.Second
	s.want(true, s.holder, try, "brief", long)
	sent := time.Now()
	s.want(true, s.holder, extend, "brief", short)
	s.want(true, s.rival, wait, "brief", long)
	// ShedLock rounds a TTL down to whole milliseconds.
	if waited := time.Since(sent); waited < short-time.Millisecond {
		s.Fatalf("a lock of %v expired after %v", short, waited)
	}
	if s.releasesAnyLock {
		return
	}
	token := s.token("brief")
	if _, err := s.holder(release, "brief", long); err != nil {
		s.Fatal(err)
	}
	if s.token("brief") != token {
		s.Fatal("a release after expiry changed the next holder's lock")
	}
}

func (s *scene) killTheLeader() {
	s.want(true, s.holder, try, "durable", long)
	token := s.token("durable")

	// Races go on through the failover. A call may fail with its connection, but two must never win.
	var rounds atomic.Int64
	var killed atomic.Bool
	var racing sync.WaitGroup
	racing.Go(func() {
		for calm, deadline := 0, time.Now().Add(patience); calm < 5; {
			after := killed.Load()
			winners, err := s.race(fmt.Sprint("storm-", rounds.Add(1)))
			if winners > 1 || time.Now().After(deadline) {
				s.Errorf("race %d had %d winners (%v)", rounds.Load(), winners, err)
				return
			}
			if after && winners == 1 && err == nil {
				calm++
			}
		}
	})
	testenv.Eventually(s, "races to begin", func() bool { return rounds.Load() > 2 || s.Failed() })
	s.leader.Kill()
	killed.Store(true)
	if racing.Wait(); s.Failed() {
		s.FailNow()
	}

	s.want(false, s.rival, try, "durable", long)
	s.want(true, s.holder, extend, "durable", 2*long)
	s.wantExtended("durable", token)
	s.handOver("durable", token)
}
