package tlsfiles

import (
	"log/slog"
	"os"
	"slices"
	"testing"
)

func TestCertificatesTellTheIssuerFromOtherAuthorities(t *testing.T) {
	paths, other := makeFiles(t), makeFiles(t)
	own, _ := os.ReadFile(paths.CA)
	foreign, _ := os.ReadFile(other.CA)
	if err := os.WriteFile(paths.CA, slices.Concat(foreign, own, own), 0o600); err != nil {
		t.Fatal(err)
	}
	files, err := Load(paths, slog.Default())
	if err != nil {
		t.Fatal(err)
	}
	all := files.Certificates()
	if len(all) != 3 || all[0].Role != Own || all[0].File != paths.Cert ||
		all[1].Role != Issuer || !all[1].Equal(parseCertificates(own)[0]) ||
		all[2].Role != OtherAuthority || all[2].File != paths.CA {
		t.Errorf("got %+v", all)
	}
}
