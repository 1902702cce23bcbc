package api

import (
	"net/http"
	"sync"
	"time"

	"github.com/tenure-lease/tenure/internal/server/admission"
)

const (
	// stallLimit is how long a write may wait for a client that does not read.
	stallLimit = 10 * time.Second
	// interruptGrace is how long a session that has been ended has to say why.
	interruptGrace = time.Second
)

// response is a ResponseWriter that cuts off a client which has stopped reading.
type response struct {
	http.ResponseWriter
	stall *time.Timer
	// ticket, if set, is charged for each write, and has no turn during one.
	ticket *admission.Ticket
	// conn, if set, hears of each write that succeeds.
	conn *admission.Conn

	// mu keeps other goroutines off the ResponseWriter once its handler has returned.
	mu       sync.Mutex
	finished bool
}

func newResponse(w http.ResponseWriter) *response {
	r := &response{ResponseWriter: w}
	r.stall = time.AfterFunc(stallLimit, func() { r.cutOffIn(0) })
	r.stall.Stop()
	return r
}

func (r *response) finish() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.finished = true
}

// Interrupt makes it a service.Conn.
func (r *response) Interrupt() { r.cutOffIn(interruptGrace) }

// cutOffIn makes reads and writes fail after d, even those that are blocked.
func (r *response) cutOffIn(d time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.finished {
		// These fail only on a connection that has closed already.
		control, at := http.NewResponseController(r.ResponseWriter), time.Now().Add(d)
		_ = control.SetWriteDeadline(at)
		_ = control.SetReadDeadline(at)
	}
}

func (r *response) Write(data []byte) (int, error) {
	if r.ticket != nil {
		r.ticket.Writing(len(data))
		if len(data) != prefixBytes { // A message follows its prefix.
			defer r.ticket.Release()
		}
	}
	r.stall.Reset(stallLimit)
	defer r.stall.Stop()
	n, err := r.ResponseWriter.Write(data)
	if err == nil && r.conn != nil {
		r.conn.Answered()
	}
	return n, err
}

func (r *response) Flush() {
	r.ticket.Yield()
	r.stall.Reset(stallLimit)
	defer r.stall.Stop()
	_ = http.NewResponseController(r.ResponseWriter).Flush() // The next write fails too.
}
