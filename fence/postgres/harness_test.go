package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tenure-lease/tenure/fence/postgres"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

// lease is the name that the tests fence, unless they say otherwise.
const lease = "billing"

var levels = []pgx.TxIsoLevel{pgx.ReadCommitted, pgx.RepeatableRead, pgx.Serializable}

var databases atomic.Int64

// A site is a database with the fence and a table counter(n) of one row.
type site struct {
	*testing.T
	ctx  context.Context
	url  string
	pool *pgxpool.Pool
}

// newSite makes a database on server whose default isolation is level, and
// reaches it through addr: the server again, or a pooler.
func newSite(t *testing.T, server, addr string, level pgx.TxIsoLevel) *site {
	s := &site{T: t, ctx: t.Context()}
	database := fmt.Sprint("site", databases.Add(1))
	admin := s.connect("postgres://postgres@" + server + "/postgres?sslmode=disable")
	for _, sql := range []string{
		"CREATE DATABASE " + database,
		fmt.Sprintf("ALTER DATABASE %s SET default_transaction_isolation = '%s'", database, level),
	} {
		_, err := admin.Exec(s.ctx, sql)
		s.want(err, nil)
	}
	admin.Close()
	s.url = "postgres://postgres@" + addr + "/" + database + "?sslmode=disable"
	s.pool = s.connect(s.url)
	s.want(postgres.Install(s.ctx, s.pool), nil)
	s.exec("CREATE TABLE counter AS SELECT 0 AS n")
	return s
}

// in returns the site for use by a subtest, with no marks and a count of 0.
func (s *site) in(t *testing.T) *site {
	s = &site{T: t, ctx: t.Context(), url: s.url, pool: s.pool}
	s.exec("DELETE FROM tenure_fence; UPDATE counter SET n = 0")
	return s
}

// connect leaves pgx's statement cache on, as users do. Behind the pooler, a
// statement of the fence's that was prepared would therefore fail.
func (s *site) connect(url string) *pgxpool.Pool {
	pool, err := pgxpool.New(s.ctx, url+"&pool_max_conns=16")
	s.want(err, nil)
	s.Cleanup(pool.Close)
	return pool
}

func (s *site) want(got, want error) {
	s.Helper()
	if !errors.Is(got, want) {
		s.Fatalf("got error %v, want %v", got, want)
	}
}

func sqlState(err error) string {
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return pgErr.Code
	}
	return ""
}

func (s *site) wantState(sql, state string) {
	s.Helper()
	if _, err := s.pool.Exec(s.ctx, sql); sqlState(err) != state {
		s.Fatalf("%s: got %v, want SQLSTATE %s", sql, err, state)
	}
}

func (s *site) exec(sql string) {
	s.Helper()
	_, err := s.pool.Exec(s.ctx, sql)
	s.want(err, nil)
}

func (s *site) number(sql string) (n int64) {
	s.Helper()
	s.want(s.pool.QueryRow(s.ctx, sql, pgx.QueryExecModeExec).Scan(&n), nil)
	return n
}

func (s *site) wantCount(want int64) {
	s.Helper()
	if got := s.number("SELECT n FROM counter"); got != want {
		s.Fatalf("the counter is %d, want %d", got, want)
	}
}

func (s *site) advance(token int64, opts ...postgres.Option) *postgres.Fence {
	s.Helper()
	f, err := postgres.Advance(s.ctx, s.pool, lease, token, opts...)
	s.want(err, nil)
	return f
}

func (s *site) tryAdvance(token int64, opts ...postgres.Option) error {
	_, err := postgres.Advance(s.ctx, s.pool, lease, token, opts...)
	return err
}

// readThenWrite adds 1 to the counter in the way that loses updates.
func (s *site) readThenWrite(tx pgx.Tx) error {
	var n int
	if err := tx.QueryRow(s.ctx, "SELECT n FROM counter", pgx.QueryExecModeExec).Scan(&n); err != nil {
		return err
	}
	_, err := tx.Exec(s.ctx, fmt.Sprint("UPDATE counter SET n = ", n+1))
	return err
}

func (s *site) increment(f *postgres.Fence) error {
	return f.Tx(s.ctx, pgx.TxOptions{}, s.readThenWrite)
}

// background starts work, and returns a function that waits for its result.
func (s *site) background(work func() error) (result func() error) {
	done := make(chan error, 1)
	go func() { done <- work() }()
	result = sync.OnceValue(func() error { return <-done })
	s.Cleanup(func() { _ = result() })
	return result
}

// pause opens a fenced transaction, runs work in it, and stops before the commit.
func (s *site) pause(f *postgres.Fence, work func(pgx.Tx) error) (resume func() error) {
	s.Helper()
	paused, resumed := make(chan error, 2), make(chan struct{})
	result := s.background(func() error {
		err := f.Tx(s.ctx, pgx.TxOptions{}, func(tx pgx.Tx) error {
			paused <- work(tx)
			select {
			case <-resumed:
			case <-s.ctx.Done():
			}
			return nil
		})
		paused <- err
		return err
	})
	s.want(<-paused, nil)
	return func() error { close(resumed); return result() }
}

func idle(pgx.Tx) error { return nil }

func (s *site) awaitQueue(length int64) {
	s.Helper()
	testenv.Eventually(s, fmt.Sprint(length, " sessions to wait for the fence"), func() bool {
		return length == s.number(`SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'`)
	})
}

// psql feeds script to an unmodified psql, with options as PGOPTIONS.
func (s *site) psql(options, script string) error {
	cmd := exec.CommandContext(s.ctx, testenv.Need(s, "psql", "postgresql-client"), "-X", "-v", "ON_ERROR_STOP=1", "-v", "VERBOSITY=verbose", s.url)
	cmd.Env = append(os.Environ(), "PGOPTIONS="+options)
	cmd.Stdin = strings.NewReader(script)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("psql: %w: %s", err, out)
	}
	return nil
}

func (s *site) wantMessage(err error, part string) {
	s.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		s.Fatalf("got error %v, want one with %q", err, part)
	}
}
