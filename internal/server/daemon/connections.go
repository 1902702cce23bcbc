package daemon

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"connectrpc.com/connect"
)

const (
	// maxSurplus connections beyond the limit are kept for surplusLife, to be
	// told why they are refused. Any more are closed unanswered.
	maxSurplus  = 256
	surplusLife = 2 * time.Second
)

// connectionLimit bounds the connections of the client port.
type connectionLimit struct {
	limit int

	mu       sync.Mutex
	admitted map[net.Conn]bool
	surplus  map[net.Conn]*time.Timer
}

type surplusKey struct{}

func limitConnections(server *http.Server, limit int) *connectionLimit {
	l := &connectionLimit{limit: limit, admitted: map[net.Conn]bool{}, surplus: map[net.Conn]*time.Timer{}}
	server.ConnContext, server.ConnState, server.Handler = l.opened, l.changed, l.refuseSurplus(server.Handler)
	return l
}

func (l *connectionLimit) count() float64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return float64(len(l.admitted))
}

func (l *connectionLimit) opened(ctx context.Context, conn net.Conn) context.Context {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case len(l.admitted) < l.limit:
		l.admitted[conn] = true
		return ctx
	case len(l.surplus) < maxSurplus:
		l.surplus[conn] = time.AfterFunc(surplusLife, func() { conn.Close() })
	default:
		conn.Close()
	}
	return context.WithValue(ctx, surplusKey{}, true)
}

func (l *connectionLimit) changed(conn net.Conn, state http.ConnState) {
	if state != http.StateClosed && state != http.StateHijacked {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if timer := l.surplus[conn]; timer != nil {
		timer.Stop()
	}
	delete(l.admitted, conn)
	delete(l.surplus, conn)
}

// refuseSurplus lets /healthz through: a node that is only popular must not be restarted.
func (l *connectionLimit) refuseSurplus(next http.Handler) http.Handler {
	full := connect.NewError(connect.CodeResourceExhausted, fmt.Errorf("the node has %d connections, which is its --max-connections", l.limit))
	errorWriter := connect.NewErrorWriter()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Context().Value(surplusKey{}) == nil {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Connection", "close")
		if r.URL.Path == "/healthz" {
			next.ServeHTTP(w, r)
			return
		}
		_ = errorWriter.Write(w, r, full) // The client may have gone.
	})
}
