package clientenv

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
)

// A step makes the folder output from inputs. All paths are within dir.
type step struct {
	dir, output string
	inputs      []string
	commands    [][]string
}

// update runs the commands, unless they have succeeded on the same inputs. The tests of
// several packages call it at once, so it locks.
func (s step) update() error {
	lock := flock.New(filepath.Join(s.dir, ".clientenv.lock"))
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()

	want, err := s.digest()
	if err != nil {
		return err
	}
	output := filepath.Join(s.dir, s.output)
	stamp := filepath.Join(output, ".clientenv")
	if have, _ := os.ReadFile(stamp); string(have) == want {
		return nil
	}
	if err := os.RemoveAll(output); err != nil {
		return err
	}
	for _, command := range s.commands {
		if err := run(s.dir, command...); err != nil {
			return err
		}
	}
	return os.WriteFile(stamp, []byte(want), 0o644)
}

func (s step) digest() (string, error) {
	hash, files := sha256.New(), os.DirFS(s.dir)
	fmt.Fprintln(hash, s.dir, s.commands) // A virtual environment cannot be moved.
	for _, input := range s.inputs {
		err := fs.WalkDir(files, input, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			content, err := fs.ReadFile(files, path)
			fmt.Fprintf(hash, "%s %x\n", path, sha256.Sum256(content))
			return err
		})
		if err != nil {
			return "", fmt.Errorf("in %s: %w", s.dir, err)
		}
	}
	return fmt.Sprintf("%x\n", hash.Sum(nil)), nil
}

func run(dir string, command ...string) error {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s, in %s: %w\n%s", strings.Join(command, " "), dir, err, out)
	}
	return nil
}
