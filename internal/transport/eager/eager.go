// Package eager lets a goroutine that must not block write to a connection. That
// saves waking another, which costs more than a small write does.
package eager

import (
	"net"
	"sync"
)

// Socket is a connection whose Write never blocks: what the kernel will not take at once
// is kept for Flush. TLS can go on top, though it cannot itself resume a write.
type Socket struct {
	net.Conn
	write func([]byte) (written int)

	mu      sync.Mutex
	backlog []byte
	// flushing says that Flush has taken the start of the backlog.
	flushing bool
	// begun is false while writes block as usual, as a handshake needs.
	begun bool
}

// New returns a socket that is an ordinary connection until Begin.
func New(conn net.Conn) *Socket { return &Socket{Conn: conn, write: writerWithoutWait(conn)} }

// Begin makes Write stop blocking.
func (s *Socket) Begin() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.begun = true
}

// Write leaves any error to Flush. Its caller bounds the backlog, by flushing when there is one.
func (s *Socket) Write(data []byte) (int, error) {
	s.mu.Lock()
	if !s.begun {
		s.mu.Unlock()
		return s.Conn.Write(data)
	}
	defer s.mu.Unlock()
	written := 0
	if !s.flushing && s.backlog == nil {
		written = s.write(data)
	}
	if written < len(data) {
		s.backlog = append(s.backlog, data[written:]...)
	}
	return len(data), nil
}

// Backlogged reports whether some of what was written has yet to leave.
func (s *Socket) Backlogged() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.flushing || s.backlog != nil
}

// Flush returns once the backlog has left. Calls must not overlap.
func (s *Socket) Flush() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.backlog != nil && err == nil {
		data := s.backlog
		s.backlog, s.flushing = nil, true
		s.mu.Unlock()
		_, err = s.Conn.Write(data)
		s.mu.Lock()
	}
	s.flushing = err != nil // Nothing may follow a gap.
	return err
}
