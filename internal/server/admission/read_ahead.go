package admission

import (
	"io"
	"runtime"
	"sync"
	"sync/atomic"
)

// HTTP/2 reads a whole window from each connection, whether or not a handler wants
// it yet, and has no limit on the sum of them. So what is read while a handler is
// not reading is counted, and past a limit the rest is left with the kernel.
const (
	// maxReadAhead is for all connections together.
	maxReadAhead = 16 << 20
	// ownReadAhead is what each may have whatever the others do: room for small calls.
	ownReadAhead = 4 << 10
)

// readAhead is what one connection has read ahead of its handlers, or somewhat more.
type readAhead struct {
	total *atomic.Int64

	mu sync.Mutex
	// caughtUp is signalled when no open body is idle, or the connection closes.
	caughtUp sync.Cond
	// idle counts the open bodies that are not being read.
	open, idle int
	bytes      int64
	// unyielded is what has been read since the handlers last had a chance to run.
	unyielded int
	// early is the last read, if no body was open. It may be the start of the next one.
	early  int
	closed bool
}

// await returns when more may be read. A holder's renewal is not left behind
// another request that shares its connection.
func (r *readAhead) await(isHolder func() bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.unyielded > ownReadAhead && (r.open == 0 || r.total.Load() > maxReadAhead) {
		// A request's handler may have yet to start, and to say that it has a body.
		r.mu.Unlock()
		runtime.Gosched()
		r.mu.Lock()
		r.unyielded = 0
	}
	for r.idle > 0 && r.bytes > ownReadAhead && r.total.Load() > maxReadAhead && !r.closed && (r.open == 1 || !isHolder()) {
		r.caughtUp.Wait()
	}
	if r.idle == 0 {
		r.forget()
	}
}

func (r *readAhead) read(bytes int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.unyielded += bytes; r.open > 0 {
		r.count(bytes)
	} else {
		r.early = bytes
	}
}

func (r *readAhead) count(bytes int) {
	if bytes > 0 && !r.closed {
		r.bytes += int64(bytes)
		r.total.Add(int64(bytes))
	}
}

func (r *readAhead) forget() {
	if r.bytes > 0 {
		r.total.Add(-r.bytes)
		r.bytes = 0
	}
}

func (r *readAhead) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	r.forget()
	r.caughtUp.Signal()
}

// Body returns an HTTP/2 request's body, made to tell the connection when it is
// being read. It must be closed.
func (c *Conn) Body(source io.ReadCloser) io.ReadCloser {
	r := &c.ahead
	r.mu.Lock()
	defer r.mu.Unlock()
	r.count(r.early)
	r.open, r.idle, r.early = r.open+1, r.idle+1, 0
	return &body{source: source, ahead: r}
}

type body struct {
	source io.ReadCloser
	ahead  *readAhead
	// The mutex of ahead guards these.
	reading, ended bool
}

func (b *body) Read(into []byte) (int, error) {
	b.note(true, false)
	n, err := b.source.Read(into)
	b.note(false, err != nil)
	return n, err
}

// Close may be called during a Read.
func (b *body) Close() error {
	b.note(false, true)
	return b.source.Close()
}

func (b *body) note(reading, ended bool) {
	r := b.ahead
	r.mu.Lock()
	defer r.mu.Unlock()
	if b.ended {
		return
	}
	if !b.reading {
		r.idle--
	}
	switch b.reading, b.ended = reading, ended; {
	case ended:
		r.open--
	case !reading:
		r.idle++
	}
	if r.open == 0 {
		r.forget()
	}
	if r.idle == 0 {
		r.caughtUp.Signal()
	}
}
