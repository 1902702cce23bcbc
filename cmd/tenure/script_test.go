//go:build unix

package main

import (
	"errors"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/tenure-lease/tenure/internal/testenv"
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
		},
	})
}

// exits STATUS PATTERN ARG... runs tenure, which must exit with STATUS and say
// on stderr just what PATTERN matches a part of: one line, unless it has a \n.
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

// until PATTERN ARG... runs tenure until its output matches PATTERN.
func scriptUntil(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[0])
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if ts.Exec("tenure", args[1:]...) == nil && pattern.MatchString(ts.ReadFile("stdout")) {
			return
		}
	}
	ts.Fatalf("timed out waiting for %q", args[0])
}
