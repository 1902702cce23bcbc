//go:build !unix

package eager

import "net"

// writerWithoutWait leaves all to Flush, since a socket here cannot be written without a wait.
func writerWithoutWait(net.Conn) func([]byte) int { return func([]byte) int { return 0 } }
