//go:build linux

package faults

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/tenure-lease/tenure/fence"
	"github.com/tenure-lease/tenure/internal/testing/testcluster"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

// snippet returns the block of docs/fencing.md that begins with start.
func snippet(t *testing.T, start string) string {
	t.Helper()
	page, err := os.ReadFile("../../docs/fencing.md")
	mustPass(t, err)
	for _, block := range strings.Split(string(page), "```") {
		if _, code, _ := strings.Cut(block, "\n"); strings.HasPrefix(code, start) {
			return code
		}
	}
	t.Fatalf("docs/fencing.md has no block that begins with %q", start)
	return ""
}

// replace changes what has to be there, lest a script reach a server that is not the test's.
func replace(t *testing.T, script, from, to string) string {
	t.Helper()
	if !strings.Contains(script, from) {
		t.Fatalf("there is no %q in %s", from, script)
	}
	return strings.ReplaceAll(script, from, to)
}

// shell runs scripts in a directory of its own, with the built tenure on its path.
type shell struct {
	t   *testing.T
	dir string
	env []string
}

func newShell(t *testing.T, env ...string) *shell {
	path := "PATH=" + filepath.Dir(testcluster.Binary(t)) + ":" + os.Getenv("PATH")
	return &shell{t, t.TempDir(), append(env, path)}
}

func (s *shell) command(script string) *exec.Cmd {
	cmd := exec.CommandContext(s.t.Context(), "sh", "-ec", script)
	cmd.Dir, cmd.Env = s.dir, s.env
	return cmd
}

// want runs script, which must exit with status and print text.
func (s *shell) want(script string, status int, text string) {
	s.t.Helper()
	r := testcluster.Run(s.t, s.command(script))
	if r.Status != status || !strings.Contains(r.Stdout+r.Stderr, text) {
		s.t.Fatalf("%s\ngave %+v, want status %d and %q", script, r, status, text)
	}
}

func (s *shell) write(name, text string) {
	mustPass(s.t, os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o600))
}

func TestManualPsqlScriptUnderRun(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "psql", "postgresql-client")
	url, c := postgresURL(t), testcluster.Start(t, 1)
	sh, db := newShell(t, append(c.Env(), "DATABASE_URL="+url)...), connectPostgres(t, url)
	number := func(query string) (n int64) {
		mustPass(t, db.QueryRow(t.Context(), query).Scan(&n))
		return n
	}
	const psql = `psql -v ON_ERROR_STOP=1 "$DATABASE_URL" `
	sh.want(psql+`-c "CREATE TABLE invoices AS SELECT 7 AS id, 'new' AS state, 0 AS settled"`, 0, "")
	for range 2 {
		sh.want(snippet(t, "tenure fence postgres"), 0, "")
	}
	sh.write("by-hand.sql", snippet(t, "SELECT tenure_advance"))
	sh.want(psql+"-f by-hand.sql", 0, "UPDATE 1")
	sh.write("trigger.sql", snippet(t, "CREATE TRIGGER"))
	sh.want(psql+"-f trigger.sql", 0, "")

	sh.write("settle.sql", `SELECT settled FROM invoices \gset
\! if mkdir paused; then until [ -e resume ]; do sleep 0.05; done; fi 2>/dev/null
UPDATE invoices SET settled = :settled + 1;
`)
	// The first run loses its lease between its read and its write. With this
	// TTL its wrapper has yet to hear of that, so only the trigger can stop it.
	run := snippet(t, "tenure run billing")
	var output strings.Builder
	first := sh.command("exec " + replace(t, run, "billing --", "billing --ttl 10m --"))
	first.Stdout, first.Stderr = &output, &output
	mustPass(t, first.Start())
	testenv.Eventually(t, "the first run to read", func() bool {
		_, err := os.Stat(filepath.Join(sh.dir, "paused"))
		return err == nil
	})
	mark := strconv.FormatInt(number("SELECT token FROM tenure_fence"), 10)
	c.Must("revoke", "billing", mark, "--force", "--reason", "as if paused")
	for range 2 {
		sh.want(run, 0, "UPDATE 1")
	}
	sh.write("resume", "")
	if err := first.Wait(); err == nil || !strings.Contains(output.String(), mark+` for "billing" is older`) {
		t.Errorf("the old holder's run gave %v, want a refusal of its stale token:\n%s", err, &output)
	}

	sh.want(psql+"-v VERBOSITY=verbose -f settle.sql", 3, "TN001")
	sh.want(psql+"-v VERBOSITY=verbose -f by-hand.sql", 3, "TN001")
	if n := number("SELECT settled FROM invoices"); n != 2 {
		t.Errorf("settled is %d after two good runs", n)
	}
}

func TestManualRedisCLI(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "redis-cli", "redis-tools")
	host, port, err := net.SplitHostPort(testenv.Redis(t))
	mustPass(t, err)
	sh, cli := newShell(t), fmt.Sprintf("redis-cli -h %s -p %s ", host, port)
	current := snippet(t, "tenure fence redis")
	stale := replace(t, replace(t, current, " 42 ", " 41 "), "120", "0")
	// The port goes in last, so that none of its digits are replaced.
	sh.want(replace(t, current, "redis-cli ", cli), 0, "OK")
	sh.want(replace(t, stale, "redis-cli ", cli), 1, "TENURE_STALE")
	sh.want(cli+"GET '{billing}:total'", 0, "120")
}

func TestManualCurlUnderRun(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "curl", "curl")
	guard := fence.New(0, func(int64) error { return nil })
	ledger := httptest.NewServer(guard.Middleware(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "entered")
	})))
	defer ledger.Close()
	sh := newShell(t, testcluster.Start(t, 1).Env()...)
	sh.write("entry.json", "{}")
	sh.write("enter.sh", replace(t, snippet(t, "curl"), "http://ledger.internal", ledger.URL))
	sh.want(`tenure run ledger -- sh -c 'echo $TENURE_FENCE_TOKEN > old; sh enter.sh'`, 0, "entered")
	sh.want("tenure run ledger -- sh enter.sh", 0, "entered")
	sh.want("TENURE_FENCE_TOKEN=$(cat old) sh enter.sh", 22, "409")
}
