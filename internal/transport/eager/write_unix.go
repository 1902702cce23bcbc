//go:build unix

package eager

import (
	"net"
	"syscall"
)

// writerWithoutWait returns a function that writes what conn's buffer has room for.
func writerWithoutWait(conn net.Conn) func([]byte) int {
	var raw syscall.RawConn
	if socket, ok := conn.(syscall.Conn); ok {
		raw, _ = socket.SyscallConn() // Without one, all is left to Flush.
	}
	return func(data []byte) (written int) {
		if raw != nil {
			_ = raw.Control(func(fd uintptr) { written, _ = syscall.Write(int(fd), data) }) // Flush meets the same error.
		}
		return max(written, 0)
	}
}
