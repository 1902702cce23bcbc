//go:build linux

package faults

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	goredis "github.com/redis/go-redis/v9"

	"github.com/tenure-lease/tenure/fence"
	"github.com/tenure-lease/tenure/fence/postgres"
	"github.com/tenure-lease/tenure/fence/redis"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

// counterLease is the name under which every counter is incremented.
const counterLease = "counter"

// A resource keeps a counter.
type resource struct {
	// start returns the address of a counter at zero, and a way to read it that
	// goes around the fence.
	start func(t *testing.T, fenced bool) (addr string, value func() int)
	// increment reads the counter, and writes what next makes of it.
	increment func(ctx context.Context, a attempt) error
}

type attempt struct {
	addr   string
	fenced bool
	token  int64
	next   func(read int) int
}

var resources = map[string]resource{
	"postgres":                    {startPostgres, incrementPostgres},
	"postgres in one transaction": {startPostgres, incrementPostgresAtOnce},
	"redis":                       {startRedis, incrementRedis},
	"http":                        {startHTTP, incrementHTTP},
}

func postgresURL(t *testing.T) string {
	return "postgres://postgres@" + testenv.Postgres(t) + "/postgres?sslmode=disable"
}

func connectPostgres(t *testing.T, url string) *pgx.Conn {
	conn, err := pgx.Connect(t.Context(), url)
	mustPass(t, err)
	t.Cleanup(func() { conn.Close(context.Background()) })
	return conn
}

func startPostgres(t *testing.T, _ bool) (string, func() int) {
	url := postgresURL(t)
	conn := connectPostgres(t, url)
	mustPass(t, postgres.Install(t.Context(), conn))
	_, err := conn.Exec(t.Context(), "CREATE TABLE counter AS SELECT 0 AS n")
	mustPass(t, err)
	return url, func() (n int) {
		mustPass(t, conn.QueryRow(t.Context(), "SELECT n FROM counter").Scan(&n))
		return n
	}
}

// transactor runs a function in a transaction.
type transactor func(work func(pgx.Tx) error) error

func withPostgres(ctx context.Context, a attempt, use func(transactor) error) error {
	conn, err := pgx.Connect(ctx, a.addr)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	if !a.fenced {
		return use(func(work func(pgx.Tx) error) error { return pgx.BeginFunc(ctx, conn, work) })
	}
	f, err := postgres.Advance(ctx, conn, counterLease, a.token, postgres.EvictAfter(200*time.Millisecond))
	if err != nil {
		return err
	}
	return use(func(work func(pgx.Tx) error) error { return f.Tx(ctx, pgx.TxOptions{}, work) })
}

func incrementPostgres(ctx context.Context, a attempt) error {
	return withPostgres(ctx, a, func(transact transactor) error {
		var n int
		if err := transact(func(tx pgx.Tx) error { return tx.QueryRow(ctx, "SELECT n FROM counter").Scan(&n) }); err != nil {
			return err
		}
		n = a.next(n)
		return transact(func(tx pgx.Tx) error {
			_, err := tx.Exec(ctx, "UPDATE counter SET n = $1", n)
			return err
		})
	})
}

// incrementPostgresAtOnce is frozen with the fence's lock, and has to be evicted.
func incrementPostgresAtOnce(ctx context.Context, a attempt) error {
	return withPostgres(ctx, a, func(transact transactor) error {
		return transact(func(tx pgx.Tx) error {
			var n int
			if err := tx.QueryRow(ctx, "SELECT n FROM counter").Scan(&n); err != nil {
				return err
			}
			_, err := tx.Exec(ctx, "UPDATE counter SET n = $1", a.next(n))
			return err
		})
	})
}

var redisCounter = redis.Key(counterLease, "n")

func startRedis(t *testing.T, _ bool) (string, func() int) {
	addr := testenv.Redis(t)
	conn := goredis.NewClient(&goredis.Options{Addr: addr})
	t.Cleanup(func() { conn.Close() })
	mustPass(t, conn.Set(t.Context(), redisCounter, 0, 0).Err())
	return addr, func() int {
		n, err := conn.Get(t.Context(), redisCounter).Int()
		mustPass(t, err)
		return n
	}
}

func incrementRedis(ctx context.Context, a attempt) error {
	conn := goredis.NewClient(&goredis.Options{Addr: a.addr})
	defer conn.Close()
	do := func(ctx context.Context, command, key string, args ...any) *goredis.Cmd {
		return conn.Do(ctx, append([]any{command, key}, args...)...)
	}
	if a.fenced {
		f, err := redis.Advance(ctx, conn, counterLease, a.token)
		if err != nil {
			return err
		}
		do = f.Do
	}
	n, err := do(ctx, "GET", redisCounter).Int()
	if err != nil {
		return err
	}
	return do(ctx, "SET", redisCounter, a.next(n)).Err()
}

func startHTTP(t *testing.T, fenced bool) (string, func() int) {
	var counter atomic.Int64
	var handler http.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if n, err := strconv.ParseInt(r.FormValue("n"), 10, 64); err == nil {
			counter.Store(n)
		}
		fmt.Fprint(w, counter.Load())
	})
	if fenced {
		guard, err := fence.Open(filepath.Join(t.TempDir(), "mark"))
		mustPass(t, err)
		t.Cleanup(func() { guard.Close() })
		handler = guard.Middleware(handler)
	}
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL, func() int { return int(counter.Load()) }
}

func incrementHTTP(_ context.Context, a attempt) error {
	conn := &http.Client{}
	if a.fenced {
		conn.Transport = fence.Transport(a.token, nil)
	}
	post := func(form string) (int, error) {
		res, err := conn.Post(a.addr, "application/x-www-form-urlencoded", strings.NewReader(form))
		if err != nil {
			return 0, err
		}
		defer res.Body.Close()
		text, err := io.ReadAll(res.Body)
		if err != nil {
			return 0, err
		}
		return strconv.Atoi(string(text))
	}
	n, err := post("")
	if err == nil {
		_, err = post(fmt.Sprint("n=", a.next(n)))
	}
	return err
}
