package hostclock

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

func TestKernelBoundNeedsASynchronisedClock(t *testing.T) {
	if bound, err := boundOf(unix.TIME_OK, &unix.Timex{Maxerror: 2000, Esterror: 30}); bound != 2500*time.Microsecond || err != nil {
		t.Errorf("got %v, %v; want the kernel's 2ms and a second's drift", bound, err)
	}
	if bound, err := boundOf(unix.TIME_INS, &unix.Timex{Maxerror: 1}); bound <= 0 || err != nil {
		t.Errorf("before a leap second: got %v, %v; want a bound above zero", bound, err)
	}
	if _, err := boundOf(unix.TIME_ERROR, &unix.Timex{}); !errors.Is(err, errUnsynchronised) {
		t.Errorf("TIME_ERROR: got %v", err)
	}
	if _, err := boundOf(unix.TIME_OK, &unix.Timex{Status: unix.STA_UNSYNC}); !errors.Is(err, errUnsynchronised) {
		t.Errorf("STA_UNSYNC: got %v", err)
	}
}

func TestOnlyADaemonThatKeepsABoundIsBelieved(t *testing.T) {
	const loop = unix.STA_PLL | unix.STA_NANO
	for name, c := range map[string]struct {
		timex unix.Timex
		want  time.Duration // Zero for none.
	}{
		"timesyncd, slewing":         {unix.Timex{Status: loop, Offset: 399e6}, 0},
		"timesyncd, a minute on":     {unix.Timex{Status: loop, Maxerror: 30_000}, 0},
		"timesyncd, after a step":    {unix.Timex{Status: unix.STA_NANO, Maxerror: 500}, 0},
		"phc2sys":                    {unix.Timex{Maxerror: 500, Esterror: 16e6}, 0},
		"chrony":                     {unix.Timex{Maxerror: 1234, Esterror: 40}, 1734 * time.Microsecond},
		"chrony on a hardware clock": {unix.Timex{Maxerror: 503}, 1003 * time.Microsecond},
		"ntpd, slewing":              {unix.Timex{Status: loop, Maxerror: 9500, Esterror: 700, Offset: -90e6}, 100 * time.Millisecond},
		"ntpd, in microseconds":      {unix.Timex{Status: unix.STA_PLL, Maxerror: 9500, Esterror: 700, Offset: 90e3}, 100 * time.Millisecond},
	} {
		if bound, err := boundOf(unix.TIME_OK, &c.timex); bound != c.want || errors.Is(err, errNoRealBound) != (c.want == 0) {
			t.Errorf("%s: got %v, %v; want %v", name, bound, err, c.want)
		}
	}
}

func TestInvariantTSCNeedsBothFlags(t *testing.T) {
	for cpuinfo, want := range map[string]string{
		"processor\t: 0\nflags\t\t: fpu tsc constant_tsc nonstop_tsc\n": "true",
		"flags\t\t: fpu tsc constant_tsc nonstop_tsc_s3\n":              "false",
		"processor\t: 0\nFeatures\t: fp asimd\n":                        "unknown",
		"":                                                              "unknown",
	} {
		got := "unknown"
		if invariant := invariantTSC(cpuinfo); invariant != nil {
			got = fmt.Sprint(*invariant)
		}
		if got != want {
			t.Errorf("%q: got %s, want %s", cpuinfo, got, want)
		}
	}
}

// startChronyd runs a chronyd that leaves the machine's clock alone, and
// returns a function that describes it through the real chronyc.
func startChronyd(t *testing.T, config string) func() *tenurev1.HostClock {
	chronyd, chronyc := testenv.Need(t, "chronyd", "chrony"), testenv.Need(t, "chronyc", "chrony")
	me, err := user.Current()
	if err != nil {
		t.Fatal(err)
	}
	_, commandPort, _ := net.SplitHostPort(testenv.FreeAddr(t))
	dir := t.TempDir()
	config += fmt.Sprintf("\nbindaddress 127.0.0.1\nbindcmdaddress 127.0.0.1\nbindcmdaddress /\ncmdport %s\npidfile %s/pid\n", commandPort, dir)
	if err := os.WriteFile(filepath.Join(dir, "conf"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(chronyd, "-x", "-d", "-4", "-U", "-u", me.Username, "-f", filepath.Join(dir, "conf"))
	cmd.Stderr, cmd.SysProcAttr = t.Output(), &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait() // It reports the kill.
	})
	return func() *tenurev1.HostClock {
		host := &tenurev1.HostClock{}
		describeChrony(t.Context(), host, chronyc, "-h", "127.0.0.1", "-p", commandPort)
		return host
	}
}

func TestRealChrony(t *testing.T) {
	_, port, _ := net.SplitHostPort(testenv.FreeAddr(t))
	server := startChronyd(t, "local stratum 8\nallow 127.0.0.1\nport "+port)
	follower := startChronyd(t, "port 0\nserver 127.0.0.1 minpoll -2 maxpoll -2 port "+port)
	sourceless := startChronyd(t, "port 0")

	var host *tenurev1.HostClock
	testenv.Eventually(t, "chrony to follow its source", func() bool {
		host = follower()
		return host.GetChronySynchronised() && host.PollInterval != nil
	})
	bound := host.GetChronyErrorBound().AsDuration()
	if host.GetTimeSource() != "127.0.0.1" || host.GetPollInterval().AsDuration() != 250*time.Millisecond || bound <= 0 {
		t.Errorf("a follower is described as %v", host)
	}
	for name, describe := range map[string]func() *tenurev1.HostClock{"its own clock": server, "nothing": sourceless} {
		testenv.Eventually(t, "chrony to answer", func() bool {
			host = describe()
			return host.ChronySynchronised != nil
		})
		if host.GetChronySynchronised() || host.ChronyErrorBound != nil || host.GetTimeSource() != "" {
			t.Errorf("a chrony that follows %s is described as %v", name, host)
		}
	}
}
