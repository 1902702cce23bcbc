// Package tlsfiles makes a node's TLS settings from PEM files, and follows the
// files as they are replaced.
package tlsfiles

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"
)

// rereadAfter keeps a flood of handshakes off the disk.
const rereadAfter = time.Second

// Paths name the files. CA is the authority that signs the certificates of
// peers, and may be empty on a node that has none.
type Paths struct{ Cert, Key, CA string }

// Files is the last sound content of the files. It is safe for concurrent use.
type Files struct {
	paths Paths
	log   *slog.Logger

	mu        sync.Mutex
	content   content
	readAt    time.Time
	complaint string
}

type content struct {
	cert tls.Certificate
	ca   *x509.CertPool
	// authorities are the certificates in ca, which a pool does not give back.
	authorities []*x509.Certificate
}

// Load reads the files for the first time.
func Load(paths Paths, log *slog.Logger) (*Files, error) {
	c, err := read(paths)
	if err != nil {
		return nil, err
	}
	return &Files{paths: paths, log: log, content: c, readAt: time.Now()}, nil
}

func read(paths Paths) (c content, err error) {
	if c.cert, err = tls.LoadX509KeyPair(paths.Cert, paths.Key); err != nil {
		return c, fmt.Errorf("--tls-cert %s and --tls-key %s: %w", paths.Cert, paths.Key, err)
	}
	if paths.CA == "" {
		return c, nil
	}
	pem, err := os.ReadFile(paths.CA)
	if err != nil {
		return c, fmt.Errorf("--tls-ca: %w", err)
	}
	if c.ca = x509.NewCertPool(); !c.ca.AppendCertsFromPEM(pem) {
		return c, fmt.Errorf("--tls-ca: %s holds no PEM certificate", paths.CA)
	}
	c.authorities = parseCertificates(pem)
	return c, nil
}

// current keeps the old content while the files are unsound, as they are
// between the replacement of a certificate and that of its key.
func (f *Files) current() content {
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Since(f.readAt) < rereadAfter {
		return f.content
	}
	f.readAt = time.Now()
	fresh, err := read(f.paths)
	if err != nil {
		if err.Error() != f.complaint {
			f.complaint = err.Error()
			f.log.Warn("keeping the old certificates", "error", err)
		}
		return f.content
	}
	if !fresh.cert.Leaf.Equal(f.content.cert.Leaf) || !fresh.ca.Equal(f.content.ca) {
		f.log.Info("reloaded the certificates", "expires", fresh.cert.Leaf.NotAfter)
	}
	f.content, f.complaint = fresh, ""
	return fresh
}

// ForClients returns the settings of the client port.
func (f *Files) ForClients() *tls.Config { return f.server(tls.VersionTLS12, tls.NoClientCert) }

// ForPeers returns the settings of the peer port, which admits only
// certificates that the authority has signed.
func (f *Files) ForPeers() *tls.Config {
	return f.server(tls.VersionTLS13, tls.RequireAndVerifyClientCert)
}

func (f *Files) server(oldest uint16, auth tls.ClientAuthType) *tls.Config {
	return &tls.Config{
		MinVersion: oldest,
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
			c := f.current()
			config := &tls.Config{
				MinVersion:   oldest,
				Certificates: []tls.Certificate{c.cert},
				NextProtos:   []string{"h2", "http/1.1"},
			}
			if auth != tls.NoClientCert {
				config.ClientAuth, config.ClientCAs = auth, c.ca
			}
			return config, nil
		},
	}
}

// ToPeer returns the settings for one connection to a peer.
func (f *Files) ToPeer() *tls.Config {
	c := f.current()
	return &tls.Config{MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{c.cert}, RootCAs: c.ca}
}
