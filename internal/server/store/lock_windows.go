package store

import (
	"errors"
	"os"

	"golang.org/x/sys/windows"
)

// lockShared has nothing to do: a node opens the file for itself alone, so to
// have it open is to have the lock.
func lockShared(*os.File) error { return nil }

func isLockConflict(err error) bool { return errors.Is(err, windows.ERROR_SHARING_VIOLATION) }
