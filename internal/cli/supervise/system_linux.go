package supervise

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unsafe"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/tenure-lease/tenure/internal/core/clock"
)

// executable is still this very program after an upgrade has replaced its file.
func executable() (string, error) { return "/proc/self/exe", nil }

func takeGuardName() error { return os.WriteFile("/proc/self/comm", []byte(guardName), 0) }

// adoptOrphans makes this process, and not init, the parent of any descendant
// whose own parent dies.
func adoptOrphans() error {
	// With another namespace's /proc, the pids found there would be strangers'.
	if self, err := procfs.Self(); err != nil || self.PID != os.Getpid() {
		return errors.New("cannot follow the command's processes: mount this PID namespace's /proc")
	}
	return os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
}

// commandAttr has the kernel kill at least the command itself if the wrapper
// and the guard are killed together.
func commandAttr() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }

// descendants follows the kernel's lists of children, if it was built with them.
// Reading the whole process table takes so long on a busy machine that a process
// which keeps forking and exiting is gone before its pid can be used.
//
// Each is visited as soon as it is found. Among hundreds of busy processes the
// walk gets little of a core, until it has stopped some.
func descendants(visit func(pid int)) (found []process, ok bool) {
	if _, err := os.Stat("/proc/thread-self/children"); err != nil {
		return nil, false
	}
	found = childrenOf(os.Getpid(), visit)
	for i := 0; i < len(found); i++ {
		found = append(found, childrenOf(found[i].pid, visit)...)
	}
	return found, true
}

// childrenOf, like processTable, leaves out what it cannot read.
func childrenOf(parent int, visit func(pid int)) (children []process) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", parent))
	for _, list := range lists {
		pids, _ := os.ReadFile(list)
		for field := range strings.FieldsSeq(string(pids)) {
			if pid, err := strconv.Atoi(field); err == nil {
				visit(pid)
				children = append(children, process{pid: pid, parent: parent})
			}
		}
	}
	for i, child := range children {
		name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", child.pid))
		children[i].name = strings.TrimSuffix(string(name), "\n")
	}
	return children
}

// processTable leaves out what it cannot read, such as a process that has just
// gone. Its callers look again.
func processTable() []process {
	all, _ := procfs.AllProcs()
	table := make([]process, 0, len(all))
	for _, p := range all {
		if stat, err := p.Stat(); err == nil {
			table = append(table, process{pid: p.PID, parent: stat.PPID, group: stat.PGRP, name: stat.Comm})
		}
	}
	return table
}

// alarm is a kernel timer that sends this process SIGCONT, which wakes it even
// from SIGSTOP.
type alarm struct{ id int32 }

// alarmRepeat covers a process that is stopped again after the alarm.
const alarmRepeat = 20 * time.Millisecond

func (a *alarm) create() error {
	// struct sigevent, which x/sys lacks. A notify of 0 is SIGEV_SIGNAL.
	event := struct {
		value          uintptr
		signal, notify int32
		_              [56]byte
	}{signal: int32(unix.SIGCONT)}
	_, _, errno := unix.Syscall(unix.SYS_TIMER_CREATE, unix.CLOCK_BOOTTIME, uintptr(unsafe.Pointer(&event)), uintptr(unsafe.Pointer(&a.id)))
	if errno != 0 {
		return os.NewSyscallError("timer_create", errno)
	}
	return nil
}

// set aims a tenth short of at, because the timer's clock may be slewed.
func (a *alarm) set(at clock.Instant) {
	left := at.Sub(clock.Now())
	spec := unix.ItimerSpec{
		Value:    unix.NsecToTimespec(max(left-left/10, 1).Nanoseconds()), // zero would disarm it
		Interval: unix.NsecToTimespec(alarmRepeat.Nanoseconds()),
	}
	// This fails only for a bad id or time, and both are made here.
	_, _, _ = unix.Syscall6(unix.SYS_TIMER_SETTIME, uintptr(a.id), 0, uintptr(unsafe.Pointer(&spec)), 0, 0, 0)
}
