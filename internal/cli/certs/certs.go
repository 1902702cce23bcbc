// Package certs makes a small certificate authority, and certificates for
// nodes, in a directory.
package certs

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

const (
	authorityLife = 10 * 365 * 24 * time.Hour
	// nodeLife is within the 825 days that macOS accepts of a server.
	nodeLife = 2 * 365 * 24 * time.Hour
	// backdate lets a host whose clock is behind accept a new certificate.
	backdate = time.Hour
)

// Pair is the paths of a certificate and its private key.
type Pair struct {
	Cert    string    `json:"cert"`
	Key     string    `json:"key"`
	Expires time.Time `json:"expires"`
}

// Result says what Make left in the directory.
type Result struct {
	CA Pair `json:"ca"`
	// NewCA is false if the directory's own authority was used.
	NewCA bool   `json:"newCA"`
	Nodes []Pair `json:"nodes"`
}

// Make writes a certificate for each host, signed by the authority in dir, which
// it creates if there is none. A certificate serves clients and also identifies
// its node to peers. Unless replace is set, Make writes nothing if one of the
// hosts has a certificate already. It never replaces the authority.
func Make(dir string, hosts []Host, replace bool) (Result, error) {
	result := Result{CA: pairIn(dir, authorityFile)}
	for _, host := range hosts {
		pair := pairIn(dir, host.file)
		for _, earlier := range result.Nodes {
			if earlier == pair {
				return Result{}, fmt.Errorf("two hosts would both be written to %s: give each host once", pair.Cert)
			}
		}
		if path, found := pair.existing(); found && !replace {
			return Result{}, fmt.Errorf("%s: %w", path, fs.ErrExist)
		}
		result.Nodes = append(result.Nodes, pair)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return Result{}, err
	}
	now := time.Now()
	if _, found := result.CA.existing(); !found {
		if err := issue(result.CA, authorityTemplate(now), nil); err != nil {
			return Result{}, err
		}
		result.NewCA = true
	}
	authority, err := loadAuthority(result.CA, now)
	if err != nil {
		return Result{}, err
	}
	result.CA.Expires = authority.Leaf.NotAfter
	for i, host := range hosts {
		template := nodeTemplate(host, now, authority.Leaf.NotAfter)
		if err := issue(result.Nodes[i], template, &authority); err != nil {
			return Result{}, err
		}
		result.Nodes[i].Expires = template.NotAfter
	}
	return result, nil
}

func pairIn(dir, name string) Pair {
	return Pair{Cert: filepath.Join(dir, name+".crt"), Key: filepath.Join(dir, name+".key")}
}

func (p Pair) existing() (path string, found bool) {
	for _, path := range []string{p.Cert, p.Key} {
		if _, err := os.Lstat(path); err == nil {
			return path, true
		}
	}
	return "", false
}

func loadAuthority(files Pair, now time.Time) (tls.Certificate, error) {
	authority, err := tls.LoadX509KeyPair(files.Cert, files.Key)
	switch {
	case err != nil:
	case !authority.Leaf.IsCA:
		err = errors.New("it may not sign certificates")
	case now.After(authority.Leaf.NotAfter):
		err = fmt.Errorf("it expired on %s", authority.Leaf.NotAfter.Format(time.DateOnly))
	default:
		return authority, nil
	}
	return tls.Certificate{}, fmt.Errorf("cannot use the authority in %s and %s (%w): put both back, or use an empty directory for a new one",
		files.Cert, files.Key, err)
}

func authorityTemplate(now time.Time) *x509.Certificate {
	return &x509.Certificate{
		Subject:               pkix.Name{CommonName: "Tenure CA"},
		NotBefore:             now.Add(-backdate),
		NotAfter:              now.Add(authorityLife),
		KeyUsage:              x509.KeyUsageCertSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
		MaxPathLenZero:        true,
	}
}

func nodeTemplate(host Host, now, authorityExpires time.Time) *x509.Certificate {
	expires := now.Add(nodeLife).UTC().Truncate(time.Second)
	if authorityExpires.Before(expires) {
		expires = authorityExpires
	}
	return &x509.Certificate{
		// Clients go by the names below; a common name may have only 64 bytes.
		Subject:               pkix.Name{CommonName: fmt.Sprintf("%.64s", host.file)},
		DNSNames:              host.dnsNames,
		IPAddresses:           host.addresses,
		NotBefore:             now.Add(-backdate),
		NotAfter:              expires,
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		BasicConstraintsValid: true,
	}
}
