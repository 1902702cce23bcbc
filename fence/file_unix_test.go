//go:build unix

package fence_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tenure-lease/tenure/fence"
)

func wantRefusal(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("got error %v, want one with %q", err, part)
	}
}

func TestEveryPathToAMarkLeadsToOneMarkAndOneLock(t *testing.T) {
	t.Chdir(t.TempDir())
	want(t, os.MkdirAll("shared/inner", 0o700), nil)
	want(t, os.MkdirAll("releases/1", 0o700), nil)
	for link, target := range map[string]string{
		"releases/1/mark": "../../shared/mark", // It dangles at first.
		"current":         "releases/1",
		"chain":           "current/mark",
		"folder":          "shared",
		"deep":            "shared/inner",
	} {
		want(t, os.Symlink(target, link), nil)
	}
	for i, path := range []string{"current/mark", "releases/1/mark", "chain", "folder/mark", "deep/../mark"} {
		token := int64(i + 2)
		g := open(t, path)
		want(t, g.Do(t.Context(), token, nothing), nil)
		_, err := fence.Open("shared/mark")
		wantRefusal(t, err, "another guard")
		want(t, g.Close(), nil)

		g = open(t, "shared/mark")
		want(t, g.Do(t.Context(), token-1, nothing), fence.ErrStale)
		want(t, g.Close(), nil)
	}
}

func TestTheMarkStaysWhenItsFoldersLinkMoves(t *testing.T) {
	first, current := t.TempDir(), filepath.Join(t.TempDir(), "current")
	want(t, os.Symlink(first, current), nil)
	g := open(t, filepath.Join(current, "mark"))
	want(t, os.Remove(current), nil)
	want(t, os.Symlink(t.TempDir(), current), nil)
	want(t, g.Do(t.Context(), 9, nothing), nil)
	want(t, g.Close(), nil)
	want(t, open(t, filepath.Join(first, "mark")).Do(t.Context(), 5, nothing), fence.ErrStale)
}

func TestLinksThatLeadNowhereAreRefused(t *testing.T) {
	t.Chdir(t.TempDir())
	want(t, os.Symlink("loop", "loop"), nil)
	want(t, os.Symlink("unmounted/mark", "lost"), nil)
	_, err := fence.Open("loop")
	wantRefusal(t, err, "loop of symbolic links")
	_, err = fence.Open("lost")
	wantRefusal(t, err, "unmounted")
}

func TestHardLinksAreRefused(t *testing.T) {
	t.Chdir(t.TempDir())
	g := open(t, "mark")
	want(t, g.Do(t.Context(), 5, nothing), nil)
	want(t, os.Link("mark", "twin"), nil)
	_, err := fence.Open("twin")
	wantRefusal(t, err, "hard link")
	wantRefusal(t, g.Do(t.Context(), 9, nothing), "hard link")
	want(t, os.Remove("twin"), nil)
	want(t, g.Do(t.Context(), 9, nothing), nil)
}

func TestALeftoverLinkIsNotWrittenThrough(t *testing.T) {
	t.Chdir(t.TempDir())
	want(t, os.Symlink("elsewhere", "mark.new"), nil)
	want(t, open(t, "mark").Do(t.Context(), 5, nothing), nil)
	_, err := os.Stat("elsewhere")
	want(t, err, os.ErrNotExist)
}

func TestAGuardThatHasLostItsLockCannotLowerTheMark(t *testing.T) {
	t.Chdir(t.TempDir())
	first := open(t, "mark")
	want(t, os.Remove("mark.lock"), nil)
	want(t, open(t, "mark").Do(t.Context(), 9, nothing), nil)
	wantRefusal(t, first.Do(t.Context(), 5, nothing), "mark.lock was removed")
}
