//go:build unix

// Package clients runs the Python and TypeScript clients' own tests, with the servers that they need.
package clients

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tenure-lease/tenure/internal/testing/clientenv"
	"github.com/tenure-lease/tenure/internal/testing/testcluster"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

func TestPython(t *testing.T) {
	t.Parallel()
	runSuite(t, "python", clientenv.Python(t), "-m", "pytest", "-q", "-ra", "-p", "no:cacheprovider")
}

func TestTypeScript(t *testing.T) {
	t.Parallel()
	node := clientenv.Node(t)
	files, err := filepath.Glob("typescript/test/*.test.mjs")
	if err != nil || len(files) == 0 {
		t.Fatalf("found no tests: %v", err)
	}
	runSuite(t, ".", node, append([]string{"--test", "--test-reporter=spec"}, files...)...)
}

func runSuite(t *testing.T, dir, program string, args ...string) {
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = dir
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "TENURE_") })
	cmd.Env = append(cmd.Env, "TENURE_BINARY="+testcluster.Binary(t),
		"PYTHONDONTWRITEBYTECODE=") // Or each program that a test starts would compile its libraries anew.
	if installed(t, "initdb", "postgresql") {
		cmd.Env = append(cmd.Env, "TENURE_TEST_POSTGRES=postgres://postgres@"+testenv.Postgres(t)+"/postgres")
	}
	if installed(t, "redis-server", "redis-server") {
		cmd.Env = append(cmd.Env, "TENURE_TEST_REDIS="+testenv.Redis(t))
	}
	out, err := cmd.CombinedOutput()
	t.Logf("%s", out)
	if err != nil {
		t.Fatal(err)
	}
}

// installed asks in a subtest, so that a missing server skips only the tests of its fence.
func installed(t *testing.T, program, debianPackage string) (found bool) {
	t.Run("has "+debianPackage, func(t *testing.T) { found = testenv.Need(t, program, debianPackage) != "" })
	return found
}
