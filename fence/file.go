package fence

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"

	"github.com/gofrs/flock"
)

// Open returns a guard that keeps its mark in the file at path, which belongs
// beside the resource's own data. The directory must exist. Until the guard is
// closed it locks path+".lock", so that a second guard cannot open the mark.
func Open(path string) (*Guard, error) {
	// The mark must stay where it is if the process changes directory.
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, fmt.Errorf("fence: %w", err)
	}
	lock := flock.New(path + ".lock")
	locked, err := lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("fence: locking the mark: %w", err)
	}
	if !locked {
		return nil, fmt.Errorf("fence: another guard has %s open: close it or stop its process first", path)
	}
	mark, err := readMark(path)
	if err != nil {
		return nil, errors.Join(err, lock.Unlock())
	}
	g := New(mark, func(mark int64) error { return writeMark(path, mark) })
	g.unlock = lock.Unlock
	return g, nil
}

func readMark(path string) (int64, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	if err != nil {
		return 0, fmt.Errorf("fence: reading the mark: %w", err)
	}
	mark, err := parseToken(string(text))
	if err != nil {
		return 0, fmt.Errorf("fence: the mark in %s is damaged (%w): write the lease's latest token there", path, err)
	}
	return mark, nil
}

// writeMark leaves the old mark or the new one, wherever the power fails.
func writeMark(path string, mark int64) error {
	next, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = next.WriteString(strconv.FormatInt(mark, 10) + "\n")
	if err := errors.Join(err, next.Sync(), next.Close()); err != nil {
		return err
	}
	if err := os.Rename(next.Name(), path); err != nil {
		return err
	}
	if runtime.GOOS == "windows" {
		return nil // A directory opened by os.Open cannot be synced there.
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
