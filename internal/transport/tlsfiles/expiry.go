package tlsfiles

import (
	"crypto/x509"
	"encoding/pem"
	"slices"
	"time"
)

// RenewWithin is how long before its end a certificate is due for renewal.
const RenewWithin = 30 * 24 * time.Hour

// Role is what a certificate is to the node.
type Role string

const (
	// Own is the node's certificate.
	Own Role = "node"
	// Issuer vouches for it, so the node's certificate is of no use once an issuer has expired.
	Issuer Role = "issuer"
	// OtherAuthority is in --tls-ca for other nodes' sake, as during a change of authority.
	OtherAuthority Role = "authority"
)

// Certificate is one that a node depends on, and the file that has it.
type Certificate struct {
	*x509.Certificate
	Role Role
	File string
}

// Certificates returns those that are in use now, each once, the node's own first.
func (f *Files) Certificates() []Certificate {
	c := f.current()
	all := []Certificate{{c.cert.Leaf, Own, f.paths.Cert}}
	add := func(cert *x509.Certificate, role Role, file string) {
		if !slices.ContainsFunc(all, func(had Certificate) bool { return had.Equal(cert) }) {
			all = append(all, Certificate{cert, role, file})
		}
	}
	for _, der := range c.cert.Certificate[1:] {
		if cert, err := x509.ParseCertificate(der); err == nil {
			add(cert, Issuer, f.paths.Cert)
		}
	}
	// Latest first: an authority that was renewed with its old key supersedes its old certificate.
	authorities := slices.SortedStableFunc(slices.Values(c.authorities), func(a, b *x509.Certificate) int { return b.NotAfter.Compare(a.NotAfter) })
	last := all[len(all)-1]
	if i := slices.IndexFunc(authorities, func(a *x509.Certificate) bool { return last.CheckSignatureFrom(a) == nil }); i >= 0 {
		add(authorities[i], Issuer, f.paths.CA)
	}
	for _, authority := range authorities {
		add(authority, OtherAuthority, f.paths.CA)
	}
	return all
}

// parseCertificates skips what is no certificate, as a pool does.
func parseCertificates(text []byte) (all []*x509.Certificate) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
			all = append(all, cert)
		}
	}
	return all
}
