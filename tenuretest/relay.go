package tenuretest

import (
	"context"
	"io"
	"net"
	"sync"
)

// relay stands between the clients and the node, so that a test can cut them off.
type relay struct {
	listener net.Listener
	running  sync.WaitGroup

	mu sync.Mutex
	// up ends, and closes every connection, when an outage begins.
	up  context.Context
	cut context.CancelFunc
}

func newRelay() (*relay, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r := &relay{listener: listener}
	r.up, r.cut = context.WithCancel(context.Background())
	return r, nil
}

// start passes connections on to the node at addr.
func (r *relay) start(addr string) {
	r.running.Go(func() {
		for conn, err := r.listener.Accept(); err == nil; conn, err = r.listener.Accept() {
			r.running.Go(func() { r.carry(conn, addr) })
		}
	})
}

func (r *relay) carry(client net.Conn, addr string) {
	defer client.Close()
	ctx, hangUp := context.WithCancel(r.uptime())
	defer hangUp()
	node, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return
	}
	defer node.Close()
	pass := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // However it ends, both sides are closed.
		hangUp()
	}
	r.running.Go(func() { pass(node, client) })
	r.running.Go(func() { pass(client, node) })
	<-ctx.Done()
}

// uptime returns a context that ends with the next outage, or has ended in this one.
func (r *relay) uptime() context.Context {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.up
}

func (r *relay) setDown(down bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if down {
		r.cut()
	} else if r.up.Err() != nil {
		r.up, r.cut = context.WithCancel(context.Background())
	}
}

func (r *relay) close() {
	r.listener.Close()
	r.setDown(true)
	r.running.Wait()
}
