//go:build linux

// Package faults does its worst to real servers, clients and resources, and
// checks that the promises hold.
package faults

import (
	"encoding/json"
	"log"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/tenure-lease/tenure/internal/testing/testcluster"
)

// roleVariable makes the test binary play a part instead of running tests. Its
// one argument is then the part's settings, as JSON.
const roleVariable = "FAULTS_ROLE"

func TestMain(m *testing.M) {
	switch os.Getenv(roleVariable) {
	case "client":
		play(runClient)
	case "incrementer":
		play(runIncrementer)
	default:
		testcluster.Main(m)
	}
}

func play[Settings any](role func(Settings)) {
	var settings Settings
	must(json.Unmarshal([]byte(os.Args[1]), &settings))
	role(settings)
}

// must ends a child process, which its test then misses.
func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func mustPass(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// child prepares a process that plays role, and does not outlive the test.
func child[Settings any](t *testing.T, role string, settings Settings) *exec.Cmd {
	t.Helper()
	self, err := os.Executable()
	mustPass(t, err)
	text, err := json.Marshal(settings)
	mustPass(t, err)
	cmd := exec.CommandContext(t.Context(), self, string(text))
	cmd.Env = append(os.Environ(), roleVariable+"="+role)
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	t.Cleanup(func() { _ = cmd.Wait() }) // It has been killed, and maybe waited for.
	return cmd
}

// freeze returns once every thread of a child has stopped.
func freeze(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	mustPass(t, cmd.Process.Signal(syscall.SIGSTOP))
	var status syscall.WaitStatus
	_, err := syscall.Wait4(cmd.Process.Pid, &status, syscall.WUNTRACED, nil)
	if mustPass(t, err); !status.Stopped() {
		t.Fatalf("a child had ended by itself, with wait status %#x", status)
	}
}

func thaw(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	mustPass(t, cmd.Process.Signal(syscall.SIGCONT))
}
