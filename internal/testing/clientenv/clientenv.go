// Package clientenv makes the Python and TypeScript clients ready to run in this
// checkout. It installs their dependencies beside them, and again only after a change.
package clientenv

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

// ErrMissing means that the machine lacks the language itself.
var ErrMissing = errors.New("not installed")

var root = sync.OnceValue(func() string {
	out, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/tenure-lease/tenure").Output()
	if err != nil {
		panic(fmt.Sprintf("clientenv runs only inside a checkout: %v", err))
	}
	return strings.TrimSpace(string(out))
})

// Path returns the absolute path of a file of the checkout, such as "clients/python".
func Path(name string) string { return filepath.Join(root(), filepath.FromSlash(name)) }

// Python returns an interpreter that can import the client from its source, and
// all that requirements-dev.txt lists.
func Python(t testing.TB) string {
	t.Helper()
	return need(t, PreparePython)
}

// Node returns the node command, once clients/typescript has its dependencies and is built.
func Node(t testing.TB) string {
	t.Helper()
	return need(t, PrepareNode)
}

// need treats a missing language as testenv.Need does a missing program.
func need(t testing.TB, prepare func() (string, error)) string {
	t.Helper()
	testenv.Slow(t)
	program, err := prepare()
	if errors.Is(err, ErrMissing) && !testenv.Thorough() {
		t.Skip(err)
	} else if err != nil {
		t.Fatal(err)
	}
	return program
}

// PreparePython is [Python] outside a test.
var PreparePython = sync.OnceValues(func() (string, error) {
	dir := Path("clients/python")
	if run(dir, "python3", "-c", "import ensurepip, sys; sys.exit(sys.version_info < (3, 10))") != nil {
		return "", fmt.Errorf("python3 (3.10 or later, with venv) is %w; on Debian: apt-get install python3-venv", ErrMissing)
	}
	python := filepath.Join(dir, ".venv", "bin", "python")
	install := step{dir: dir, output: ".venv", inputs: []string{"pyproject.toml", "requirements-dev.txt"}, commands: [][]string{
		{"python3", "-m", "venv", ".venv"},
		{python, "-m", "pip", "install", "--quiet", "--no-compile", "-r", "requirements-dev.txt", "-e", "."},
	}}
	return python, errors.Join(install.update(), noteSources(dir))
})

// PrepareNode is [Node] outside a test.
var PrepareNode = sync.OnceValues(func() (string, error) {
	dir := Path("clients/typescript")
	_, noNpm := exec.LookPath("npm")
	if noNpm != nil || run(dir, "node", "-e", "process.exit(parseInt(process.versions.node) < 20 ? 1 : 0)") != nil {
		return "", fmt.Errorf("node (20 or later, with npm) is %w; on Debian 13: apt-get install npm", ErrMissing)
	}
	for _, s := range []step{
		{dir: dir, output: "node_modules", inputs: []string{"package-lock.json"}, commands: [][]string{{"npm", "ci", "--ignore-scripts"}}},
		{dir: dir, output: "dist", inputs: []string{"package-lock.json", "tsconfig.json", "src"}, commands: [][]string{{"npm", "run", "build"}}},
	} {
		if err := s.update(); err != nil {
			return "", err
		}
	}
	if err := noteSources(dir); err != nil {
		return "", err
	}
	return exec.LookPath("node")
})

// noteSources lets go test see the files that only a child process reads. It would
// otherwise repeat a cached pass after they have changed.
func noteSources(dir string) error {
	return filepath.WalkDir(dir, func(path string, entry os.DirEntry, err error) error {
		switch {
		case err != nil:
		case !entry.IsDir():
			_, err = os.Lstat(path)
		case isGenerated(entry.Name()):
			err = filepath.SkipDir
		}
		return err
	})
}

func isGenerated(folder string) bool {
	return strings.HasPrefix(folder, ".") || folder == "node_modules" || folder == "dist" || folder == "__pycache__"
}
