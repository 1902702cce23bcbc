//go:build unix

package credentials

import (
	"os"
	"syscall"
	"testing"
	"time"
)

// Opening a FIFO that has no writer blocks, as reading from a hung mount does.
func TestAHungFileLeavesTheLastContentInUse(t *testing.T) {
	files := makeFiles(t, "old")
	s, err := Load("", nil, files, nil)
	check(t, err)
	check(t, os.Remove(files.Key))
	check(t, syscall.Mkfifo(files.Key, 0o600))
	for range 100 {
		if key := s.Key(); key != "old" || s.TLS().RootCAs == nil {
			t.Fatalf("the key is %q, or the authorities are gone", key)
		}
	}
	check(t, os.WriteFile(files.Key, []byte("new"), 0o600))
	for deadline := time.Now().Add(time.Minute); s.Key() != "new"; {
		if time.Now().After(deadline) {
			t.Fatal("the late content was never taken")
		}
	}
}
