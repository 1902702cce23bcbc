package api

import (
	"context"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/tenure-lease/tenure/internal/server/access"
)

const (
	// stallLimit is how long a write may wait for a client that does not read.
	stallLimit = 10 * time.Second
	// farewell is how long an exchange that has been ended has to say why.
	farewell = time.Second
)

// exchange is a request that is being served. It is the request's
// ResponseWriter, so that it can cut off a client that has stopped reading.
type exchange struct {
	http.ResponseWriter
	caller *access.Caller
	body   io.Closer
	cancel context.CancelCauseFunc
	stall  *time.Timer

	// mu keeps other goroutines off the ResponseWriter once its handler has returned.
	mu       sync.Mutex
	finished bool
}

type exchangeKey struct{}

func exchangeOf(ctx context.Context) *exchange { return ctx.Value(exchangeKey{}).(*exchange) }

func callerOf(ctx context.Context) *access.Caller { return exchangeOf(ctx).caller }

// exchange serves a request with a context that also ends when the caller's key
// is deleted or the server closes. Its cause is then the error to return.
func (s *Server) exchange(w http.ResponseWriter, r *http.Request, h http.Handler, caller *access.Caller) {
	ctx, cancel := context.WithCancelCause(r.Context())
	defer cancel(nil)
	x := &exchange{ResponseWriter: w, caller: caller, body: r.Body, cancel: cancel}
	if err := s.track(x); err != nil {
		refuse(w, r, err)
		return
	}
	defer s.untrack(x)
	x.stall = time.AfterFunc(stallLimit, func() { x.cutOffIn(0) })
	x.stall.Stop()
	h.ServeHTTP(x, r.WithContext(context.WithValue(ctx, exchangeKey{}, x)))
}

func (s *Server) track(x *exchange) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return errClosing()
	}
	// The key may have gone since it was looked up, and enforceKeys has been by.
	if err := s.recheck(x); err != nil {
		return err
	}
	s.exchanges[x] = struct{}{}
	s.running.Add(1)
	return nil
}

func (s *Server) untrack(x *exchange) {
	x.mu.Lock()
	x.finished = true
	x.mu.Unlock()
	s.mu.Lock()
	delete(s.exchanges, x)
	s.mu.Unlock()
	s.running.Done()
}

func (x *exchange) end(why error) {
	x.cancel(why)
	x.cutOffIn(farewell)
}

// cutOffIn makes reads and writes fail after d, even those that are blocked.
func (x *exchange) cutOffIn(d time.Duration) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if !x.finished {
		// These fail only on a connection that has closed already.
		control, at := http.NewResponseController(x.ResponseWriter), time.Now().Add(d)
		_ = control.SetWriteDeadline(at)
		_ = control.SetReadDeadline(at)
	}
}

func (x *exchange) Write(data []byte) (int, error) {
	x.stall.Reset(stallLimit)
	defer x.stall.Stop()
	return x.ResponseWriter.Write(data)
}

func (x *exchange) Flush() {
	x.stall.Reset(stallLimit)
	defer x.stall.Stop()
	_ = http.NewResponseController(x.ResponseWriter).Flush() // The next write fails too.
}
