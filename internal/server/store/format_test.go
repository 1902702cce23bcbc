package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/version"
)

func TestOlderCodeIsKeptOutOnlyAfterARiseOrFromAnOutdatedCopy(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		meta durable.Meta
		want version.Number
	}{
		"before the rise": {durable.Meta{Version: version.First}, version.First},
		"after it":        {durable.Meta{Version: version.Second}, version.Second},
		"outdated":        {durable.Meta{Version: version.First, Lineage: durable.Lineage{Disowned: durable.OlderCopy}}, version.Second},
	} {
		dir := t.TempDir()
		s, err := Open(dir, Options{})
		check(t, err)
		check(t, errors.Join(s.Write(&durable.Write{Meta: c.meta}), s.Close()))
		got, err := os.ReadFile(filepath.Join(dir, formatFile))
		check(t, err)
		if want := fmt.Sprintf(formatLine, c.want); string(got) != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}
