package credentials

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/tenure-lease/tenure/internal/cli/certs"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func makeFiles(t *testing.T, key string) Files {
	host, _ := certs.ParseHost("localhost")
	made, err := certs.Make(t.TempDir(), []certs.Host{host}, false)
	check(t, err)
	files := Files{Key: filepath.Join(t.TempDir(), "key"), TLSCA: made.CA.Cert, TLSCert: made.Nodes[0].Cert, TLSKey: made.Nodes[0].Key}
	check(t, os.WriteFile(files.Key, []byte(key+"\r\n"), 0o600))
	return files
}

func TestEachFileIsFollowedButNeverHalfWay(t *testing.T) {
	files, next := makeFiles(t, "old"), makeFiles(t, "new")
	var warnings []error
	s, err := Load("", nil, files, func(err error) { warnings = append(warnings, err) })
	check(t, err)
	old := s.TLS()
	for _, step := range []struct{ from, to, want string }{
		{next.TLSCert, files.TLSCert, "old false false"}, // It does not match its key yet.
		{next.TLSCA, files.TLSCA, "old true false"},
		{next.TLSKey, files.TLSKey, "old true true"},
		{files.Key, files.Key + ".gone", "old true true"},
		{next.Key, files.Key, "new true true"},
	} {
		check(t, os.Rename(step.from, step.to))
		now := s.TLS()
		if got := fmt.Sprint(s.Key(), " ", !now.RootCAs.Equal(old.RootCAs), !now.Certificates[0].Leaf.Equal(old.Certificates[0].Leaf)); got != step.want {
			t.Errorf("after %s: key, new CA and new certificate are %s, want %s", filepath.Base(step.to), got, step.want)
		}
	}
	if len(warnings) != 2 {
		t.Errorf("the warnings are %q", warnings)
	}
}

func TestPipeIsReadOnce(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("there is no /dev/fd")
	}
	out, in, err := os.Pipe()
	check(t, err)
	defer out.Close()
	fmt.Fprintln(in, "secret")
	in.Close()
	s, err := Load("", nil, Files{Key: fmt.Sprint("/dev/fd/", out.Fd())}, func(err error) { t.Error(err) })
	if check(t, err); s.Key() != "secret" || s.Followed() != (Files{}) || s.HasTLS() {
		t.Errorf("got %q, following %v", s.Key(), s.Followed())
	}
}

func TestBadFileIsNamedButNoSecret(t *testing.T) {
	good := makeFiles(t, "k")
	for files, want := range map[Files]File{
		{Key: "s3cret"}:         KeyFile,
		{Key: good.TLSCA}:       KeyFile,
		{TLSCA: good.Key}:       CAFile,
		{TLSCert: good.TLSCert}: CertFile,
	} {
		_, err := Load("", nil, files, nil)
		if got, ok := errors.AsType[*FileError](err); !ok || got.File != want || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%v gave %v", files, err)
		}
	}
}
