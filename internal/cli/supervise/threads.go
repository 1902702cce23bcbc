package supervise

import (
	"runtime"
	"sync"
)

// Go starts a thread whenever it has none idle, and crashes if it cannot, as when
// the command has used up its user's or its cgroup's limit on processes. But it
// never ends an idle thread, so all can be started beforehand. A process needs one
// to run goroutines, one to wait for the network and timers, one to wait for
// signals, and one for each goroutine that is in a system call. Threads count
// against that same limit, so there are few to spare.
const (
	// The caller may at once be writing its log, reading a file, looking up a
	// name and writing to a socket.
	callerThreads = 3 + 4
	// The guard has a thread of its own for the command, and otherwise only
	// reads its orders and writes to stderr. The rest stand in for threads that
	// a busy host delays on their way back from a system call.
	guardThreads = 3 + 2 + 3
)

// ReserveThreads starts every thread that a caller of Run will need, and confines
// the process to one processor. Call it first, and after Notify.
func ReserveThreads() { reserveThreads(callerThreads) }

func reserveThreads(count int) {
	runtime.GOMAXPROCS(1) // The collector alone would use a thread for each.
	var locked, done sync.WaitGroup
	locked.Add(count - 1) // One more runs the goroutines that are not locked.
	for range count - 1 {
		done.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		})
	}
	done.Wait()
}
