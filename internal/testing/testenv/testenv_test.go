package testenv

import (
	"net"
	"runtime"
	"sync"
	"testing"
)

// verdict is a test that only notes how it was ended.
type verdict struct {
	testing.TB
	ended string
}

func (v *verdict) Skipf(string, ...any)  { v.ended = "skipped"; runtime.Goexit() }
func (v *verdict) Fatalf(string, ...any) { v.ended = "failed"; runtime.Goexit() }

func TestAMissingProgramIsNeverSkippedInCI(t *testing.T) {
	for ci, want := range map[string]string{"": "skipped", "true": "failed"} {
		t.Setenv("CI", ci)
		v := &verdict{TB: t}
		var test sync.WaitGroup
		test.Go(func() { Need(v, "no-such-program", "none") })
		if test.Wait(); v.ended != want {
			t.Errorf("with CI=%q the test %s", ci, v.ended)
		}
	}
}

func TestAPortInUseIsNotFreeAndNoneIsGivenTwice(t *testing.T) {
	given := map[string]bool{}
	for range 500 {
		given[FreeAddr(t)] = true
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	if len(given) != 500 || isFree(listener.Addr().String()) {
		t.Errorf("%d different ports were given, and one in use is free: %t", len(given), isFree(listener.Addr().String()))
	}
}
