package supervise

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

const (
	afterTerm = 128 + int(syscall.SIGTERM)
	afterKill = 128 + int(syscall.SIGKILL)
)

func TestLeftoversDieBeforeRunReturns(t *testing.T) {
	s, pids := startFamily(t, `until [ -e go ]; do sleep 0.05; done; exit 7`)
	s.touch("go")
	s.wantResult(Result{Cause: Exited, Status: 7})
	s.wantDead(pids)
	s.read("termed")
}

func TestCancellingGivesTheWholeGrace(t *testing.T) {
	s, pids := startFamily(t, "wait", "-grace=2s")
	before := clock.Now()
	s.touch("cancel")
	s.wantResult(Result{Cause: Cancelled, Status: afterTerm})
	if took := clock.Now().Sub(before); took.Seconds() < 2 {
		t.Errorf("a process that ignores SIGTERM was killed after %v of a 2s grace", took)
	}
	s.wantDead(pids)
	s.read("termed")
}

func TestTreeLivesWhileTheDeadlineMovesAndNoLonger(t *testing.T) {
	s, pids := startFamily(t, "wait", "-ttl=4s")
	first := s.deadline()
	testenv.Eventually(t, "the first deadline to pass", func() bool { return clock.Now() > first })
	if state(pids[0]) == "dead" {
		t.Fatal("the command died at a deadline that had moved")
	}
	s.touch("outage")
	s.wantResult(Result{Cause: Overdue, Status: afterTerm})
	s.wantDead(pids)
}

func TestNoStartWithoutTimeForTheGrace(t *testing.T) {
	s := prepare(t, "-ttl=1h", "-grace=2h", "touch", "ran").start()
	s.wantResult(Result{Cause: Overdue})
	if exists(s.path("ran")) {
		t.Error("the command was started with less than its grace left")
	}
}

func TestKilledWrapper(t *testing.T) {
	s, pids := startFamily(t, "wait")
	s.kill(s.cmd.Process.Pid, syscall.SIGKILL)
	s.awaitDead(append(pids, s.pid("guard")))
	s.read("termed")
}

func TestKilledProcessGroup(t *testing.T) {
	s, pids := startFamily(t, "wait")
	s.awaitGuardApart()
	s.kill(-s.cmd.Process.Pid, syscall.SIGKILL)
	s.awaitDead(pids)
}

func (s *scene) awaitGuardApart() {
	guard := s.pid("guard")
	testenv.Eventually(s, "the guard to leave the group", func() bool {
		group, _ := syscall.Getpgid(guard)
		return group == guard
	})
}

func TestEverythingFrozen(t *testing.T) {
	s, pids := startFamily(t, "wait", "-ttl=4s")
	s.awaitGuardApart()
	s.freeze(s.cmd.Process.Pid)
	for _, pid := range append(pids, s.pid("guard")) {
		s.freeze(pid)
	}
	s.awaitDead(pids)
	s.read("termed")
	if got := state(s.cmd.Process.Pid); got != "T" {
		t.Errorf("the wrapper is in state %s: its group was sent SIGHUP and SIGCONT", got)
	}
	s.kill(s.cmd.Process.Pid, syscall.SIGCONT)
	s.wantResult(Result{Cause: Overdue, Status: afterTerm})
}

func TestKilledGuard(t *testing.T) {
	s, pids := startFamily(t, "wait")
	s.kill(s.pid("guard"), syscall.SIGKILL)
	s.wantResult(Result{Cause: GuardKilled, Status: afterKill})
	s.wantDead(pids)
}

func TestCommandDiesWithWrapperAndGuard(t *testing.T) {
	s := prepare(t, "sh", "-c", `echo $PPID >guard.pid; echo $$ >command.pid; exec sleep 300`).start()
	command := s.pid("command")
	s.freeze(s.cmd.Process.Pid)
	s.kill(s.pid("guard"), syscall.SIGKILL)
	s.kill(s.cmd.Process.Pid, syscall.SIGKILL)
	s.awaitState(command, "dead")
}

func TestGuardIsNotFoundByNameAndIgnoresSignals(t *testing.T) {
	s, _ := startFamily(t, `until [ -e go ]; do sleep 0.05; done`)
	guard := s.pid("guard")
	comm, err := os.ReadFile(fmt.Sprintf("/proc/%d/comm", guard))
	s.must(err)
	line, err := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", guard))
	s.must(err)
	if string(comm) != "lease-guard\n" || strings.Trim(string(line), "0123456789\x00") != "lease-guard" {
		t.Errorf("the guard is called %q, with the command line %q", comm, line)
	}
	for _, sig := range passedOn {
		s.kill(guard, sig.(syscall.Signal))
	}
	s.touch("go")
	s.wantResult(Result{Cause: Exited})
}

func TestTreeThatKeepsForking(t *testing.T) {
	// Each generation starts the next and exits, so that no pid lasts.
	s := prepare(t, "-grace=100ms", "sh", "-c", `
		echo 'trap "" TERM; [ $1 -gt 0 ] && { setsid sh hop $(($1-1)) & }' >hop
		exec 9>lock; flock 9; sh hop 100000`).start()
	s.wantResult(Result{Cause: Exited})
	lock, err := os.Open(s.path("lock"))
	s.must(err)
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		t.Errorf("a descendant still has the lock open: %v", err)
	}
}

func TestEachDescendantIsVisitedOnTheWay(t *testing.T) {
	_, pids := startFamily(t, "wait")
	var visited []int
	if _, ok := descendants(func(pid int) { visited = append(visited, pid) }); !ok {
		t.Skip("this kernel keeps no lists of children")
	}
	for _, pid := range pids {
		if !slices.Contains(visited, pid) {
			t.Errorf("descendant %d is not among %v", pid, visited)
		}
	}
}

// The process table stands in where the kernel keeps no lists of children.
func TestProcessTableShowsTheTree(t *testing.T) {
	s, pids := startFamily(t, "wait")
	members := new(tree).among(processTable())
	has := func(pid int) bool { return slices.ContainsFunc(members, func(p process) bool { return p.pid == pid }) }
	for _, pid := range append(pids, s.pid("guard")) {
		if !has(pid) {
			t.Errorf("descendant %d is missing from %v", pid, members)
		}
	}
	if has(os.Getpid()) || has(os.Getppid()) {
		t.Errorf("%v includes this process or its parent", members)
	}
}

// startUnkillable runs a wrapper unprivileged, whose command leaves a child that
// has become root.
func startUnkillable(t *testing.T) *scene {
	if os.Geteuid() != 0 {
		t.Skip("only root can make the setuid program that this needs")
	}
	// Only this id, which is no account's, can reach the setuid program.
	const stranger = 64987
	s := prepare(t, "-ttl=4s", "-grace=100ms", "sh", "-c", `./unkillable & until [ -e unkillable.pid ]; do sleep 0.05; done`)
	self, err := os.ReadFile(s.path("wrapper"))
	s.must(err)
	s.must(os.Remove(s.path("wrapper")))
	s.must(os.Chown(s.dir, stranger, stranger))
	s.must(os.Chmod(s.dir, 0o700))
	s.install("wrapper", self, 0o755)
	s.install("unkillable", self, os.ModeSetuid|0o755)
	s.must(os.Chmod(filepath.Dir(s.dir), 0o711))
	s.cmd.SysProcAttr.Credential = &syscall.Credential{Uid: stranger, Gid: stranger}
	s.start()
	if why := s.read("unkillable.pid"); strings.Contains(why, " ") {
		t.Skipf("setuid programs do not work in %s: %s", s.dir, why)
	}
	if got, want := s.read("stuck"), fmt.Sprintf(`"unkillable" (pid %d)`, s.pid("unkillable")); got != want {
		t.Errorf("reported %s as stuck, want %s", got, want)
	}
	return s
}

func TestUnkillableChildIsWaitedFor(t *testing.T) {
	s := startUnkillable(t)
	then := s.deadline()
	testenv.Eventually(t, "the deadline of that time to pass", func() bool { return clock.Now() > then })
	if exists(s.path("result")) {
		t.Fatal("Run returned while a child lived")
	}
	s.touch("finish")
	s.wantResult(Result{Cause: Exited})
}

func TestUnkillableChildIsAbandonedAtTheDeadline(t *testing.T) {
	s := startUnkillable(t)
	s.touch("outage")
	s.wantResult(Result{Cause: Overdue, Abandoned: true})
	if clock.Now() < s.deadline() {
		t.Error("Run gave up before the deadline")
	}
	s.touch("finish")
	s.awaitState(s.pid("unkillable"), "dead")
}
