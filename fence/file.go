package fence

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"github.com/gofrs/flock"
)

// Open returns a guard that keeps its mark in the file at path, which belongs
// beside the resource's own data. The directory must exist. Until the guard is
// closed it locks path+".lock", so that a second guard cannot open the mark.
//
// If path is a symbolic link, the mark and the lock are where it leads. A mark
// that has a second hard link is refused.
func Open(path string) (*Guard, error) {
	path, err := resolve(path)
	if err != nil {
		return nil, fmt.Errorf("fence: finding the mark: %w", err)
	}
	if err := checkOneName(path); err != nil {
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
	g := New(mark, func(mark int64) error {
		if err := errors.Join(checkOneName(path), checkStillLocked(lock)); err != nil {
			return err
		}
		return writeMark(path, mark)
	})
	g.unlock = lock.Unlock
	return g, nil
}

// maxLinks is the longest chain of symbolic links that Linux follows.
const maxLinks = 40

// resolve returns the absolute name, free of symbolic links, of a file that need
// not exist. Saving a mark would replace a link, and leave the old mark at its
// target for others to find. The result also stays right if the process changes
// directory, or a link is pointed elsewhere.
func resolve(path string) (string, error) {
	// Nothing here may clean a path before its links are resolved: the ".." in
	// "link/.." is the parent of the link's target.
	const separator = string(filepath.Separator)
	dir, err := os.Getwd()
	if err != nil && !filepath.IsAbs(path) {
		return "", err
	}
	for range maxLinks {
		if !filepath.IsAbs(path) && filepath.VolumeName(path) == "" && !strings.HasPrefix(filepath.ToSlash(path), "/") {
			path = dir + separator + path
		}
		parent, name := filepath.Split(path)
		if dir, err = filepath.EvalSymlinks(parent); err != nil {
			return "", err
		}
		path = filepath.Join(dir, name)
		info, err := os.Lstat(path)
		if errors.Is(err, fs.ErrNotExist) || err == nil && info.Mode()&fs.ModeSymlink == 0 {
			return filepath.Abs(path)
		}
		if path, err = os.Readlink(path); err != nil {
			return "", err
		}
	}
	return "", fmt.Errorf("%s is in a loop of symbolic links", path)
}

// checkOneName refuses hard links, since a new mark would reach only one of them.
func checkOneName(path string) error {
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && hardLinks(path, info) > 1 {
		return fmt.Errorf("%s has a second hard link, which would keep an old mark: remove that, or make it a symbolic link", path)
	}
	return nil
}

// checkStillLocked keeps this guard from writing over the mark of another, which
// can have opened it once the lock's file was gone.
func checkStillLocked(lock *flock.Flock) error {
	held, err := lock.Stat()
	if err != nil {
		return err
	}
	if named, err := os.Stat(lock.Path()); err != nil || !os.SameFile(held, named) {
		return fmt.Errorf("%s was removed, so another guard may have the mark: open it again", lock.Path())
	}
	return nil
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
	_ = os.Remove(path + ".new") // A leftover may be a link. If it stays, the next line fails.
	next, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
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
