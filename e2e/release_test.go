//go:build unix

package e2e

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

// commit names the released code of one version, which today's must work with.
type commit string

const firstRelease, secondRelease commit = "de42890", "62e48e2"

var withRelease = flag.Bool("released", false, "run the tests that build released commits")

func runIn(dir, program string, args ...string) error {
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w\n%s", cmd.Args, err, out)
	}
	return nil
}

// unpack keeps the source at one path from run to run, so that Go's build
// cache knows it again.
func (c commit) unpack() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "tenure-tests", string(c))
	unpacked := func() bool { _, err := os.Stat(filepath.Join(dir, "go.mod")); return err == nil }
	if unpacked() {
		return dir, nil
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return "", err
	}
	partial, err := os.MkdirTemp(filepath.Dir(dir), "partial-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(partial)
	archive := partial + ".tar"
	defer os.Remove(archive)
	if err := errors.Join(runIn("..", "git", "archive", "-o", archive, string(c)), runIn(partial, "tar", "-xf", archive)); err != nil {
		return "", err
	}
	if err := os.Rename(partial, dir); !unpacked() { // Another test may have been first.
		return "", err
	}
	return dir, nil
}

// source returns the commit's tree.
func (c commit) source(t *testing.T) string {
	t.Helper()
	if !*withRelease && !testenv.Thorough() {
		t.Skipf("building commit %s takes too long for every run: give -released, or set CI=true", c)
	}
	if err := runIn("..", "git", "cat-file", "-e", string(c)+"^{commit}"); err != nil {
		giveUp := t.Skipf
		if testenv.Thorough() {
			giveUp = t.Fatalf
		}
		giveUp("this checkout lacks commit %s (in a shallow clone: git fetch --unshallow): %v", c, err)
	}
	dir, err := c.unpack()
	noError(t, err)
	return dir
}

// buildIn builds a package or a file with the module in dir. Unlike `go build`,
// `go run` caches what it links.
func buildIn(t *testing.T, dir, what string) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), "tenure")
	noError(t, runIn(dir, "go", "run", "-exec", "cp", what, program))
	return program
}

// A released commit's examples and example tests become a user's module, which
// is given today's Tenure.
func TestProgramsWrittenForTheReleaseBuildUnchanged(t *testing.T) {
	t.Parallel()
	for _, release := range []commit{firstRelease, secondRelease} {
		t.Run(string(release), func(t *testing.T) { vetExamplesOf(t, os.DirFS(release.source(t))) })
	}
}

func vetExamplesOf(t *testing.T, source fs.FS) {
	user, copied := t.TempDir(), 0
	write := func(path string, content []byte) error {
		path = filepath.Join(user, path)
		return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, 0o644))
	}
	noError(t, fs.WalkDir(source, ".", func(path string, file fs.DirEntry, err error) error {
		if err != nil || file.IsDir() {
			return err
		}
		if file.Name() != "example_test.go" && (!strings.HasPrefix(path, "examples/") || strings.HasSuffix(path, "_test.go")) {
			return nil
		}
		copied++
		content, err := fs.ReadFile(source, path)
		// The examples' imports of each other move with them.
		content = bytes.ReplaceAll(content, []byte(`"github.com/tenure-lease/tenure/examples/`), []byte(`"example.com/user/examples/`))
		return errors.Join(err, write(path, content))
	}))
	if copied == 0 {
		t.Fatal("the release has no examples")
	}
	today, err := filepath.Abs("..")
	noError(t, errors.Join(err, runIn(user, "go", "mod", "init", "example.com/user"), runIn(user, "go", "work", "init", ".", today)))
	// An example that is named after nothing in its new package is no fault.
	noError(t, runIn(user, "go", "vet", "-tests=false", "./..."))
}
