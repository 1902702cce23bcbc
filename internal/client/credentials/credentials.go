// Package credentials reads a client's access key and TLS files, and follows
// them as they are replaced.
package credentials

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"
)

// maxKeyBytes is far more than a key has.
const maxKeyBytes = 4 << 10

// patience is how long a file's reading is waited for. Past it the last content
// is used, so that a hung mount costs no lease.
const patience = 500 * time.Millisecond

// Files are paths, each of which may be empty.
type Files struct{ Key, TLSCA, TLSCert, TLSKey string }

// File is one of the Files. The certificate and its key count as one.
type File int

// The files.
const (
	KeyFile File = iota
	CAFile
	CertFile
)

// FileError says which file cannot be used.
type FileError struct {
	File File
	Err  error
}

func (e *FileError) Error() string {
	return [...]string{"the access key file", "the CA file", "the certificate files"}[e.File] + ": " + e.Err.Error()
}

func (e *FileError) Unwrap() error { return e.Err }

// Source has the last sound content of each file. It is safe for concurrent use.
type Source struct {
	followed Files
	warn     func(error)

	mu         sync.Mutex
	key        string
	tls        *tls.Config
	complaints [3]string
	// reading has, for a file that is being read, a channel that closes when the wait is over.
	reading [3]<-chan struct{}
}

// Load reads the files, which take the place of key and of those parts of base.
// warn hears, once, of each later content that cannot be used.
func Load(key string, base *tls.Config, files Files, warn func(error)) (*Source, error) {
	s := &Source{key: strings.TrimSpace(key), tls: base.Clone(), warn: warn}
	if !isPrintable(s.key) {
		return nil, errors.New("key is not one line of printable ASCII: give the key alone, as it was created")
	}
	if (files.TLSCert == "") != (files.TLSKey == "") {
		return nil, &FileError{CertFile, errors.New("a certificate and its private key go together: give both or neither")}
	}
	if s.tls == nil && (files.TLSCA != "" || files.TLSCert != "") {
		s.tls = new(tls.Config)
	}
	for _, file := range []File{CAFile, CertFile, KeyFile} {
		if err := s.read(file, files); err != nil {
			return nil, &FileError{file, err}
		}
	}
	// A pipe, such as a shell's <(...), can be read only once.
	if isRegular(files.Key) {
		s.followed.Key = files.Key
	}
	if isRegular(files.TLSCA) {
		s.followed.TLSCA = files.TLSCA
	}
	if isRegular(files.TLSCert) && isRegular(files.TLSKey) {
		s.followed.TLSCert, s.followed.TLSKey = files.TLSCert, files.TLSKey
	}
	return s, nil
}

func isRegular(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// Followed returns the files that are read again.
func (s *Source) Followed() Files { return s.followed }

// HasTLS reports whether any TLS setting was given.
func (s *Source) HasTLS() bool { return s.tls != nil }

// Key returns the access key as it is now, or nothing if there is none.
func (s *Source) Key() string {
	if s.followed.Key != "" {
		<-s.refresh(KeyFile)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.key
}

// TLS returns the settings for one connection, or nil if none were given.
func (s *Source) TLS() *tls.Config {
	if s.followed.TLSCA != "" || s.followed.TLSCert != "" {
		<-s.refresh(CAFile)
		<-s.refresh(CertFile)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tls.Clone()
}

// refresh reads a file again, unless that is under way. Nobody waits for the
// reader beyond patience, since a read cannot be interrupted.
func (s *Source) refresh(file File) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.reading[file] == nil {
		wait, end := context.WithTimeout(context.Background(), patience)
		s.reading[file] = wait.Done()
		go func() {
			defer end()
			s.finishReading(file, s.read(file, s.followed))
		}()
	}
	return s.reading[file]
}

// finishReading leaves the old content while a file is unsound, as a certificate
// is until its key has been replaced too.
func (s *Source) finishReading(file File, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reading[file] = nil
	switch {
	case err == nil:
		s.complaints[file] = ""
	case err.Error() != s.complaints[file] && s.warn != nil:
		s.complaints[file] = err.Error()
		s.warn(fmt.Errorf("keeping the old content of %w", &FileError{file, err}))
	}
}

func (s *Source) read(file File, from Files) error {
	switch {
	case file == KeyFile && from.Key != "":
		key, err := readKey(from.Key)
		if err != nil {
			return err
		}
		s.update(func() { s.key = key })
	case file == CAFile && from.TLSCA != "":
		pem, err := os.ReadFile(from.TLSCA)
		if err != nil {
			return err
		}
		authorities := x509.NewCertPool()
		if !authorities.AppendCertsFromPEM(pem) {
			return fmt.Errorf("%s holds no PEM certificate: give a file such as the ca.crt of 'tenure certs'", from.TLSCA)
		}
		s.update(func() { s.tls.RootCAs = authorities })
	case file == CertFile && from.TLSCert != "":
		pair, err := tls.LoadX509KeyPair(from.TLSCert, from.TLSKey)
		if err != nil {
			return err
		}
		s.update(func() { s.tls.Certificates = []tls.Certificate{pair} })
	}
	return nil
}

func (s *Source) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func readKey(path string) (string, error) {
	file, err := os.Open(path)
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		// The path is left out, in case it is the key itself.
		return "", fmt.Errorf("%w: give the path of a file that holds the key", pathErr.Err)
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxKeyBytes+1))
	key := strings.TrimSpace(string(content))
	switch {
	case err != nil:
		return "", err
	case key == "":
		return "", fmt.Errorf("%s is empty: put an access key in it", path)
	case len(content) > maxKeyBytes || !isPrintable(key):
		return "", fmt.Errorf("%s is not one short line of ASCII: save the key alone, with no byte-order mark", path)
	}
	return key, nil
}

func isPrintable(key string) bool {
	return !strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r > '~' })
}
