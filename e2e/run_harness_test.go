//go:build linux

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/tenure-lease/tenure/internal/testing/testcluster"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

// runStage is a server and a directory that the jobs of one test share.
type runStage struct {
	*testcluster.Cluster
	t   *testing.T
	dir string
}

func newRunStage(t *testing.T, nodes int) *runStage {
	t.Parallel()
	testenv.Need(t, "flock", "util-linux")
	return &runStage{Cluster: testcluster.Start(t, nodes), t: t, dir: t.TempDir()}
}

// runJob is a command that can tell whether it runs alone, with no clock: it takes
// a file lock that all of its descendants inherit, and exits 99 if that is taken.
// One descendant is a daemon that only SIGKILL ends. The job runs until the file
// HOLDER.exit gives it a status.
const runJob = `
exec 9>"$TENURE_NAME.lock"
flock -n $LOCK 9 || { echo overlap >"$TENURE_HOLDER.started"; exit 99; }
(trap '' TERM HUP; setsid sleep 120 &)
trap 'echo >"$TENURE_HOLDER.termed"; [ -e drain ] || exit 0' TERM
env >"$TENURE_HOLDER.env"
echo "$TENURE_NAME $TENURE_TOKEN" >"$TENURE_HOLDER.started"
until [ -s "$TENURE_HOLDER.exit" ]; do sleep 0.05; done
exit $(cat "$TENURE_HOLDER.exit")`

// runner is one `tenure run` of runJob.
type runner struct {
	*runStage
	holder string
	cmd    *exec.Cmd
	exited chan struct{}
}

// start runs the job under the name "job". The guard band is wide so that the
// kill fits in it on an overloaded machine.
func (s *runStage) start(holder string, flags ...string) *runner {
	s.t.Helper()
	args := append([]string{"run", "job", "--holder", holder, "--ttl=5s", "--grace=500ms", "--guard-band=1s"}, flags...)
	return s.launch(holder, append(args, "--", "sh", "-c", runJob))
}

// launch starts tenure in the stage's directory.
func (s *runStage) launch(holder string, args []string) *runner {
	s.t.Helper()
	r := &runner{runStage: s, holder: holder, cmd: s.Command(args...), exited: make(chan struct{})}
	stderr, err := os.Create(r.file("stderr"))
	s.must(err)
	defer stderr.Close()
	r.cmd.Dir, r.cmd.Stderr = s.dir, stderr
	if slices.Contains(args, "--shared") {
		r.cmd.Env = append(r.cmd.Env, "LOCK=--shared")
	}
	r.cmd.SysProcAttr.Setsid = true // away from any terminal that the tests run in
	s.must(r.cmd.Start())
	go func() {
		defer close(r.exited)
		_ = r.cmd.Wait() // wantExit looks at the status.
	}()
	s.t.Cleanup(func() {
		<-r.exited
		if s.t.Failed() {
			s.t.Logf("stderr of %s:\n%s", holder, r.read("stderr"))
		}
	})
	return r
}

// queue starts a run and returns once the server has it in line.
func (s *runStage) queue(holder string, flags ...string) *runner {
	s.t.Helper()
	r := s.start(holder, flags...)
	s.awaitInLine(holder)
	return r
}

func (s *runStage) awaitInLine(holder string) {
	s.t.Helper()
	testenv.Eventually(s.t, holder+" to be in line", func() bool {
		return strings.Contains(s.Must("get", "job", "--json"), `"holder":"`+holder+`"`)
	})
}

func (s *runStage) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (r *runner) file(kind string) string { return filepath.Join(r.dir, r.holder+"."+kind) }

func (r *runner) read(kind string) string {
	content, _ := os.ReadFile(r.file(kind)) // It may not be there yet.
	return string(content)
}

func (r *runner) await(kind string) string {
	r.t.Helper()
	testenv.Eventually(r.t, r.holder+" to have "+kind, func() bool { return strings.HasSuffix(r.read(kind), "\n") })
	return strings.TrimSpace(r.read(kind))
}

// grant waits for the job to start, alone, and returns what it was given.
func (r *runner) grant() (name string, token int64) {
	r.t.Helper()
	name, number, _ := strings.Cut(r.await("started"), " ")
	if name == "overlap" {
		r.t.Fatalf("%s started while a process of an earlier holder was alive", r.holder)
	}
	token, err := strconv.ParseInt(number, 10, 64)
	r.must(err)
	return name, token
}

func (r *runner) token() int64 {
	r.t.Helper()
	_, token := r.grant()
	return token
}

// variable waits for the job to start, and returns a variable of its environment.
func (r *runner) variable(name string) string {
	r.t.Helper()
	r.token()
	_, rest, _ := strings.Cut("\n"+r.read("env"), "\n"+name+"=")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

func (r *runner) wantAfter(earlier *runner) {
	r.t.Helper()
	if r.token() <= earlier.token() {
		r.t.Errorf("%s has token %d, after %s had %d", r.holder, r.token(), earlier.holder, earlier.token())
	}
}

func (r *runner) wantNotStarted() {
	r.t.Helper()
	if started := r.read("started"); started != "" {
		r.t.Fatalf("%s has started: %s", r.holder, started)
	}
}

func (r *runner) signal(sig syscall.Signal) {
	r.t.Helper()
	r.must(r.cmd.Process.Signal(sig))
}

// finish has the job exit with status, which the run must pass on.
func (r *runner) finish(status int) {
	r.t.Helper()
	r.token()
	r.must(os.WriteFile(r.file("exit"), []byte(strconv.Itoa(status)), 0o600))
	r.wantExit(status, "")
}

// wantExit waits for the run to end, with says in the last line of its stderr.
func (r *runner) wantExit(status int, says string) {
	r.t.Helper()
	testenv.Eventually(r.t, r.holder+" to exit", func() bool {
		select {
		case <-r.exited:
			return true
		default:
			return false
		}
	})
	lines := strings.Split(strings.TrimSpace(r.read("stderr")), "\n")
	got := r.cmd.ProcessState.ExitCode()
	if r.cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() == syscall.SIGINT {
		got = 130 // as a shell shows it
	}
	if got != status || !strings.Contains(lines[len(lines)-1], says) {
		r.t.Fatalf("%s exited with status %d, want %d and the words %q", r.holder, got, status, says)
	}
}

// wantTreeDead checks that no process of any job has the lock.
func (s *runStage) wantTreeDead() {
	s.t.Helper()
	if err := exec.Command("flock", "-n", filepath.Join(s.dir, "job.lock"), "true").Run(); err != nil {
		s.t.Fatalf("a process of the job is still alive: flock: %v", err)
	}
}
