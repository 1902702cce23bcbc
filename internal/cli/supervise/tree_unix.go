//go:build unix

package supervise

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
)

const (
	// retryEvery spares the machine while a stuck process lives on.
	retryEvery = 200 * time.Millisecond
	// maxNamed keeps a report of stuck processes to one line.
	maxNamed = 5
)

// tree is every descendant of the present process.
type tree struct {
	Command int // pid
	// OwnGroup adds the members of the process group that the command leads,
	// for a system that hands orphans to init.
	OwnGroup bool

	exited bool
	status int // once exited
}

// process is a row of the system's process table.
type process struct {
	pid, parent, group int
	name               string
}

// reap collects dead children and reports whether any child is left.
func (t *tree) reap() (childrenLeft bool) {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		switch {
		case errors.Is(err, syscall.ECHILD):
			return false
		case pid <= 0:
			return true
		case pid != t.Command || t.exited:
		case status.Signaled():
			t.exited, t.status = true, 128+int(status.Signal())
		default:
			t.exited, t.status = true, status.ExitStatus()
		}
	}
}

// alive does not trust the process table, which is read bit by bit and can
// miss a process that forks and exits. A subreaper with no child has no
// descendant, and the kernel answers that in one step.
func (t *tree) alive() bool {
	return t.reap() || t.OwnGroup && !errors.Is(syscall.Kill(-t.Command, 0), syscall.ESRCH)
}

// members lists parents before their children. Where the system allows, it
// passes each to visit as soon as it is found.
func (t *tree) members(visit func(pid int)) []process {
	if found, ok := descendants(visit); ok {
		return found
	}
	return t.among(processTable())
}

func (t *tree) among(table []process) []process {
	self := os.Getpid()
	var found []process
	children := map[int][]process{}
	for _, p := range table {
		isCommand := p.pid == t.Command && !t.exited
		if p.parent == self || isCommand || t.OwnGroup && p.group == t.Command {
			found = append(found, p)
		} else {
			children[p.parent] = append(children[p.parent], p)
		}
	}
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i].pid]...)
	}
	return found
}

func signalEach(members []process, signals ...syscall.Signal) {
	for _, p := range members {
		for _, sig := range signals {
			_ = syscall.Kill(p.pid, sig) // a refusal shows as a process that stays
		}
	}
}

// kill stops each process as it is found, which ends its work at once but leaves
// its children where the walk will find them.
func (t *tree) kill() []process {
	members := t.members(func(pid int) { _ = syscall.Kill(pid, syscall.SIGSTOP) })
	signalEach(members, syscall.SIGKILL)
	return members
}

// end sends SIGTERM now and SIGKILL from killAt on, until the tree is dead.
// While processes outlive that, it asks keepTrying whether to go on.
func (t *tree) end(killAt clock.Instant, keepTrying func(processes string) bool) (dead bool) {
	// Past the deadline, not even a signal handler may run.
	if t.alive() && clock.Now() < killAt {
		signalEach(t.members(func(int) {}), syscall.SIGTERM, syscall.SIGCONT)
	}
	for now := clock.Now(); now < killAt && t.alive(); now = clock.Now() {
		time.Sleep(min(reapEvery, clock.Step(now, killAt)))
	}
	stuckAt := clock.Now().Add(stuckAfter)
	for t.alive() {
		late := clock.Now() >= stuckAt
		left := t.kill()
		if !late {
			time.Sleep(reapEvery)
			continue
		}
		time.Sleep(retryEvery)
		if t.alive() && !keepTrying(describe(left)) {
			return false
		}
	}
	return true
}

func describe(processes []process) string {
	var named []string
	for _, p := range processes[:min(len(processes), maxNamed)] {
		named = append(named, fmt.Sprintf("%q (pid %d)", p.name, p.pid))
	}
	if more := len(processes) - len(named); more > 0 {
		named = append(named, fmt.Sprintf("and %d more", more))
	}
	return cmp.Or(strings.Join(named, ", "), "a process that is hidden from this user")
}
