//go:build unix

// Package testcluster runs real `tenure serve` processes for tests, on free
// loopback ports, and does to them what the world does to servers.
package testcluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

// patience is long because only a failing test waits all of it.
const patience = time.Minute

var (
	binaryDir string
	build     = sync.OnceValues(func() (string, error) {
		if binaryDir == "" {
			return "", errors.New("the package's TestMain must call testcluster.Main")
		}
		path := filepath.Join(binaryDir, "tenure")
		// Unlike `go build`, `go run` caches what it links, so the packages share one link.
		out, err := exec.Command("go", "run", "-exec", "cp", "github.com/tenure-lease/tenure/cmd/tenure", path).CombinedOutput()
		if err != nil {
			return "", fmt.Errorf("building tenure: %w\n%s", err, out)
		}
		return path, nil
	})
)

// Main runs a package's tests, and then removes the binary that was built for them.
func Main(m *testing.M) {
	testenv.RunManyAtOnce()
	var err error
	if binaryDir, err = os.MkdirTemp("", "tenure-binary-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(binaryDir)
	m.Run()
}

// Binary returns the path of the tenure command, building it the first time.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := build()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// Command returns a tenure command that sees none of the user's TENURE_
// settings, and is killed when the test ends.
func Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	return command(t.Context(), Binary(t), args)
}

func command(ctx context.Context, program string, args []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "TENURE_") })
	cmd.SysProcAttr = dieWithParent()
	return cmd
}

// Result is what a command did.
type Result struct {
	Stdout, Stderr string
	Status         int
}

// Run runs a command to its end, which must come within a minute.
func Run(t testing.TB, cmd *exec.Cmd) Result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	limit := time.AfterFunc(patience, func() { _ = cmd.Process.Kill() })
	_ = cmd.Wait() // The status is in the result.
	if !limit.Stop() {
		t.Fatalf("%v did not end\n%s", cmd.Args, &stderr)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}
