package postgres_test

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/tenure-lease/tenure/fence"
	"github.com/tenure-lease/tenure/fence/postgres"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

var scenarios = map[string]func(*site){
	"order is exact":                       orderIsExact,
	"invalid arguments":                    invalidArguments,
	"failed work rolls back":               failedWorkRollsBack,
	"one holder works in parallel":         oneHolderWorksInParallel,
	"takeover waits for open transactions": takeoverWaits,
	"a queued advance is overtaken":        queuedAdvanceIsOvertaken,
	"an old snapshot is refused":           oldSnapshotIsRefused,
	"racing holders lose no update":        racingHolders,
	"eviction":                             eviction,
	"eviction in the middle of a result":   evictionMidResult,
	"eviction spares the true holder":      evictionSparesTheTrueHolder,
	"repair after a huge token":            repairAfterAHugeToken,
	"no session state":                     noSessionState,
}

func TestFence(t *testing.T) {
	t.Parallel()
	server := testenv.Postgres(t)
	for _, route := range []string{"direct", "pgbouncer"} {
		for _, level := range levels {
			t.Run(route+"/"+string(level), func(t *testing.T) {
				addr := server
				if route == "pgbouncer" {
					addr = testenv.PgBouncer(t, server)
				}
				s := newSite(t, server, addr, level)
				for name, scenario := range scenarios {
					t.Run(name, func(t *testing.T) { scenario(s.in(t)) })
				}
			})
		}
	}
}

func orderIsExact(s *site) {
	old := s.advance(1)
	for _, token := range testenv.EdgeTokens() {
		f := s.advance(token)
		s.want(s.increment(old), fence.ErrStale)
		s.want(s.tryAdvance(token-1), fence.ErrStale)
		s.want(s.tryAdvance(token), nil)
		s.want(s.increment(f), nil)
		old = f
	}
	s.wantCount(int64(len(testenv.EdgeTokens())))
}

func invalidArguments(s *site) {
	for _, token := range []int64{0, -1, 1<<53 + 1, math.MaxInt64} {
		s.want(s.tryAdvance(token), fence.ErrInvalid)
	}
	for _, name := range []string{"", "nul\x00", "\xff"} {
		_, err := postgres.Advance(s.ctx, s.pool, name, 1)
		s.want(err, fence.ErrInvalid)
	}
	s.wantState("SELECT tenure_check('billing', 1)", "TN002")
	s.advance(1)
	s.wantState("SELECT tenure_check('billing', 2)", "TN002")
	for _, function := range []string{"tenure_advance", "tenure_check", "tenure_evict"} {
		s.wantState("SELECT "+function+"('billing', NULL)", "TN001")
		s.wantState("SELECT "+function+"('unused', NULL)", "TN001")
		s.wantState("SELECT "+function+"(NULL, 1)", "TN003")
	}
	f, err := postgres.Advance(s.ctx, s.pool, `it's a "name" \ $1 ü`, 1)
	s.want(err, nil)
	s.want(s.increment(f), nil)
}

func failedWorkRollsBack(s *site) {
	failure := errors.New("no luck")
	s.want(s.advance(1).Tx(s.ctx, pgx.TxOptions{}, func(tx pgx.Tx) error {
		return errors.Join(s.readThenWrite(tx), failure)
	}), failure)
	s.advance(2)
	s.wantCount(0)
}

// Each step would hang if it queued behind the transactions already open.
func oneHolderWorksInParallel(s *site) {
	f := s.advance(5)
	var open []func() error
	for range 8 {
		open = append(open, s.pause(f, idle))
	}
	s.want(s.tryAdvance(4), fence.ErrStale)
	s.want(s.increment(s.advance(5)), nil)
	_, err := postgres.Advance(s.ctx, s.pool, "another lease", 9)
	s.want(err, nil)
	for _, resume := range open {
		s.want(resume(), nil)
	}
}

func takeoverWaits(s *site) {
	old := s.advance(1)
	resume := s.pause(old, s.readThenWrite)
	advanced := s.background(func() error { return s.tryAdvance(2) })
	s.awaitQueue(1)
	// The old holder cannot starve the new one: its next transaction queues too.
	late := s.background(func() error { return s.increment(old) })
	s.awaitQueue(2)

	s.want(resume(), nil)
	s.want(advanced(), nil)
	s.want(late(), fence.ErrStale)
	s.want(s.increment(s.advance(2)), nil)
	s.wantCount(2)
}

func queuedAdvanceIsOvertaken(s *site) {
	resume := s.pause(s.advance(1), idle)
	var results []func() error
	for i, token := range []int64{3, 2, 3} {
		results = append(results, s.background(func() error { return s.tryAdvance(token) }))
		s.awaitQueue(int64(i + 1))
	}
	s.want(resume(), nil)
	s.want(results[0](), nil)
	s.want(results[1](), fence.ErrStale)
	s.want(results[2](), nil)
}

func oldSnapshotIsRefused(s *site) {
	for _, function := range []string{"tenure_check", "tenure_advance"} {
		s.exec("DELETE FROM tenure_fence")
		s.advance(1)
		err := pgx.BeginFunc(s.ctx, s.pool, func(tx pgx.Tx) error {
			_, err := tx.Exec(s.ctx, "SELECT n FROM counter")
			s.want(err, nil)
			s.advance(2)
			_, err = tx.Exec(s.ctx, "SELECT "+function+"('billing', 1)")
			return err
		})
		if state := sqlState(err); state != "TN001" && state != "40001" {
			s.Fatalf("%s in an old snapshot: %v", function, err)
		}
	}
}

// Every holder starts at once on a name with no mark. A serialization failure
// in the work would show two tenures overlapping, so it fails the test too.
func racingHolders(s *site) {
	const holders, increments = 8, 3
	var written atomic.Int64
	work := func(token int64) error {
		f, err := postgres.Advance(s.ctx, s.pool, lease, token)
		for i := 0; i < increments && err == nil; i++ {
			if err = s.increment(f); err == nil {
				written.Add(1)
			}
		}
		if token < holders && errors.Is(err, fence.ErrStale) {
			return nil
		}
		return err
	}
	for range 10 {
		s.exec("DELETE FROM tenure_fence")
		var all errgroup.Group
		for token := range int64(holders) {
			all.Go(func() error { return work(token + 1) })
		}
		s.want(all.Wait(), nil)
		s.wantCount(written.Load())
	}
}

func eviction(s *site) {
	other, err := postgres.Advance(s.ctx, s.pool, "another lease", 1)
	s.want(err, nil)
	bystander := s.pause(other, idle)
	old := s.advance(1)
	writer, reader := s.pause(old, s.readThenWrite), s.pause(old, idle)

	f := s.advance(2, postgres.EvictAfter(0))
	if writer() == nil || reader() == nil {
		s.Fatal("an evicted transaction committed")
	}
	s.wantCount(0)
	s.want(bystander(), nil)
	s.want(s.increment(old), fence.ErrStale)
	s.want(s.increment(f), nil)
}

// No timeout of the server's ends a backend that is blocked in sending.
func evictionMidResult(s *site) {
	resume := s.pause(s.advance(1), func(tx pgx.Tx) error {
		if err := s.readThenWrite(tx); err != nil {
			return err
		}
		_, err := tx.Query(s.ctx, "SELECT repeat('x', 100000) FROM generate_series(1, 10000)", pgx.QueryExecModeExec)
		return err
	})
	testenv.Eventually(s, "the unread result to fill the socket", func() bool {
		return s.number("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'ClientWrite'") > 0
	})
	s.advance(2, postgres.EvictAfter(50*time.Millisecond))
	if resume() == nil {
		s.Fatal("an evicted transaction committed")
	}
	s.wantCount(0)
}

func evictionSparesTheTrueHolder(s *site) {
	resume := s.pause(s.advance(5), s.readThenWrite)
	s.want(s.tryAdvance(4, postgres.EvictAfter(0)), fence.ErrStale)
	s.wantState("SELECT tenure_evict('billing', 4)", "TN001")
	if n := s.number("SELECT tenure_evict('billing', 5)"); n != 0 {
		s.Fatalf("a holder evicted %d of its own sessions", n)
	}
	// An old holder that finishes in time is left to.
	advanced := s.background(func() error { return s.tryAdvance(6, postgres.EvictAfter(math.MaxInt64)) })
	s.awaitQueue(1)
	s.want(resume(), nil)
	s.want(advanced(), nil)
	s.wantCount(1)
}

func repairAfterAHugeToken(s *site) {
	old, f := s.advance(4), s.advance(5)
	s.advance(1 << 53)
	s.want(s.increment(f), fence.ErrStale)
	s.want(s.tryAdvance(6), fence.ErrStale)
	s.exec("UPDATE tenure_fence SET token = 5 WHERE name = 'billing'")
	s.want(s.increment(old), fence.ErrStale)
	s.want(s.increment(f), nil)
	s.advance(6)
}

func noSessionState(s *site) {
	conn, err := pgx.Connect(s.ctx, s.url)
	s.want(err, nil)
	defer conn.Close(context.Background())
	f, err := postgres.Advance(s.ctx, conn, lease, 1, postgres.EvictAfter(time.Hour))
	s.want(err, nil)
	s.want(s.increment(f), nil)

	var state string
	s.want(conn.QueryRow(s.ctx, `SELECT concat(current_setting('tenure.name', true), current_setting('tenure.token', true),
		nullif(current_setting('lock_timeout'), '0'), (SELECT string_agg(statement, ';') FROM pg_prepared_statements),
		(SELECT string_agg(mode, ';') FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()))`,
		pgx.QueryExecModeExec).Scan(&state), nil)
	if state != "" {
		s.Fatalf("left in the session: %s", state)
	}
}

func TestAdvanceEndsWithItsContext(t *testing.T) {
	t.Parallel()
	server := testenv.Postgres(t)
	s := newSite(t, server, server, pgx.ReadCommitted)
	resume := s.pause(s.advance(1), s.readThenWrite)
	ctx, cancel := context.WithCancel(s.ctx)
	advanced := s.background(func() error {
		_, err := postgres.Advance(ctx, s.pool, lease, 2)
		return err
	})
	s.awaitQueue(1)
	cancel()
	s.want(advanced(), context.Canceled)
	s.awaitQueue(0)
	s.want(resume(), nil)
	s.wantCount(1)
}

func TestTxTakesItsIsolationLevelFromTheOptions(t *testing.T) {
	t.Parallel()
	server := testenv.Postgres(t)
	s := newSite(t, server, server, pgx.ReadCommitted)
	f, runs := s.advance(1), 0
	err := f.Tx(s.ctx, pgx.TxOptions{IsoLevel: pgx.RepeatableRead}, func(tx pgx.Tx) error {
		runs++
		s.want(s.increment(f), nil)
		return s.readThenWrite(tx)
	})
	if sqlState(err) != "40001" || runs != 1 {
		t.Fatalf("work ran %d times and gave %v; want once, and a serialization failure", runs, err)
	}
}
