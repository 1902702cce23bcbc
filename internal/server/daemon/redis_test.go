package daemon

import (
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tenure-lease/tenure/internal/testing/testenv"
	"github.com/tenure-lease/tenure/internal/transport/tlsfiles"
)

func redisClient(t *testing.T, options redis.Options) *redis.Client {
	options.MaxRetries, options.ReadTimeout = -1, time.Minute
	client := redis.NewClient(&options)
	t.Cleanup(func() { client.Close() })
	return client
}

func TestTheRedisPortIsNotOpenedUnprotected(t *testing.T) {
	t.Parallel()
	n := newNode(t, "n1")
	n.settings.RedisListen = "0.0.0.0:6379"
	wantError(t, n.failure(), "--redis-listen 0.0.0.0:6379 is beyond loopback")
}

func TestTheRedisPortHasTheNodesCertificateAndKeys(t *testing.T) {
	t.Parallel()
	n := newNode(t, "n1")
	c := &n.settings
	c.RedisListen, c.TLS, c.AdminKey = "rediss://127.0.0.1:0", makeCertificates(t, t.TempDir()), strings.Repeat("secret", 8)
	n.start()
	n.awaitReady()
	files, err := tlsfiles.Load(c.TLS, slog.Default())
	if err != nil {
		t.Fatal(err)
	}
	secure := files.ToPeer()
	secure.ServerName = "127.0.0.1"
	lock := func(options redis.Options) error {
		options.Addr = n.RedisAddr()
		return redisClient(t, options).SetNX(t.Context(), "k", "v", time.Minute).Err()
	}
	plain, err := net.Dial("tcp", n.RedisAddr())
	if err != nil {
		t.Fatal(err)
	}
	defer plain.Close()
	_, _ = plain.Write([]byte("PING\r\n")) // The read tells.
	if answer, _ := io.ReadAll(plain); !strings.HasPrefix(string(answer), "-ERR this port speaks TLS") {
		t.Errorf("a client in clear text is told %q", answer)
	}
	wantError(t, lock(redis.Options{TLSConfig: secure}), "NOAUTH")
	testenv.Eventually(t, "a lock", func() bool { return lock(redis.Options{TLSConfig: secure, Password: c.AdminKey}) == nil })
}

func TestAnyNodeTakesAnyCommandAndCountsIt(t *testing.T) {
	t.Parallel()
	nodes := founders(t, 3, 1)
	var ports []*redis.Client
	for _, n := range nodes {
		n.settings.RedisListen = testenv.FreeAddr(t)
		ports = append(ports, redisClient(t, redis.Options{Addr: n.settings.RedisListen}))
	}
	nodes[0].start()
	wantError(t, ports[0].Ping(t.Context()).Err(), "LOADING")
	nodes[1:].start()
	nodes[0].awaitReady()
	ctx := t.Context()
	for i := range ports {
		taker, extender, remover := ports[i], ports[(i+1)%3], ports[(i+2)%3]
		testenv.Eventually(t, "a lock", func() bool { return taker.SetNX(ctx, "k#", "\xff", time.Hour).Val() })
		held := nodes[i].get(`k\x23`)
		if token, _ := remover.Do(ctx, "tenure.token", "k#", "\xff").Int64(); token != held.GetToken() || held.GetValue() != `\xff` || !held.GetRedis() {
			t.Errorf("the port gives token %d for %v", token, held)
		}
		if !extender.Expire(ctx, "k#", 2*time.Hour).Val() || remover.TTL(ctx, "k#").Val() <= time.Hour || remover.Del(ctx, "k#").Val() != 1 {
			t.Errorf("the lock of node %d was not extended and deleted through the others", i)
		}
	}
	res, err := http.Get("http://" + nodes[0].ListenAddr() + "/metrics")
	if err != nil {
		t.Fatal(err)
	}
	defer res.Body.Close()
	if text, _ := io.ReadAll(res.Body); !strings.Contains(string(text), `tenure_requests_total{code="ok",method="redis.del"} 1`) {
		t.Errorf("the metrics lack the deletion:\n%s", text)
	}
}

func TestIdleRedisConnectionsMakeRoom(t *testing.T) {
	t.Parallel()
	n := newNode(t, "n1")
	n.settings.RedisListen, n.settings.MaxConnections = "127.0.0.1:0", 2
	n.start()
	for range 5 {
		client := redisClient(t, redis.Options{Addr: n.RedisAddr()})
		testenv.Eventually(t, "an answer", func() bool { return client.Ping(t.Context()).Err() == nil })
	}
	if admitted, evicted := n.clients.connections.counts(); admitted > 2 || evicted < 3 {
		t.Errorf("%d connections are admitted, and %d were closed", admitted, evicted)
	}
}
