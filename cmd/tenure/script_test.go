//go:build unix

package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

// TestScripts runs the transcripts in testdata/script. Each has free addresses
// in $ADDR1 to $ADDR6, and the first as its endpoint.
func TestScripts(t *testing.T) {
	t.Parallel()
	program, err := exec.LookPath("tenure")
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata/script",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			for i := 1; i <= 6; i++ {
				env.Setenv("ADDR"+strconv.Itoa(i), testenv.FreeAddr(t))
			}
			env.Setenv("TENURE_ENDPOINTS", env.Getenv("ADDR1"))
			env.Setenv("PATH", filepath.Dir(program)) // Keeps doctor from the machine's own chrony.
			env.Setenv("TZ", "UTC")
			env.Setenv("ESC", "\x1b")
			env.Setenv("LONG", strings.Repeat("x", 5000))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": scriptExits, "save": scriptSave, "until": scriptUntil,
			"start": scriptStart, "await": scriptAwait, "try": scriptTry, "capture": scriptCapture,
		},
	})
}

// exits STATUS PATTERN ARG... runs tenure, which must exit with STATUS and say
// why in one line that matches PATTERN, or in two if PATTERN has a \n.
func scriptExits(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec("tenure", args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
	if !regexp.MustCompile(`\Atenure: .*(` + args[1] + `).*\n\z`).MatchString(ts.ReadFile("stderr")) {
		ts.Fatalf("stderr is not one line that matches %q", args[1])
	}
}

// save VARIABLE keeps the last command's output.
func scriptSave(ts *testscript.TestScript, _ bool, args []string) {
	ts.Setenv(args[0], strings.TrimSpace(ts.ReadFile("stdout")))
}

// capture VARIABLE PATTERN keeps what PATTERN's group matches in the last command's output.
func scriptCapture(ts *testscript.TestScript, _ bool, args []string) {
	match := regexp.MustCompile("(?m)" + args[1]).FindStringSubmatch(ts.ReadFile("stdout"))
	if match == nil {
		ts.Fatalf("no match for %q", args[1])
	}
	ts.Setenv(args[0], match[1])
}

// try ARG... runs tenure, whose exit status may depend on the machine.
func scriptTry(ts *testscript.TestScript, _ bool, args []string) {
	ts.Logf("error: %v", ts.Exec("tenure", args...))
}

// start FILE ARG... runs tenure until the script ends, with its output in FILE.
func scriptStart(ts *testscript.TestScript, _ bool, args []string) {
	log, err := os.Create(ts.MkAbs(args[0]))
	ts.Check(err)
	defer log.Close()
	cmd := exec.Command("tenure", args[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = ts.MkAbs("."), log, log
	for _, variable := range []string{"PATH", "TZ", "GOCOVERDIR", "TENURE_ENDPOINTS", "TENURE_CLUSTER", "TENURE_TLS_CA"} {
		cmd.Env = append(cmd.Env, variable+"="+ts.Getenv(variable))
	}
	ts.Check(cmd.Start())
	ts.Defer(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait() // It reports the kill.
		ts.Logf("[%s]\n%s", args[0], ts.ReadFile(args[0]))
	})
}

// until PATTERN ARG... runs tenure until its output matches PATTERN.
func scriptUntil(ts *testscript.TestScript, _ bool, args []string) {
	pollFor(ts, args[0], func() string {
		_ = ts.Exec("tenure", args[1:]...) // A failure prints nothing to match.
		return ts.ReadFile("stdout")
	})
}

// await PATTERN FILE waits until FILE matches PATTERN.
func scriptAwait(ts *testscript.TestScript, _ bool, args []string) {
	pollFor(ts, args[0], func() string { return ts.ReadFile(args[1]) })
}

func pollFor(ts *testscript.TestScript, pattern string, read func() string) {
	wanted := regexp.MustCompile("(?m)" + pattern)
	for deadline := time.Now().Add(time.Minute); !wanted.MatchString(read()); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			ts.Fatalf("timed out waiting for %q", pattern)
		}
	}
}
