// Package dial opens connections to a node's ports, for clients and for other
// nodes, and says why one could not be opened.
package dial

import (
	"context"
	"crypto/tls"
	"net"
	"net/netip"
	"sync"
	"time"
)

const (
	// ConnectLimit bounds the setting up of a connection to one address, with
	// its TLS handshake. Looking a name up does not count.
	ConnectLimit = 3 * time.Second
	// stagger is the head start of each of a name's addresses, as in RFC 8305.
	stagger = 250 * time.Millisecond
)

// Target is a port to connect to, and how.
type Target struct {
	// Addr is host:port.
	Addr string
	// IP, if set, is the one to use of the addresses that the host stands for.
	IP netip.Addr
	// TLS is nil for clear text.
	TLS *tls.Config
	// Resolver is nil for the one that the whole process shares.
	Resolver *Resolver
	// Wrap, if set, is put between TCP and TLS.
	Wrap func(net.Conn) net.Conn
	// Connect, if set, replaces TCP and TLS, for tests in virtual time.
	Connect func(ctx context.Context, addr string) (net.Conn, error)
}

// Dial connects to whichever of t's addresses is the first to accept. protocol
// is "h2" or "http/1.1".
func (t Target) Dial(ctx context.Context, protocol string) (net.Conn, error) {
	if t.IP.IsValid() {
		return t.dialOne(ctx, t.IP, protocol)
	}
	addrs, err := t.Resolver.Resolve(ctx, t.Addr)
	if err != nil {
		return nil, err
	}
	return t.race(ctx, t.Resolver.inTurn(t.Addr, addrs), protocol)
}

// race starts on each address when the one before has failed, or has had its head start.
func (t Target) race(ctx context.Context, addrs []netip.Addr, protocol string) (net.Conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var (
		dialing sync.WaitGroup
		first   sync.Once
		winner  net.Conn
		errs    = make([]error, len(addrs))
	)
	for i, ip := range addrs {
		ended := make(chan struct{})
		dialing.Go(func() {
			defer close(ended)
			var conn net.Conn
			if conn, errs[i] = t.dialOne(ctx, ip, protocol); errs[i] != nil {
				return
			}
			if first.Do(func() { winner = conn }); winner != conn {
				conn.Close()
			}
			cancel()
		})
		select {
		case <-ended:
		case <-time.After(stagger):
		}
		if ctx.Err() != nil {
			break
		}
	}
	dialing.Wait()
	if winner != nil {
		return winner, nil
	}
	// An address that answered has more to tell than one that did not.
	for _, err := range errs {
		if err != nil && !isDialError(err) {
			return nil, err
		}
	}
	return nil, errs[0]
}

func (t Target) dialOne(ctx context.Context, ip netip.Addr, protocol string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(t.Addr)
	if err != nil {
		return nil, err
	}
	addr := net.JoinHostPort(ip.String(), port)
	if t.Connect != nil {
		return t.Connect(ctx, addr)
	}
	ctx, cancel := context.WithTimeout(ctx, ConnectLimit)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err == nil && t.Wrap != nil {
		conn = t.Wrap(conn)
	}
	if err != nil || t.TLS == nil {
		return conn, err
	}
	config := t.TLS.Clone()
	if config.NextProtos = []string{protocol}; config.ServerName == "" {
		config.ServerName = host
	}
	secure := tls.Client(conn, config)
	if err := secure.HandshakeContext(ctx); err != nil {
		conn.Close()
		return nil, err
	}
	return secure, nil
}

// String names the target, with its IP address if the host does not show that.
func (t Target) String() string {
	host, _, _ := net.SplitHostPort(t.Addr)
	if _, err := netip.ParseAddr(host); err == nil || !t.IP.IsValid() {
		return t.Addr
	}
	return t.Addr + " at " + t.IP.String()
}

// Socket returns what is under a connection's TLS, if it has any.
func Socket(conn net.Conn) net.Conn {
	if secure, ok := conn.(*tls.Conn); ok {
		return secure.NetConn()
	}
	return conn
}
