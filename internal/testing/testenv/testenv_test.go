package testenv

import (
	"flag"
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

func TestASlowTestRunsInCIAndWhenAskedFor(t *testing.T) {
	for _, c := range []struct{ ci, all, run, short, want string }{
		{"", "", "", "false", "skipped"},
		{"true", "", "", "false", ""},
		{"", "true", "", "false", ""},
		{"", "", "Python", "false", ""},
		{"true", "", "", "true", "skipped"},
	} {
		t.Setenv("CI", c.ci)
		t.Setenv("ALL_TESTS", c.all)
		setFlag(t, "test.run", c.run)
		setFlag(t, "test.short", c.short)
		v := &verdict{TB: t}
		var test sync.WaitGroup
		test.Go(func() { Slow(v) })
		if test.Wait(); v.ended != c.want {
			t.Errorf("%+v: the test %q", c, v.ended)
		}
	}
}

func setFlag(t *testing.T, name, value string) {
	set := func(value string) {
		if err := flag.Set(name, value); err != nil {
			t.Fatal(err)
		}
	}
	before := flag.Lookup(name).Value.String()
	t.Cleanup(func() { set(before) })
	set(value)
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
