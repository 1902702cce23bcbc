package testenv

import (
	"os"
	"syscall"
	"testing"
)

// nobody is the id of Linux's unprivileged user and group.
const nobody = 65534

func holdForks() (release func()) {
	syscall.ForkLock.RLock()
	return syscall.ForkLock.RUnlock
}

// serverAttr describes a process that owns dir, is not root (PostgreSQL and
// PgBouncer refuse to be), and ends even if the test binary is killed.
func serverAttr(t testing.TB, dir string, stop syscall.Signal) *syscall.SysProcAttr {
	t.Helper()
	attr := &syscall.SysProcAttr{Pdeathsig: stop}
	if os.Geteuid() == 0 {
		if err := os.Chown(dir, nobody, nobody); err != nil {
			t.Fatal(err)
		}
		attr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return attr
}
