package postgres_test

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/tenure-lease/tenure/fence"
	"github.com/tenure-lease/tenure/fence/postgres"
	"github.com/tenure-lease/tenure/internal/client/fencescript"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

const createTrigger = `CREATE TRIGGER fence BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON counter
	FOR EACH STATEMENT EXECUTE FUNCTION tenure_trigger('billing')`

const addOne = "UPDATE counter SET n = n + 1;"

func TestSQL(t *testing.T) {
	t.Parallel()
	server := testenv.Postgres(t)
	run := func(name string, level pgx.TxIsoLevel, test func(*site)) {
		t.Run(name, func(t *testing.T) { test(newSite(t, server, server, level)) })
	}
	for _, level := range levels {
		run("trigger fences psql/"+string(level), level, triggerFencesPsql)
	}
	run("trigger refuses bad settings", pgx.ReadCommitted, triggerRefusesBadSettings)
	run("row trigger drops no rows", pgx.ReadCommitted, rowTriggerDropsNoRows)
	run("applied again", pgx.ReadCommitted, appliedAgain)
	run("installed by many at once", pgx.Serializable, installedByManyAtOnce)
	run("schemas and roles", pgx.ReadCommitted, schemasAndRoles)
}

func triggerFencesPsql(s *site) {
	s.exec(createTrigger)
	s.want(s.psql("-c tenure.token=9", addOne), nil)
	s.want(s.psql("-c tenure.name=billing -c tenure.token=10", addOne+addOne), nil)
	for _, write := range []string{addOne, "INSERT INTO counter VALUES (1)", "DELETE FROM counter", "TRUNCATE counter", "COPY counter FROM stdin;\n1\n\\.\n"} {
		s.wantMessage(s.psql("-c tenure.token=9", write), `TN001: token 9 for "billing" is older than 10`)
	}
	s.wantCount(3)

	// psql and Go take over from each other.
	f := s.advance(11)
	resume := s.pause(f, s.readThenWrite)
	script := s.background(func() error { return s.psql("-c tenure.token=12", addOne) })
	s.awaitQueue(1)
	s.want(resume(), nil)
	s.wantMessage(script(), "40001") // Its snapshot predates its wait.
	s.want(s.psql("-c tenure.token=12", addOne), nil)
	s.want(s.increment(f), fence.ErrStale)
	s.wantCount(5)
}

func triggerRefusesBadSettings(s *site) {
	s.exec(createTrigger)
	for options, message := range map[string]string{
		"":                                        "TN001: no token",
		"-c tenure.token=":                        "TN001: no token",
		"-c tenure.token=$TENURE_TOKEN":           "TN003: tenure.token is",
		"-c tenure.token=99999999999999999999":    "TN003: tenure.token is",
		"-c tenure.token=9007199254740993":        "TN003: token",
		"-c tenure.name=backup -c tenure.token=7": `TN003: table counter is fenced by "billing"`,
	} {
		s.wantMessage(s.psql(options, addOne), message)
	}
	s.want(s.increment(s.advance(1)), nil)
	s.wantState(addOne, "TN001") // The pooled session has not kept the token.
	s.wantCount(1)
}

func rowTriggerDropsNoRows(s *site) {
	s.exec("CREATE TRIGGER fence BEFORE INSERT OR UPDATE OR DELETE ON counter FOR EACH ROW EXECUTE FUNCTION tenure_trigger('billing')")
	s.want(s.psql("-c tenure.token=2", "DELETE FROM counter; INSERT INTO counter VALUES (6);"+addOne), nil)
	s.wantMessage(s.psql("-c tenure.token=1", addOne), "TN001")
	s.wantCount(7)
}

func appliedAgain(s *site) {
	s.exec(createTrigger)
	resume := s.pause(s.advance(5), s.readThenWrite)
	s.want(s.psql("", fencescript.Postgres+"BEGIN;"+fencescript.Postgres+"COMMIT;"), nil)
	s.want(resume(), nil)
	s.want(s.tryAdvance(4), fence.ErrStale)
	s.wantState(addOne, "TN001")
}

func installedByManyAtOnce(s *site) {
	s.exec("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
	s.wantMessage(s.tryAdvance(1), "tenure fence postgres")
	var hosts errgroup.Group
	for range 4 {
		hosts.Go(func() error { return postgres.Install(s.ctx, s.pool) })
		hosts.Go(func() error { return s.psql("", fencescript.Postgres) })
	}
	s.want(hosts.Wait(), nil)
	s.advance(1)
}

func schemasAndRoles(s *site) {
	s.exec("CREATE ROLE worker LOGIN; GRANT SELECT, INSERT, UPDATE ON tenure_fence, counter TO worker")
	worker := &site{T: s.T, ctx: s.ctx, pool: s.connect(strings.Replace(s.url, "postgres@", "worker@", 1))}
	resume := worker.pause(worker.advance(1), idle)
	worker.want(worker.increment(worker.advance(2, postgres.EvictAfter(0))), nil)
	if resume() == nil {
		s.Fatal("a role could not evict its own session")
	}
	resume = s.pause(s.advance(3), idle)
	s.wantMessage(worker.tryAdvance(4, postgres.EvictAfter(0)), "42501")
	s.want(resume(), nil)

	// A table of the same name on the caller's path is not the fence's.
	s.wantMessage(s.psql("", "CREATE TEMP TABLE tenure_fence (LIKE tenure_fence INCLUDING ALL); SELECT tenure_advance('billing', 1)"), "TN001")

	// Another schema has marks of its own, and installing leaves the path as it was.
	s.want(s.psql("", `CREATE SCHEMA "Odd one"; BEGIN; SET search_path = "Odd one", public;`+fencescript.Postgres+
		`SELECT n FROM counter; COMMIT; RESET search_path; SELECT "Odd one".tenure_advance('billing', 1)`), nil)
}
