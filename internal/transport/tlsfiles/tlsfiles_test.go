package tlsfiles

import (
	"log/slog"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenure-lease/tenure/internal/cli/certs"
)

func makeFiles(t *testing.T) Paths {
	host, _ := certs.ParseHost("localhost")
	made, err := certs.Make(t.TempDir(), []certs.Host{host}, false)
	if err != nil {
		t.Fatal(err)
	}
	return Paths{Cert: made.Nodes[0].Cert, Key: made.Nodes[0].Key, CA: made.CA.Cert}
}

func TestFilesAreFollowedButNeverHalfWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		paths, next := makeFiles(t), makeFiles(t)
		var log strings.Builder
		files, err := Load(paths, slog.New(slog.NewTextHandler(&log, nil)))
		if err != nil {
			t.Fatal(err)
		}
		old := files.ToPeer()
		for _, step := range []struct {
			from, to       string
			newCert, newCA bool
		}{
			{next.Cert, paths.Cert, false, false}, // It does not match the key yet.
			{next.Key, paths.Key, true, false},
			{next.CA, paths.CA, true, true},
		} {
			if err := os.Rename(step.from, step.to); err != nil {
				t.Fatal(err)
			}
			for range 2 {
				time.Sleep(rereadAfter)
				now := files.ToPeer()
				if now.Certificates[0].Leaf.Equal(old.Certificates[0].Leaf) == step.newCert || now.RootCAs.Equal(old.RootCAs) == step.newCA {
					t.Fatalf("wrong settings after %+v", step)
				}
			}
		}
		if strings.Count(log.String(), "keeping the old") != 1 || strings.Count(log.String(), "reloaded") != 2 {
			t.Errorf("the log is:\n%s", &log)
		}
	})
}

func TestAnAuthorityFileWithNoCertificateIsRefused(t *testing.T) {
	paths := makeFiles(t)
	paths.CA = paths.Key
	if _, err := Load(paths, nil); err == nil || !strings.Contains(err.Error(), "--tls-ca") {
		t.Errorf("got %v", err)
	}
}
