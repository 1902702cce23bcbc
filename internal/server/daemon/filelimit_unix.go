//go:build unix

package daemon

import (
	"math"
	"os"
	"syscall"
)

// freeFiles returns how many more files the process may open. Go has raised the
// soft limit to the hard one already.
func freeFiles() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return math.MaxInt32
	}
	open, _ := os.ReadDir("/dev/fd") // Where they cannot be counted, the reserve must do.
	return int(min(limit.Cur, math.MaxInt32)) - len(open)
}
