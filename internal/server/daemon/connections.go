package daemon

import (
	"container/list"
	"context"
	"net"
	"net/http"
	"sync"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/server/api"
	"github.com/tenure-lease/tenure/internal/transport/dial"
)

// connectionLimit bounds the sockets of one port.
//
// A connection that arrives when the port is full is kept as a spare. If it makes
// a request, it takes the place of the one that has been idle longest, or is told
// why it is refused. So a newcomer that says nothing costs no other connection
// its place, and one with a request or a stream open never loses it.
type connectionLimit struct {
	quota connectionQuota
	// countsUpgraded keeps a connection's place while a handler has taken it over.
	countsUpgraded bool

	mu  sync.Mutex
	all map[net.Conn]*connection
	// idle has the admitted connections with no request open. Both lists are oldest first.
	idle, spare list.List
	evicted     uint64
}

// connectionQuota is how many connections a port admits, and how many spares it keeps.
type connectionQuota struct {
	admitted, spare int
	// refusal says why there are no more.
	refusal error
}

type connection struct {
	net.Conn
	admitted bool
	// upgraded is only for the goroutine of its handlers.
	upgraded bool
	// place is in idle or spare. It is nil while an admitted connection is busy.
	place *list.Element
}

type connectionKey struct{}

func limitConnections(server *http.Server, quota connectionQuota) *connectionLimit {
	l := &connectionLimit{quota: quota, all: map[net.Conn]*connection{}}
	server.ConnContext, server.ConnState, server.Handler = l.opened, l.changed, l.admitOrRefuse(server.Handler)
	return l
}

// counts returns how many connections are admitted, and how many were ever closed to make room.
func (l *connectionLimit) counts() (admitted int, evicted uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.all) - l.spare.Len(), l.evicted
}

// full needs mu.
func (l *connectionLimit) full() bool { return len(l.all)-l.spare.Len() >= l.quota.admitted }

func (l *connectionLimit) opened(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connectionKey{}, l.add(conn))
}

// add runs before the next connection is accepted, so the sockets never
// outnumber the quota by more than one for each listener.
func (l *connectionLimit) add(conn net.Conn) *connection {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := &connection{Conn: conn, admitted: !l.full()}
	if !c.admitted && l.spare.Len() >= l.quota.spare {
		l.evictOldest(&l.spare)
	}
	l.all[conn], c.place = c, l.listOf(c).PushBack(c)
	return c
}

func (l *connectionLimit) listOf(c *connection) *list.List {
	if c.admitted {
		return &l.idle
	}
	return &l.spare
}

func (l *connectionLimit) unlist(c *connection) {
	if c.place != nil {
		l.listOf(c).Remove(c.place)
		c.place = nil
	}
}

func (l *connectionLimit) evictOldest(from *list.List) {
	c := from.Front().Value.(*connection)
	l.unlist(c)
	delete(l.all, c.Conn)
	l.evicted++
	dial.Socket(c.Conn).Close() // TLS would wait to say goodbye.
}

// changed relies on HTTP/2 reporting a connection active while any stream is open.
func (l *connectionLimit) changed(conn net.Conn, state http.ConnState) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch c := l.all[conn]; {
	case c == nil:
	case state == http.StateHijacked && l.countsUpgraded:
		c.upgraded = true
	case state == http.StateClosed || state == http.StateHijacked:
		l.unlist(c)
		delete(l.all, conn)
	case c.admitted && state == http.StateActive:
		l.unlist(c)
	case c.admitted && state == http.StateIdle && c.place == nil:
		c.place = l.idle.PushBack(c)
	}
}

// admit reports whether c may make a request, and finds a spare a place if it can.
func (l *connectionLimit) admit(c *connection) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.all[c.Conn] == nil: // It has been closed.
		return false
	case c.admitted:
		return true
	case l.full() && l.idle.Len() == 0:
		return false
	case l.full():
		l.evictOldest(&l.idle)
	}
	l.unlist(c)
	c.admitted = true
	return true
}

// mustPass reports whether a request is served on a spare connection. A node that
// is only popular must not be restarted, and a holder's connection may be the idle
// one that was closed.
func mustPass(r *http.Request) bool { return r.URL.Path == "/healthz" || api.IsUrgent(r.URL.Path) }

func (l *connectionLimit) admitOrRefuse(next http.Handler) http.Handler {
	full := connect.NewError(connect.CodeResourceExhausted, l.quota.refusal)
	errorWriter := connect.NewErrorWriter()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if c := r.Context().Value(connectionKey{}).(*connection); l.admit(c) {
			defer func() {
				if c.upgraded { // The server has forgotten it.
					l.changed(c.Conn, http.StateClosed)
				}
			}()
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Connection", "close")
		if mustPass(r) {
			next.ServeHTTP(w, r)
			return
		}
		_ = errorWriter.Write(w, r, full) // The client may have gone.
	})
}
