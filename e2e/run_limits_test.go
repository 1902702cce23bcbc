//go:build linux

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tenure-lease/tenure/internal/testing/testcluster"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

// greedyJob starts workers until it can start no more. The subshell dies of
// that, and the last worker takes its place.
const greedyJob = `
exec 9>job.lock
flock 9
trap '' TERM
(while :; do sleep 60 & done) 2>/dev/null
sleep 60 &
echo >full
wait`

func TestRunEndsAJobThatUsesUpTheLimitOnProcesses(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("the limit counts all of a user's processes, and only root can be a user that has none")
	}
	t.Parallel()
	prlimit := testenv.Need(t, "prlimit", "util-linux")
	for i, c := range []struct {
		name   string
		fault  func(*runStage, *exec.Cmd)
		status int
	}{
		{"the server stalls", func(s *runStage, _ *exec.Cmd) { s.Nodes[0].Freeze() }, 76},
		{"run is killed", func(s *runStage, run *exec.Cmd) { s.must(run.Process.Kill()) }, -1},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newRunStage(t, 1)
			// An id that is no account's, and no other test's.
			stranger := 1<<24 + 2*os.Getpid() + i
			program, err := os.ReadFile(testcluster.Binary(t))
			s.must(err)
			syscall.ForkLock.RLock() // A child forked meanwhile would keep the file busy.
			err = os.WriteFile(filepath.Join(s.dir, "tenure"), program, 0o755)
			syscall.ForkLock.RUnlock()
			s.must(err)
			s.must(os.Chmod(filepath.Dir(s.dir), 0o711))
			if err := os.Chown(s.dir, stranger, stranger); err != nil {
				t.Skipf("there are too few user ids here: %v", err)
			}
			stderr, err := os.Create(filepath.Join(s.dir, "stderr"))
			s.must(err)
			defer stderr.Close()

			cmd := s.Command()
			cmd.Path, cmd.Args = prlimit, []string{"prlimit", "--nproc=200", "./tenure", "run", "job", "--ttl=4s", "--", "sh", "-c", greedyJob}
			cmd.Dir, cmd.Stderr = s.dir, stderr
			cmd.Env = append(cmd.Env, "GOMAXPROCS=8") // as on a larger machine
			cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(stranger), Gid: uint32(stranger)}
			wait := background(t, cmd)
			testenv.Eventually(t, "the job to fill the limit", func() bool {
				_, err := os.Stat(filepath.Join(s.dir, "full"))
				return err == nil
			})
			c.fault(s, cmd)
			status := wait()
			s.must(exec.Command("flock", "-w", "30", filepath.Join(s.dir, "job.lock"), "true").Run())
			if said, _ := os.ReadFile(stderr.Name()); status != c.status || strings.Contains(string(said), "runtime") {
				t.Errorf("exit status %d, want %d:\n%.500s", status, c.status, said)
			}
		})
	}
}
