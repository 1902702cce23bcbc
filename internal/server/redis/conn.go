package redis

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"time"

	"github.com/tenure-lease/tenure/internal/server/admission"
	"github.com/tenure-lease/tenure/internal/server/redis/reply"
	"github.com/tenure-lease/tenure/internal/server/refusal"
	"github.com/tenure-lease/tenure/internal/server/service"
)

const (
	// stallLimit bounds a TLS handshake, the arrival of a request that has begun, and a write.
	stallLimit = 10 * time.Second
	// lastWordLimit is how long a connection that is to be closed has to hear why.
	lastWordLimit = time.Second
	// interruptGrace lets the answer to a command in progress leave.
	interruptGrace = 100 * time.Millisecond
)

// conn is one client. Its commands run one after another, as they do in Redis.
type conn struct {
	server *Server
	id     int64
	socket *admission.Conn
	// stream is the socket, or TLS on top of it.
	stream net.Conn
	seat   Seat
	in     *bufio.Reader
	out    []byte

	// session is nil until the client has been identified. ctx is then the session's, with the ticket.
	session *service.Session
	ctx     context.Context
	ticket  *admission.Ticket
	// astray is set once the client has shown that it wants another cluster.
	astray error

	resp3                  bool
	address, name, library string
	multi                  multi
	// last is the lock that the client last took or extended, which it is likely to name next.
	last snapshot
	// pause delays the next command, and quitting ends the connection, once the answer has left.
	pause    time.Duration
	quitting bool
}

func (s *Server) newConn(socket *admission.Conn) *conn {
	socket.SpeaksNoHTTP2()
	c := &conn{server: s, id: s.accepted.Add(1), address: socket.RemoteAddr().String(), socket: socket, stream: socket, seat: s.config.Seat(socket)}
	if s.config.TLS != nil {
		c.stream = tls.Server(socket, s.config.TLS)
	}
	c.in, c.ctx, c.ticket = bufio.NewReader(c.stream), s.ctx, &admission.Ticket{Party: socket.Party(""), Lane: admission.Bulk}
	return c
}

// Interrupt is for the service, when it has ended the session.
func (c *conn) Interrupt() { time.AfterFunc(interruptGrace, func() { c.socket.Close() }) }

func (c *conn) serve() {
	defer c.seat.Leave()
	defer c.socket.Close()
	defer context.AfterFunc(c.server.ctx, c.Interrupt)()
	defer c.logOut()
	err := c.greet()
	for err == nil && !c.quitting {
		err = c.serveOne()
	}
	if c.ticket.Release(); errors.Is(err, errHTTP) {
		c.sayLast([]byte("HTTP/1.0 400 Bad Request\r\n\r\nThis is Tenure's Redis port: use the address of --listen.\n"))
	} else if _, isRefusal := errors.AsType[*refusal.Error](err); isRefusal {
		c.sayLast(c.encode(nil, errorReply(err)))
	}
}

func (c *conn) greet() error {
	secure, ok := c.stream.(*tls.Conn)
	if !ok {
		return nil
	}
	ctx, cancel := context.WithTimeout(c.ctx, stallLimit)
	defer cancel()
	err := secure.HandshakeContext(ctx)
	if _, isClearText := errors.AsType[tls.RecordHeaderError](err); isClearText {
		c.stream = c.socket
		return invalid("this port speaks TLS: turn it on in the client, as with rediss:// or redis-cli --tls")
	}
	return err
}

// serveOne returns an error only if the connection must end.
func (c *conn) serveOne() error {
	args, err := c.nextRequest()
	if err != nil {
		return err
	}
	if len(args) == 0 { // Even a flood of empty lines takes turns.
		defer c.ticket.Release()
		return c.ticket.Begin(c.ctx, 0)
	}
	c.out = c.encode(c.out[:0], c.dispatch(args))
	c.ticket.Writing(len(c.out))
	_ = c.stream.SetWriteDeadline(time.Now().Add(stallLimit)) // The write fails if this does.
	_, err = c.stream.Write(c.out)
	if c.ticket.Release(); cap(c.out) > c.in.Size() {
		c.out = nil
	}
	if c.pause > 0 {
		time.Sleep(c.pause)
		c.pause = 0
	}
	return err
}

// nextRequest leaves the seat idle until a request is whole. Otherwise a client
// could keep it for ever, by always having begun the next.
func (c *conn) nextRequest() ([]string, error) {
	if c.seat.Idle(); c.in.Buffered() == 0 {
		_ = c.stream.SetReadDeadline(time.Time{}) // The read fails if this does.
		if _, err := c.in.Peek(1); err != nil {
			return nil, err
		}
	}
	_ = c.stream.SetReadDeadline(time.Now().Add(stallLimit))
	args, err := readRequest(c.in, c.ticket.Reserve)
	if err != nil {
		return nil, err
	}
	if err := c.seat.Busy(); err != nil {
		return nil, refusal.Newf(refusal.ResourceExhausted, "max number of clients reached: %v", err)
	}
	return args, nil
}

// sayLast writes, and then reads for a while: closing with input unread would
// reset the connection, and the client might never see the words.
func (c *conn) sayLast(words []byte) {
	_ = c.stream.SetDeadline(time.Now().Add(lastWordLimit))
	if _, err := c.stream.Write(words); err == nil && c.socket.CloseWrite() == nil {
		_, _ = io.Copy(io.Discard, c.socket)
	}
}

func (c *conn) service() *service.Service { return c.server.backend.Load().Service }

// errorReply puts an error in Redis's terms. It never says TRYAGAIN or the like:
// a client would repeat a SET NX that may have succeeded, and be told that it had not.
func errorReply(err error) reply.Error {
	if direct, ok := errors.AsType[replyError](err); ok {
		return reply.Error(direct)
	}
	switch refused := refusal.As(err); refused.Code {
	case refusal.Unauthenticated:
		return reply.Error("NOAUTH " + refused.Message)
	case refusal.PermissionDenied:
		return reply.Error("NOPERM " + refused.Message)
	default:
		return reply.Error("ERR " + refused.Message)
	}
}

// replyError is an error with a code of Redis's own.
type replyError reply.Error

func (e replyError) Error() string { return string(e) }

func invalid(format string, args ...any) error {
	return refusal.Newf(refusal.InvalidArgument, format, args...)
}
