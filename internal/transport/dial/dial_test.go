package dial

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"
)

// nameServer answers after a delay, with whatever it has by then.
type nameServer struct {
	delay time.Duration
	addr  string
	err   error
}

func (n *nameServer) lookup(context.Context, string) ([]netip.Addr, error) {
	if time.Sleep(n.delay); n.err != nil {
		return nil, n.err
	}
	return []netip.Addr{netip.MustParseAddr(n.addr)}, nil
}

func TestResolverIsFreshWhenItCanBeAndOtherwiseQuick(t *testing.T) {
	const slow = 4500 * time.Millisecond
	synctest.Test(t, func(t *testing.T) {
		var server nameServer
		r := &Resolver{Lookup: server.lookup}
		for _, step := range []struct {
			nameServer
			want string
		}{
			{nameServer{slow, "127.0.0.1", nil}, "[127.0.0.1] after 4.5s"},
			{nameServer{slow, "127.0.0.2", nil}, "[127.0.0.1] after 100ms"},
			{nameServer{slow, "127.0.0.2", nil}, "[127.0.0.2] after 100ms"},
			{nameServer{0, "127.0.0.3", nil}, "[127.0.0.3] after 0s"},
			{nameServer{0, "", errors.New("server failure")}, "[127.0.0.3] after 0s"},
			{nameServer{0, "", &net.DNSError{IsNotFound: true}}, "[] after 0s"},
		} {
			server = step.nameServer
			began := time.Now()
			addrs, err := r.Resolve(t.Context(), "db:1")
			if got := fmt.Sprint(addrs, " after ", time.Since(began)); got != step.want || (err == nil) != (addrs != nil) {
				t.Errorf("with %v: got %s and %v, want %s", step.nameServer, got, err, step.want)
			}
			time.Sleep(slow)
			synctest.Wait()
		}
	})
}

func TestImpatientCallerSucceedsOnALaterTry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &Resolver{Lookup: (&nameServer{delay: 4500 * time.Millisecond, addr: "127.0.0.1"}).lookup}
		for _, succeeds := range []bool{false, true} {
			ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
			if _, err := r.Resolve(ctx, "db:1"); (err == nil) != succeeds {
				t.Errorf("got %v", err)
			}
			cancel()
		}
	})
}

func TestDialPassesOverDeadAddressesAndTakesTheRestInTurn(t *testing.T) {
	first, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer first.Close()
	_, port, _ := net.SplitHostPort(first.Addr().String())
	second, err := net.Listen("tcp", "127.0.0.3:"+port)
	if err != nil {
		t.Skip("this system has one loopback address:", err)
	}
	defer second.Close()
	target := Target{Addr: "db:" + port, Resolver: &Resolver{Lookup: func(context.Context, string) ([]netip.Addr, error) {
		return []netip.Addr{netip.MustParseAddr("127.0.0.2"), netip.MustParseAddr("127.0.0.1"), netip.MustParseAddr("127.0.0.3")}, nil
	}}}
	reached := map[string]bool{}
	for range 3 {
		conn, err := target.Dial(t.Context(), "h2")
		if err != nil {
			t.Fatal(err)
		}
		reached[conn.RemoteAddr().String()] = true
		conn.Close()
	}
	if len(reached) != 2 {
		t.Errorf("reached only %v", reached)
	}
}
