//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tenure-lease/tenure/internal/testing/testcluster"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

func TestRunThatWasToldToStopStartsNoCooldown(t *testing.T) {
	s := newRunStage(t, 1)
	// A service manager signals the whole group. The job exits 0 on SIGTERM.
	for holder, whom := range map[string]int{"process": 1, "group": -1} {
		r := s.start(holder, "--cooldown=1h")
		r.token()
		s.must(syscall.Kill(whom*r.cmd.Process.Pid, syscall.SIGTERM))
		r.wantExit(0, "told to stop, so job has no cooldown")
	}
	s.start("next", "--cooldown=1h").finish(5)
}

func TestRunTakesSIGUSR1ForNoOrderToStop(t *testing.T) {
	s := newRunStage(t, 1)
	const script = `trap 'exit 0' USR1; read -r _ _ _ run _ </proc/$PPID/stat; kill -USR1 $run; while :; do sleep 0.05; done`
	s.Must("run", "job", "--cooldown=1h", "--", "sh", "-c", script)
	s.start("next").wantExit(0, "skipped")
}

func TestCtrlCStopsTheScriptAroundRun(t *testing.T) {
	s := newRunStage(t, 1)
	bash := testenv.Need(t, "bash", "bash")
	s.Must("acquire", "taken", "--ttl=1h")
	for command, ready := range map[string]string{
		`run job --ttl=1h -- sh -c 'echo running; exec sleep 100'`: "running",
		`run taken -- true`:       "waiting",
		`acquire taken --wait=1h`: "waiting",
	} {
		log, err := os.Create(filepath.Join(s.dir, "output"))
		s.must(err)
		defer log.Close()
		output := func() string { text, _ := os.ReadFile(log.Name()); return string(text) }
		// env undoes a SIGINT that the tests ignore.
		cmd := s.Command()
		cmd.Path, cmd.Args = testenv.Need(t, "env", "coreutils"), []string{"env", "--default-signal=INT", bash, "-c", `"$0" ` + command + `; echo went on`, cmd.Path}
		cmd.Stdout, cmd.Stderr, cmd.SysProcAttr.Setsid = log, log, true
		s.must(cmd.Start())
		testenv.Eventually(t, ready, func() bool { return strings.Contains(output(), ready) })
		s.must(syscall.Kill(-cmd.Process.Pid, syscall.SIGINT))
		if err := cmd.Wait(); err == nil || strings.Contains(output(), "went on") {
			t.Errorf("%s: the script ended with %v:\n%s", command, err, output())
		}
	}
	s.start("next", "--no-wait").finish(0)
}

// brokenLogs are the ways in which the reader of a pipe can fail its writer.
var brokenLogs = map[string]func(t *testing.T) *os.File{
	"gone": func(t *testing.T) *os.File {
		r, w := pipe(t)
		r.Close()
		return w
	},
	"stalled": func(t *testing.T) *os.File {
		_, w := pipe(t)
		fd := int(w.Fd())
		err := syscall.SetNonblock(fd, true)
		for err == nil {
			_, err = syscall.Write(fd, make([]byte, 4096))
		}
		if !errors.Is(err, syscall.EAGAIN) || syscall.SetNonblock(fd, false) != nil {
			t.Fatal(err)
		}
		return w
	},
}

func pipe(t *testing.T) (r, w *os.File) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.Close(); w.Close() })
	return r, w
}

// background starts cmd, and returns a function that waits for its exit status.
func background(t *testing.T, cmd *exec.Cmd) (wait func() int) {
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	return func() int {
		t.Helper()
		testenv.Eventually(t, fmt.Sprint(cmd.Args, " to exit"), func() bool { return len(exited) > 0 })
		return cmd.ProcessState.ExitCode()
	}
}

func TestRunGoesOnWithoutItsLog(t *testing.T) {
	t.Parallel()
	for name, broken := range brokenLogs {
		t.Run(name, func(t *testing.T) {
			s := newRunStage(t, 1)
			a := s.start("a")
			a.token()
			// The command would exit 9 if it had inherited an ignored SIGPIPE.
			cmd := s.Command("run", "job", "--holder=b", "--", "sh", "-c", "kill -PIPE $$; exit 9")
			cmd.Stderr = broken(t)
			wait := background(t, cmd)
			s.awaitInLine("b")
			a.finish(0)
			if got := wait(); got != 141 {
				t.Errorf("exit status %d, want the command's 141", got)
			}
		})
	}
}

func TestNodeGoesOnWithoutItsLogAndThroughSignals(t *testing.T) {
	t.Parallel()
	for name, broken := range brokenLogs {
		for _, args := range [][]string{{"serve", "--data", t.TempDir()}, {"dev", "--nodes=1"}} {
			t.Run(args[0]+"/"+name, func(t *testing.T) {
				t.Parallel()
				addr := testenv.FreeAddr(t)
				cmd := testcluster.Command(t, append(args, "--listen", addr)...)
				cmd.Stderr = broken(t)
				cmd.Stdout = cmd.Stderr
				wait := background(t, cmd)
				for _, sig := range []syscall.Signal{syscall.SIGHUP, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGTERM} {
					if got := testcluster.Run(t, testcluster.Command(t, "run", "job", "--endpoints", addr, "--", "true")); got.Status != 0 {
						t.Fatalf("before %v: %+v", sig, got)
					}
					if err := cmd.Process.Signal(sig); err != nil {
						t.Fatal(err)
					}
				}
				if got := wait(); got != 0 {
					t.Errorf("exit status %d", got)
				}
			})
		}
	}
}

func TestListEndsQuietlyWithItsReader(t *testing.T) {
	s := newRunStage(t, 1)
	s.Must("acquire", "job", "--ttl=1h")
	var stderr strings.Builder
	cmd := s.Command("list")
	cmd.Stdout, cmd.Stderr = brokenLogs["gone"](t), &stderr
	if err := cmd.Run(); fmt.Sprint(err) != "signal: broken pipe" || stderr.Len() > 0 {
		t.Errorf("ended with %v, saying %q", err, &stderr)
	}
}
