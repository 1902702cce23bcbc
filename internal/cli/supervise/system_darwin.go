package supervise

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/tenure-lease/tenure/internal/core/clock"
)

func executable() (string, error) { return os.Executable() }

// macOS has no way to rename a process, no subreapers, and no timer that can
// send SIGCONT.

func takeGuardName() error { return nil }
func adoptOrphans() error  { return nil }

type alarm struct{}

func (*alarm) create() error     { return nil }
func (*alarm) set(clock.Instant) {}

// commandAttr gives the command a process group, by which its orphans can be
// found. At a terminal it cannot have one: only the foreground group may read.
func commandAttr() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: !inForeground()} }

func descendants(func(pid int)) ([]process, bool) { return nil, false }

// processTable is empty if it cannot be read. Its callers look again.
func processTable() []process {
	all, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	table := make([]process, len(all))
	for i, p := range all {
		table[i] = process{
			pid:    int(p.Proc.P_pid),
			parent: int(p.Eproc.Ppid),
			group:  int(p.Eproc.Pgid),
			name:   unix.ByteSliceToString(p.Proc.P_comm[:]),
		}
	}
	return table
}
