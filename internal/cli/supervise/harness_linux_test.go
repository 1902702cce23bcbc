package supervise

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

// The test binary plays three more parts: the guard, a wrapper around Run, and
// a setuid program that its caller cannot kill.
func TestMain(m *testing.M) {
	GuardMain()
	switch filepath.Base(os.Args[0]) {
	case "wrapper":
		wrapperMain()
	case "unkillable":
		unkillableMain()
	default:
		testenv.RunManyAtOnce()
		os.Exit(m.Run())
	}
}

// wrapperMain holds a make-believe lease. It writes each deadline to the file
// "deadline" and its result to "result", and obeys the files "cancel" and "outage".
func wrapperMain() {
	ttl := flag.Duration("ttl", time.Hour, "")
	grace := flag.Duration("grace", time.Second, "")
	flag.Parse()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	moved := make(chan struct{})
	go func() {
		for range time.Tick(50 * time.Millisecond) {
			if exists("cancel") {
				stop()
			}
			if !exists("outage") {
				moved <- struct{}{}
			}
		}
	}()
	var deadline clock.Instant
	signals, _ := Notify()
	ReserveThreads()
	job := Job{
		Args: flag.Args(), Env: []string{"ADDED=new"}, Moved: moved, Grace: *grace, Signals: signals,
		Stuck: func(processes string) { put("stuck", processes) },
		Deadline: func() clock.Instant {
			if !exists("outage") {
				deadline = clock.Now().Add(*ttl)
				put("deadline", deadline)
			}
			return deadline
		},
	}
	var result Result
	var err error
	if job.Path, err = Find(flag.Arg(0)); err == nil {
		result, err = Run(ctx, job)
	}
	if err != nil {
		put("result", err)
	} else {
		result.LeftBehind = "" // Its process ids differ each time.
		put("result", result)
	}
}

// unkillableMain takes root's real id, as sudo does, and lives until the file
// "finish" appears or its directory goes.
func unkillableMain() {
	if err := syscall.Setuid(0); err != nil {
		put("unkillable.pid", err)
		return
	}
	put("unkillable.pid", os.Getpid())
	for exists("unkillable.pid") && !exists("finish") {
		time.Sleep(10 * time.Millisecond)
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func put(path string, value any) {
	if os.WriteFile(path+".tmp", fmt.Appendln(nil, value), 0o644) == nil {
		_ = os.Rename(path+".tmp", path) // the test times out waiting for it
	}
}

// scene is one wrapper, in a directory and a session of its own.
type scene struct {
	*testing.T
	dir string
	cmd *exec.Cmd
}

// prepare sets up a wrapper with the given arguments.
func prepare(t *testing.T, args ...string) *scene {
	t.Parallel()
	s := &scene{T: t, dir: t.TempDir()}
	self, err := os.Executable()
	s.must(err)
	s.must(os.Symlink(self, s.path("wrapper")))
	s.cmd = exec.Command(s.path("wrapper"), args...)
	s.cmd.Dir = s.dir
	s.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return s
}

func (s *scene) start() *scene {
	s.must(s.cmd.Start())
	s.Cleanup(func() {
		_ = s.cmd.Process.Kill() // it has usually exited
		_ = s.cmd.Wait()
	})
	return s
}

func (s *scene) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *scene) path(name string) string { return filepath.Join(s.dir, name) }

func (s *scene) touch(name string) { s.must(os.WriteFile(s.path(name), nil, 0o644)) }

// install writes a program.
func (s *scene) install(name string, content []byte, mode os.FileMode) {
	s.Helper()
	// A child forked meanwhile would keep the file busy until it execs.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	s.must(os.WriteFile(s.path(name), content, 0o600))
	s.must(os.Chmod(s.path(name), mode))
}

// read waits for a file to hold whole lines.
func (s *scene) read(name string) string {
	s.Helper()
	var content []byte
	testenv.Eventually(s, "the file "+name, func() bool {
		content, _ = os.ReadFile(s.path(name))
		return strings.HasSuffix(string(content), "\n")
	})
	return strings.TrimSpace(string(content))
}

func (s *scene) number(name string) int64 {
	s.Helper()
	n, err := strconv.ParseInt(s.read(name), 10, 64)
	s.must(err)
	return n
}

func (s *scene) pid(name string) int { return int(s.number(name + ".pid")) }

func (s *scene) deadline() clock.Instant { return clock.Instant(s.number("deadline")) }

func (s *scene) kill(pid int, sig syscall.Signal) {
	s.Helper()
	s.must(syscall.Kill(pid, sig))
}

func (s *scene) freeze(pid int) {
	s.Helper()
	s.kill(pid, syscall.SIGSTOP)
	s.awaitState(pid, "T")
}

func (s *scene) awaitState(pid int, want string) {
	s.Helper()
	testenv.Eventually(s, fmt.Sprintf("process %d to be in state %s", pid, want), func() bool { return state(pid) == want })
}

func (s *scene) wantResult(want Result) {
	s.Helper()
	if got := s.read("result"); got != fmt.Sprint(want) {
		s.Fatalf("result is %s, want %v", got, want)
	}
}

// state is "dead", or the letter that ps shows.
func state(pid int) string {
	if p, err := procfs.NewProc(pid); err == nil {
		if stat, err := p.Stat(); err == nil && stat.State != "Z" && stat.State != "X" {
			return stat.State
		}
	}
	return "dead"
}

// family is a script that starts a plain child, and an orphan in a session of
// its own that ignores SIGTERM. The child notes a SIGTERM in the file "termed".
const family = `
echo $PPID >guard.pid
(setsid sh -c 'trap "" TERM; echo $$ >daemon.pid; exec sleep 300' &)
sh -c 'trap "echo >termed; exit" TERM; sleep 300 & echo $$ >child.pid; wait' &
echo $$ >command.pid
`

// startFamily runs family and then the rest, and returns once all are running.
func startFamily(t *testing.T, rest string, flags ...string) (s *scene, pids []int) {
	s = prepare(t, append(flags, "sh", "-c", family+rest)...)
	// This runs once the wrapper is killed. The child writes a file as it ends,
	// which must not race with the removal of the directory.
	s.Cleanup(func() { s.awaitDead(pids) })
	s.start()
	return s, []int{s.pid("command"), s.pid("child"), s.pid("daemon")}
}

func (s *scene) wantDead(pids []int) {
	s.Helper()
	for _, pid := range pids {
		if got := state(pid); got != "dead" {
			s.Errorf("process %d is still there, in state %s", pid, got)
		}
	}
}

func (s *scene) awaitDead(pids []int) {
	s.Helper()
	for _, pid := range pids {
		s.awaitState(pid, "dead")
	}
}
