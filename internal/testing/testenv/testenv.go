// Package testenv gives tests what they need from the machine: ports, outside
// programs, and servers of their own.
package testenv

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"
)

// patience is long because only a failing test waits all of it.
const patience = time.Minute

// RunManyAtOnce is for the TestMain of a package whose tests mostly wait. It lets
// more of them run in parallel than there are cores, unless -parallel is given.
func RunManyAtOnce() {
	if err := flag.Set("test.parallel", "16"); err != nil {
		panic(err)
	}
}

// Thorough reports whether to use the heavier settings of a test, as CI does.
func Thorough() bool { return os.Getenv("CI") == "true" }

// Slow leaves a test out of a plain `go test`, which is to stay at two minutes.
// It runs in CI, with ALL_TESTS=true, or when -run picks it; never with -short.
func Slow(t testing.TB) {
	t.Helper()
	asked := Thorough() || os.Getenv("ALL_TESTS") == "true" || flag.Lookup("test.run").Value.String() != ""
	if !asked || testing.Short() {
		t.Skipf("it is slow: run it with ALL_TESTS=true or -run, and without -short")
	}
}

// Need returns the path of an outside program. Where it is missing the test is
// skipped, or fails if CI=true.
func Need(t testing.TB, program, debianPackage string) string {
	t.Helper()
	return NeedFrom(t, program, "apt-get install "+debianPackage)
}

// NeedFrom is Need for a program that the given command installs.
func NeedFrom(t testing.TB, program, install string) string {
	t.Helper()
	// Debian keeps servers off an ordinary user's PATH.
	postgres, _ := filepath.Glob("/usr/lib/postgresql/*/bin/" + program)
	slices.Reverse(postgres)
	for _, candidate := range append([]string{program, "/usr/sbin/" + program}, postgres...) {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	giveUp := t.Skipf
	if Thorough() {
		giveUp = t.Fatalf
	}
	giveUp("%s is not installed; on Debian: %s", program, install)
	return ""
}

var portsGiven sync.Map

// FreeAddr returns a loopback host:port that is free, and that this process
// has not been given before.
func FreeAddr(t testing.TB) string {
	t.Helper()
	// These lie below the ephemeral range, so that no outgoing connection can
	// take the port before its server has started, or while it restarts.
	const first, count = 10000, 22000
	for range 1000 {
		port := first + rand.IntN(count)
		if _, given := portsGiven.LoadOrStore(port, true); given {
			continue
		}
		addr := fmt.Sprintf("127.0.0.1:%d", port)
		if isFree(addr) {
			return addr
		}
	}
	t.Fatalf("found no free port from %d to %d", first, first+count-1)
	return ""
}

func isFree(addr string) bool {
	// A child forked meanwhile would keep the listener open until it execs.
	defer holdForks()()
	listener, err := net.Listen("tcp", addr)
	return err == nil && listener.Close() == nil
}

// Eventually polls until done reports true, and fails the test after a minute.
// what completes the sentence "timed out waiting for ...".
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; !done(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
		time.Sleep(pause)
	}
}
