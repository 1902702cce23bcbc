package supervise

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

func TestCommandGetsArgumentsEnvironmentAndFiles(t *testing.T) {
	s := prepare(t, "sh", "-c", `cat; printf '[%s]' "$@" "$ADDED" "$KEPT"; echo err >&2; echo three >&3`,
		"sh", "a b", "", "$HOME;*", "\xff")
	three, err := os.Create(s.path("three"))
	s.must(err)
	defer three.Close()
	var stdout, stderr bytes.Buffer
	s.cmd.Env = append(os.Environ(), "ADDED=old", "KEPT=kept")
	s.cmd.Stdin, s.cmd.Stdout, s.cmd.Stderr, s.cmd.ExtraFiles = strings.NewReader("in"), &stdout, &stderr, []*os.File{three}
	s.must(s.cmd.Run())
	if got, want := stdout.String(), "in[a b][][$HOME;*][\xff][new][kept]"; got != want || stderr.String() != "err\n" {
		t.Errorf("stdout is %q and stderr %q, want %q and err", got, &stderr, want)
	}
	if got := s.read("three"); got != "three" {
		t.Errorf("file 3 holds %q", got)
	}
}

func TestCommandInheritsNoFileOfTheGuards(t *testing.T) {
	s := prepare(t, "ls", "/proc/self/fd")
	direct, err := exec.Command("ls", "/proc/self/fd").Output()
	s.must(err)
	wrapped, err := s.cmd.Output()
	s.must(err)
	if !bytes.Equal(wrapped, direct) {
		t.Errorf("open files are %q, and %q without a wrapper", wrapped, direct)
	}
}

func TestClosedPipeEndsTheCommand(t *testing.T) {
	s := prepare(t, "yes")
	out, err := s.cmd.StdoutPipe()
	s.must(err)
	s.start()
	s.must(out.Close())
	s.wantResult(Result{Cause: Exited, Status: 128 + int(syscall.SIGPIPE)})
}

func TestSignalsArePassedOn(t *testing.T) {
	for _, sig := range passedOn {
		t.Run(sig.String(), func(t *testing.T) {
			if signal.Ignored(sig) {
				t.Skip("the tests were started with this signal ignored")
			}
			s, pids := startFamily(t, "exec sleep 300")
			s.kill(s.cmd.Process.Pid, sig.(syscall.Signal))
			s.wantResult(Result{Cause: Exited, Status: 128 + int(sig.(syscall.Signal))})
			s.wantDead(pids)
		})
	}
}

func TestNohupReachesTheCommand(t *testing.T) {
	s := prepare(t, "sh", "-c", `kill -HUP $$; exit 3`)
	s.cmd.Path, s.cmd.Args = testenv.Need(t, "nohup", "coreutils"), append([]string{"nohup"}, s.cmd.Args...)
	s.start().wantResult(Result{Cause: Exited, Status: 3})
}

func TestCommandsThatCannotStart(t *testing.T) {
	for name, c := range map[string]struct {
		content string
		mode    os.FileMode
		want    string
	}{
		"not executable": {"#!/bin/sh\n", 0o644, "permission denied"},
		"no first line":  {"echo\n", 0o755, "exec format error (a script needs a first line such as #!/bin/sh)"},
		"no interpreter": {"#!/no/such\n", 0o755, "no such file or directory (the file, or the interpreter on its #! line)"},
	} {
		t.Run(name, func(t *testing.T) {
			s := prepare(t, "./job")
			s.install("job", []byte(c.content), c.mode)
			if got, want := s.start().read("result"), `cannot run "./job": `+c.want; got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		})
	}
}

// terminal is an interactive shell on a pseudo-terminal.
type terminal struct {
	*scene
	keyboard io.Writer
}

func openTerminal(t *testing.T, script string) terminal {
	s := prepare(t)
	s.install("job", []byte("#!/bin/sh\n"+script), 0o755)
	// env undoes any signal that the tests were started ignoring.
	s.cmd = exec.Command("env", "--default-signal", testenv.Need(t, "bash", "bash"), "--norc", "--noediting", "+o", "history", "-i")
	s.cmd.Dir = s.dir
	tty, err := pty.Start(s.cmd)
	s.must(err)
	var screen bytes.Buffer
	var copying sync.WaitGroup
	copying.Go(func() { _, _ = io.Copy(&screen, tty) }) // ends with EIO
	t.Cleanup(func() {
		_ = s.cmd.Process.Signal(syscall.SIGHUP)
		_ = s.cmd.Wait()
		tty.Close()
		copying.Wait()
		if t.Failed() {
			t.Logf("the screen:\n%s", &screen)
		}
	})
	return terminal{s, tty}
}

func (t terminal) press(keys string) {
	_, err := io.WriteString(t.keyboard, keys)
	t.must(err)
}

const readsALine = `echo $$ >command.pid; read line; echo "$line" >line`

func TestCtrlZThenForeground(t *testing.T) {
	term := openTerminal(t, readsALine)
	term.press("./wrapper ./job\n")
	command := term.pid("command")
	term.press("\x1a")
	term.awaitState(command, "T")
	term.press("echo >prompt; fg\n")
	term.read("prompt")
	term.awaitState(command, "S")
	term.press("typed\n")
	term.wantResult(Result{Cause: Exited})
	if got := term.read("line"); got != "typed" {
		t.Errorf("the command read %q from the terminal", got)
	}
}

func TestCtrlZPastTheDeadline(t *testing.T) {
	term := openTerminal(t, readsALine)
	term.press("./wrapper -ttl=4s ./job\n")
	command := term.pid("command")
	term.press("\x1a")
	term.awaitState(command, "dead")
	term.press("fg\n")
	term.wantResult(Result{Cause: Overdue, Status: afterTerm})
}

func TestCtrlCReachesACommandInAGroupOfItsOwn(t *testing.T) {
	term := openTerminal(t, `
		trap 'exit 5' INT
		echo $$ >command.pid
		while :; do sleep 0.05; done`)
	term.press("./wrapper setsid ./job\n")
	term.pid("command")
	term.press("\x03")
	term.wantResult(Result{Cause: Exited, Status: 5})
}

func TestCtrlCArrivesOnce(t *testing.T) {
	// SIGUSR1 follows any second SIGINT through the wrapper and the guard.
	term := openTerminal(t, `
		trap 'echo INT >>signals' INT
		trap 'echo HUP >>signals' HUP
		trap 'exit 5' USR1
		echo $$ >command.pid
		while :; do sleep 0.05; done`)
	term.press("sh -c 'echo $$ >wrapper.pid; exec ./wrapper ./job'\n")
	term.pid("command")
	wrapper := term.pid("wrapper")
	term.kill(wrapper, syscall.SIGHUP)
	term.read("signals")
	term.press("\x03")
	testenv.Eventually(t, "Ctrl-C to arrive", func() bool { return strings.Contains(term.read("signals"), "INT") })
	// This stands for the wrapper's share of a Ctrl-C, too late to merge with the command's.
	term.kill(wrapper, syscall.SIGINT)
	term.kill(wrapper, syscall.SIGUSR1)
	term.wantResult(Result{Cause: Exited, Status: 5})
	if got := term.read("signals"); got != "HUP\nINT" {
		t.Errorf("the command got %q, want SIGHUP and one SIGINT", got)
	}
}
