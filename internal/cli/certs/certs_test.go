package certs

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io/fs"
	"os"
	"runtime"
	"strings"
	"testing"
)

func hosts(t *testing.T, lists ...string) []Host {
	t.Helper()
	var parsed []Host
	for _, list := range lists {
		host, err := ParseHost(list)
		if err != nil {
			t.Fatal(err)
		}
		parsed = append(parsed, host)
	}
	return parsed
}

func mustMake(t *testing.T, dir string, replace bool, lists ...string) Result {
	t.Helper()
	result, err := Make(dir, hosts(t, lists...), replace)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func verify(t *testing.T, authorityPEM string, node Pair, name string, usage x509.ExtKeyUsage) error {
	t.Helper()
	cert, err := tls.LoadX509KeyPair(node.Cert, node.Key)
	if err != nil {
		t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(authorityPEM))
	_, err = cert.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: name, KeyUsages: []x509.ExtKeyUsage{usage}})
	return err
}

func TestCertificateIsGoodForEachOfItsNamesAsServerAndClient(t *testing.T) {
	made := mustMake(t, t.TempDir(), false, " N1.example.com., 10.0.0.1,::1,*.svc.local,")
	authority := read(t, made.CA.Cert)
	for _, usage := range []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth} {
		for _, name := range []string{"n1.example.com", "10.0.0.1", "::1", "a.svc.local"} {
			if err := verify(t, authority, made.Nodes[0], name, usage); err != nil {
				t.Errorf("%s, usage %v: %v", name, usage, err)
			}
		}
	}
	if verify(t, authority, made.Nodes[0], "n2.example.com", x509.ExtKeyUsageServerAuth) == nil {
		t.Error("the certificate is good for another host")
	}
	for _, key := range []string{made.CA.Key, made.Nodes[0].Key} {
		if info, err := os.Stat(key); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
			t.Errorf("%s is not private: %v, %v", key, info, err)
		}
	}
}

func TestOnlyReplaceOverwritesAndNeverTheAuthority(t *testing.T) {
	dir := t.TempDir()
	first := mustMake(t, dir, false, "n1")
	authority, key := read(t, first.CA.Cert), read(t, first.Nodes[0].Key)

	if _, err := Make(dir, hosts(t, "n2", "n1"), false); !errors.Is(err, fs.ErrExist) {
		t.Fatalf("got %v, want a refusal to overwrite", err)
	}
	if _, found := pairIn(dir, "n2").existing(); found || read(t, first.Nodes[0].Key) != key {
		t.Fatal("a refused call wrote something")
	}

	second := mustMake(t, dir, true, "n2", "n1")
	if !first.NewCA || second.NewCA || read(t, first.Nodes[0].Key) == key {
		t.Fatalf("want the same authority and a new key: %+v, then %+v", first, second)
	}
	if err := verify(t, authority, second.Nodes[0], "n2", x509.ExtKeyUsageServerAuth); err != nil {
		t.Fatal(err)
	}
}

func TestAuthorityWithoutItsKeyIsKept(t *testing.T) {
	dir := t.TempDir()
	made := mustMake(t, dir, false, "n1")
	authority := read(t, made.CA.Cert)
	if err := os.Remove(made.CA.Key); err != nil {
		t.Fatal(err)
	}
	if _, err := Make(dir, hosts(t, "n2"), true); err == nil || !strings.Contains(err.Error(), "ca.key") {
		t.Fatalf("got %v, want an error that names the missing key", err)
	}
	if read(t, made.CA.Cert) != authority {
		t.Fatal("the authority was replaced")
	}
}

func TestBadHostsAreRefused(t *testing.T) {
	for _, list := range []string{"", " , ", "../n1", "n1:7420", "https://n1", "a b", "CA", "a.*.b"} {
		if _, err := ParseHost(list); err == nil {
			t.Errorf("%q was accepted", list)
		}
	}
	if _, err := Make(t.TempDir(), hosts(t, "n1", "N1,10.0.0.1"), true); err == nil {
		t.Error("one host overwrote another")
	}
}
