package redis

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/redcon"

	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/server/route"
	"github.com/tenure-lease/tenure/internal/server/service"
	"github.com/tenure-lease/tenure/internal/testing/servicetest"
)

type port struct {
	*Server
	t       *testing.T
	service *service.Service
}

type freeSeat struct{}

func (freeSeat) Busy() error { return nil }
func (freeSeat) Idle()       {}
func (freeSeat) Leave()      {}

func startPort(t *testing.T, keys ...registry.Key) port {
	return startPortWith(t, freeSeat{}, (*service.Service).Do, keys...)
}

func startPortWith(t *testing.T, seat Seat, do func(*service.Service, context.Context, replica.Request) (*route.Call, error), keys ...registry.Key) port {
	s := servicetest.Start(t, 2, keys...)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := Start(Config{Listener: listener, Gate: s.Gate(), Seat: func(net.Conn) Seat { return seat }, Log: slog.New(slog.DiscardHandler)})
	server.do = do
	server.Attach(Backend{Service: s, Count: func(string, string, time.Duration) {}})
	t.Cleanup(server.Close)
	return port{server, t, s}
}

func (p port) client() *client { return dial(p.t, p.Addr().String()) }

// client shows replies as they are on the wire, less the lengths of strings and with spaces for line ends.
type client struct {
	net.Conn
	t  *testing.T
	in *bufio.Reader
}

func dial(t *testing.T, addr string) *client {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return &client{conn, t, bufio.NewReader(conn)}
}

func request(args ...string) []byte {
	out := redcon.AppendArray(nil, len(args))
	for _, arg := range args {
		out = redcon.AppendBulkString(out, arg)
	}
	return out
}

func (c *client) send(data []byte) {
	_ = c.SetDeadline(time.Now().Add(time.Minute))
	_, _ = c.Write(data) // The read that follows tells.
}

func (c *client) receive() string {
	line, err := c.in.ReadString('\n')
	if err != nil {
		return "closed"
	}
	line = strings.TrimSuffix(line, "\r\n")
	switch n, _ := strconv.Atoi(line[1:]); {
	case line[0] == '$' && n >= 0:
		data := make([]byte, n+2)
		_, _ = io.ReadFull(c.in, data)
		return "$" + string(data[:n])
	case line[0] == '%':
		n *= 2
		fallthrough
	case line[0] == '*':
		for range n {
			line += " " + c.receive()
		}
	}
	return line
}

func (c *client) do(args ...string) string {
	c.send(request(args...))
	return c.receive()
}

// want takes a command as words, and then any arguments that have spaces. A reply that ends in … is a prefix.
func (c *client) want(reply, command string, more ...string) {
	c.t.Helper()
	got := c.do(append(strings.Fields(command), more...)...)
	if start, words, partial := strings.Cut(reply, "…"); got != reply && (!partial || !strings.HasPrefix(got, start) || !strings.Contains(got, words)) {
		c.t.Errorf("%.100s %.100q: got %.300q, want %q", command, more, got, reply)
	}
}

func (c *client) wantOfScript(reply, source string, keys int, args ...string) {
	c.t.Helper()
	c.want(reply, "EVAL", append([]string{source, fmt.Sprint(keys)}, args...)...)
}

func (c *client) number(args ...string) int64 {
	c.t.Helper()
	got := c.do(args...)
	n, err := strconv.ParseInt(strings.TrimPrefix(got, ":"), 10, 64)
	if err != nil {
		c.t.Fatalf("%q: got %q", args, got)
	}
	return n
}
