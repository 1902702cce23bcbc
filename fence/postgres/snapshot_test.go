package postgres_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/tenure-lease/tenure/fence/postgres"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

// In these tests each holder appends the next number to a table. A holder that
// works from a snapshot without its predecessor's commit repeats a number.
const (
	appendNext = "INSERT INTO numbers SELECT coalesce(max(n), 0) + 1 FROM numbers"
	// appendAtGate takes its snapshot, and waits for the gate before its first row.
	appendAtGate = appendNext + " HAVING pg_advisory_xact_lock_shared(1) IS NOT NULL"
	asOld        = "SET LOCAL tenure.token = 5; "
	asNew        = "SET LOCAL tenure.token = 9; "
)

func TestSnapshotsFromBeforeATakeover(t *testing.T) {
	t.Parallel()
	server := testenv.Postgres(t)
	for _, level := range levels {
		for route, addr := range map[string]string{"direct": server, "pgbouncer": testenv.PgBouncer(t, server)} {
			t.Run(route+"/"+string(level), func(t *testing.T) {
				s := newSite(t, server, addr, level)
				for name, scenario := range map[string]func(*site){
					"the trigger waits":                 triggerWaits,
					"the old holder's first write":      oldHolderRaisedTheMarkToo,
					"no wait":                           commitComesBeforeTheTrigger,
					"several old transactions":          severalOldTransactions,
					"the old holder used a savepoint":   oldHolderUsedASavepoint,
					"another session raises the mark":   anotherSessionRaises,
					"an advance inside the statement":   advanceInsideTheStatement,
					"a check inside the statement":      checkInsideTheStatement,
					"an advance inside the transaction": advanceInsideTheTransaction,
					"a failed attempt fails no other":   failedAttemptLeavesNoTrace,
					"a holder's parallel first writes":  parallelFirstWrites,
					"others' commits do not matter":     unrelatedCommits,
				} {
					t.Run(name, func(t *testing.T) {
						s := s.in(t)
						s.exec("DROP TABLE IF EXISTS numbers; CREATE TABLE numbers (n int)")
						scenario(s)
					})
				}
			})
		}
	}
}

func TestUpgradeKeepsMarksTriggersAndGrants(t *testing.T) {
	t.Parallel()
	server := testenv.Postgres(t)
	s := newSite(t, server, server, pgx.ReadCommitted)
	first, err := os.ReadFile("testdata/first_release.sql")
	s.want(err, nil)
	s.exec("DROP SCHEMA public CASCADE; CREATE SCHEMA public; CREATE TABLE numbers (n int);" + string(first))
	s.exec("CREATE ROLE worker; GRANT USAGE ON SCHEMA public TO worker; GRANT SELECT, INSERT, UPDATE ON tenure_fence, numbers TO worker")
	s.fenceNumbers("STATEMENT")
	s.advance(5)
	commit := s.begin(asOld + appendNext)
	s.want(postgres.Install(s.ctx, s.pool), nil)
	s.wantRetry("SET LOCAL ROLE worker; "+asNew+appendNext, commit)
}

func (s *site) fenceNumbers(each string) {
	s.exec("CREATE TRIGGER fence BEFORE INSERT ON numbers FOR EACH " + each + " EXECUTE FUNCTION tenure_trigger('billing')")
}

// begin runs sql in a transaction that it leaves open.
func (s *site) begin(sql string) (commit func()) {
	s.Helper()
	tx, err := s.pool.Begin(s.ctx)
	s.want(err, nil)
	s.Cleanup(func() { _ = tx.Rollback(s.ctx) })
	_, err = tx.Exec(s.ctx, sql)
	s.want(err, nil)
	return func() { s.want(tx.Commit(s.ctx), nil) }
}

func (s *site) closeGate() (open func()) { return s.begin("SELECT pg_advisory_xact_lock(1)") }

// during starts sql, runs each step once that is waiting, and returns its error.
func (s *site) during(sql string, steps ...func()) error {
	s.Helper()
	result := s.background(func() error {
		_, err := s.pool.Exec(s.ctx, sql)
		return err
	})
	s.awaitQueue(1)
	for _, step := range steps {
		step()
	}
	return result()
}

// wantRetry expects sql to fail because of the steps, and then to succeed.
func (s *site) wantRetry(sql string, steps ...func()) {
	s.Helper()
	if err := s.during(sql, steps...); sqlState(err) != "40001" {
		s.Fatalf("got %v, want SQLSTATE 40001", err)
	}
	s.exec(sql)
	s.wantNumbers(2)
}

func (s *site) wantNumbers(count int64) {
	s.Helper()
	if rows, last := s.number("SELECT count(*) FROM numbers"), s.number("SELECT max(n) FROM numbers"); rows != count || last != count {
		s.Fatalf("%d rows go up to %d, want 1 to %d", rows, last, count)
	}
}

func triggerWaits(s *site) {
	s.fenceNumbers("STATEMENT")
	s.advance(5)
	s.wantRetry(asNew+appendNext, s.begin(asOld+appendNext))
}

func oldHolderRaisedTheMarkToo(s *site) {
	s.fenceNumbers("STATEMENT")
	s.wantRetry(asNew+appendNext, s.begin(asOld+appendNext))
}

func commitComesBeforeTheTrigger(s *site) {
	s.fenceNumbers("ROW")
	s.advance(5)
	s.wantRetry(asNew+appendAtGate, func() { s.exec(asOld + appendNext) }, s.closeGate())
}

func severalOldTransactions(s *site) {
	s.fenceNumbers("ROW")
	s.advance(5)
	commit := s.begin(asOld + appendNext)
	s.exec("SELECT tenure_check('billing', 5)")
	s.wantRetry(asNew+appendAtGate, commit, s.closeGate())
}

func oldHolderUsedASavepoint(s *site) {
	s.fenceNumbers("ROW")
	s.advance(5)
	commit := s.begin(asOld + "SAVEPOINT inside; " + appendNext + "; RELEASE inside")
	s.exec(addOne) // The snapshot now reaches past the savepoint's id, and does not list it.
	s.wantRetry(asNew+appendAtGate, commit, s.closeGate())
}

func anotherSessionRaises(s *site) {
	s.fenceNumbers("ROW")
	s.advance(5)
	s.wantRetry(asNew+appendAtGate, s.begin(asOld+appendNext), func() { s.advance(9) }, s.closeGate())
}

func advanceInsideTheStatement(s *site) {
	s.advance(5)
	commit := s.begin("SELECT tenure_check('billing', 5); " + appendNext)
	s.wantRetry(appendNext+" HAVING tenure_advance('billing', 9) IS NOT NULL", commit)
}

func checkInsideTheStatement(s *site) {
	s.advance(5)
	commit := s.begin("SELECT tenure_check('billing', 5); " + appendNext)
	const checkAtGate = " HAVING CASE WHEN pg_advisory_xact_lock_shared(1) IS NOT NULL THEN tenure_check('billing', 9) IS NOT NULL END"
	s.wantRetry(appendNext+checkAtGate, commit, func() { s.advance(9) }, s.closeGate())
}

func advanceInsideTheTransaction(s *site) {
	s.advance(5)
	commit := s.begin("SELECT tenure_check('billing', 5); " + appendNext)
	const sql = "SELECT tenure_advance('billing', 9); " + appendNext
	if s.number("SELECT (current_setting('transaction_isolation') = 'read committed')::int") == 0 {
		s.wantRetry(sql, commit)
		return
	}
	s.want(s.during(sql, commit), nil) // The insert has a snapshot of its own.
	s.wantNumbers(2)
}

func parallelFirstWrites(s *site) {
	s.fenceNumbers("STATEMENT")
	s.exec(asOld + appendNext)
	err := s.during(asNew+"INSERT INTO numbers VALUES (3)", s.begin(asNew+appendNext))
	if s.number("SELECT (current_setting('transaction_isolation') = 'read committed')::int") == 0 {
		s.wantMessage(err, "40001") // PostgreSQL itself refuses to lock a row that has changed.
		return
	}
	s.want(err, nil)
	s.wantNumbers(3)
}

func unrelatedCommits(s *site) {
	s.fenceNumbers("ROW")
	s.exec(asOld + appendNext)
	otherLease := s.begin("SELECT tenure_advance('other', 1)")
	sql := fmt.Sprintf("%s%s UNION ALL VALUES (3); %s", asNew, appendAtGate, appendNext)
	s.want(s.during(sql, otherLease, func() { s.exec(addOne) }, s.closeGate()), nil)
	s.wantNumbers(4)
}

func failedAttemptLeavesNoTrace(s *site) {
	s.fenceNumbers("ROW")
	s.advance(5)
	commit, openFirst := s.begin(asOld+appendNext), s.begin("SELECT pg_advisory_xact_lock(2)")
	first := s.background(func() error {
		_, err := s.pool.Exec(s.ctx, asNew+appendNext+" HAVING pg_advisory_xact_lock_shared(2) IS NOT NULL")
		return err
	})
	s.awaitQueue(1)
	commit()
	openSecond := s.closeGate()
	second := s.background(func() error {
		_, err := s.pool.Exec(s.ctx, asNew+appendAtGate)
		return err
	})
	s.awaitQueue(2)
	openFirst()
	s.wantMessage(first(), "40001")
	openSecond()
	s.want(second(), nil)
	s.wantNumbers(2)
}
