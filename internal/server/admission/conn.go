package admission

import (
	"context"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// readPause is how long a connection is not read from, when its refusals cannot be held back.
const readPause = 100 * time.Millisecond

// Listener returns l with each of its connections made a *Conn. If secure is
// set, TLS is to be put on top.
func (g *Gate) Listener(l net.Listener, secure bool) net.Listener { return listener{l, g, secure} }

type listener struct {
	net.Listener
	gate   *Gate
	secure bool
}

func (l listener) Accept() (net.Conn, error) {
	// A burst of connections waits in the kernel, behind all that is ready to run here.
	runtime.Gosched()
	socket, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return l.gate.newConn(socket, l.secure), nil
}

func (g *Gate) newConn(socket net.Conn, secure bool) *Conn {
	c := &Conn{Conn: socket, gate: g}
	c.ahead.total, c.ahead.caughtUp.L = &g.readAhead, &c.ahead.mu
	c.greeting.Store(secure)
	return c
}

// Conn is a client's connection.
type Conn struct {
	net.Conn
	gate   *Gate
	paused atomic.Bool
	ahead  readAhead
	frames frames
	// greeting lasts until the first write. By then TLS has done its key exchange
	// and its signature, which thousands of clients may want at once.
	greeting atomic.Bool

	mu      sync.Mutex
	parties map[string]*Party
	// turn is for the handshake, or for the frames that were read last.
	turn   Turn
	closed bool
}

// Party returns the connection's party for a key. A proxy's connection has many.
func (c *Conn) Party(keyName string) *Party {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.parties[keyName]
	if p == nil {
		if c.parties == nil {
			c.parties = map[string]*Party{}
		}
		p = c.gate.NewParty(keyName, c.RemoteAddr().String())
		c.parties[keyName] = p
	}
	return p
}

// isHolder reports whether the connection has carried renewals that were needed.
func (c *Conn) isHolder() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.parties {
		if p.UrgentLane() == Holder {
			return true
		}
	}
	return false
}

// Pause delays the next read, which slows a client at no cost to the node.
func (c *Conn) Pause() { c.paused.Store(true) }

func (c *Conn) Read(into []byte) (int, error) {
	if c.paused.Swap(false) {
		time.Sleep(readPause)
	}
	if !c.greeting.Load() {
		c.endFrames()
		c.ahead.await(c.isHolder)
		n, err := c.Conn.Read(into)
		c.ahead.read(n)
		c.beginFrames(n)
		return n, err
	}
	c.endTurn()
	n, err := c.Conn.Read(into)
	if err == nil {
		// It costs what a small call does, so that a holder can come back during a flood.
		turn, _ := c.Party("").Turn(context.Background(), Bulk, 0) // It cannot fail.
		c.setTurn(turn, false)
	}
	return n, err
}

func (c *Conn) Write(data []byte) (int, error) {
	if c.greeting.Swap(false) {
		c.endTurn()
	}
	return c.Conn.Write(data)
}

// Close ends the turn of a handshake or a frame that was at fault.
func (c *Conn) Close() error {
	c.setTurn(Turn{}, true)
	c.ahead.close()
	return c.Conn.Close()
}

// CloseWrite lets an HTTP/1 server finish an answer to a request that it has not read.
func (c *Conn) CloseWrite() error {
	if tcp, ok := c.Conn.(*net.TCPConn); ok {
		return tcp.CloseWrite()
	}
	return nil
}

func (c *Conn) endTurn() { c.setTurn(Turn{}, false) }

func (c *Conn) setTurn(turn Turn, closing bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.turn.End()
	if c.turn, c.closed = turn, c.closed || closing; c.closed {
		c.turn.End()
	}
}

type connKey struct{}

// WithConn returns a context in which ConnOf finds c.
func WithConn(ctx context.Context, c *Conn) context.Context {
	return context.WithValue(ctx, connKey{}, c)
}

// ConnOf returns the connection of a context's request.
func ConnOf(ctx context.Context) *Conn { return ctx.Value(connKey{}).(*Conn) }
