package peer

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/core/node"
	"github.com/tenure-lease/tenure/internal/transport/dial"
	"github.com/tenure-lease/tenure/internal/transport/eager"
)

const (
	// A queue that has reached either limit drops what comes next. Raft sends again.
	maxQueuedEnvelopes = 4096
	maxQueuedBytes     = node.MaxEnvelopeBytes
	// maxKeptBytes is the largest buffer that is kept after a burst.
	maxKeptBytes = 1 << 20
	// writePiece is how much a peer must take within silenceLimit.
	writePiece = 256 << 10

	// LongestPause is how long a node waits, at most, before it calls an absent member again.
	LongestPause = 500 * time.Millisecond
	firstPause   = 10 * time.Millisecond
	// forgetAfter ends the goroutine of a peer to which nothing is sent any more.
	forgetAfter = time.Minute
)

// outbound is the queue of envelopes for one peer, and their connection.
type outbound struct {
	*Transport
	to endpoint
	// filled says that the queue is not empty, and peerUp that the peer has just connected to us.
	filled, peerUp chan struct{}
	complaint      string

	queueMu sync.Mutex
	queue   *batch
	// idle is the connection while nothing is queued for it or is being written to it.
	idle net.Conn
}

// batch is encoded envelopes that leave together.
type batch struct {
	bytes.Buffer
	count uint64
}

// Send queues an envelope, or drops it. It never blocks.
func (t *Transport) Send(e *node.Envelope) {
	to := endpoint{id: e.To}
	if e.Twin != nil {
		to.addr = e.Twin.PeerAddr
	}
	t.mu.Lock()
	out := t.outbound[to]
	if out == nil && t.ctx.Err() == nil {
		out = &outbound{Transport: t, to: to, filled: make(chan struct{}, 1), peerUp: make(chan struct{}, 1), queue: new(batch)}
		t.outbound[to] = out
		t.workers.Go(out.run)
	}
	t.mu.Unlock()
	if out == nil || !out.push(e) {
		t.unsent.Add(1)
	}
}

func (o *outbound) push(e *node.Envelope) bool {
	wire, err := encode(e)
	o.queueMu.Lock()
	defer o.queueMu.Unlock()
	if o.queue.count >= maxQueuedEnvelopes || o.queue.Len() >= maxQueuedBytes {
		return false
	}
	if err != nil {
		o.config.Log.Error("an envelope cannot be encoded", "error", err)
		return false
	}
	o.queue.Write(appendEnvelope(o.queue.AvailableBuffer(), wire))
	o.queue.count++
	if conn := o.idle; conn != nil && o.queue.Len() <= writePiece {
		o.writeNow(conn)
		if !socketOf(conn).Backlogged() {
			return true
		}
	}
	o.idle = nil
	signal(o.filled)
	return true
}

// writeNow empties the queue, and does not block.
func (o *outbound) writeNow(conn net.Conn) {
	_, _ = o.queue.WriteTo(conn) // The socket keeps any error for its Flush.
	o.sent.Add(o.queue.count)
	o.writes.Add(1)
	o.queue.count = 0
}

func socketOf(conn net.Conn) *eager.Socket { return dial.Socket(conn).(*eager.Socket) }

// take returns all that is queued, and reuses spent for what comes next.
func (o *outbound) take(spent *batch) *batch {
	if spent.Cap() > maxKeptBytes {
		spent = new(batch)
	}
	spent.Reset()
	spent.count = 0
	o.queueMu.Lock()
	defer o.queueMu.Unlock()
	taken := o.queue
	o.queue, o.idle = spent, nil
	return taken
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (o *outbound) run() {
	defer func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		delete(o.outbound, o.to)
	}()
	if o.awaitNode(o.ctx) != nil {
		return
	}
	for pause := firstPause; ; pause = min(2*pause, LongestPause) {
		select {
		case <-o.filled:
		case <-time.After(forgetAfter):
			return
		case <-o.ctx.Done():
			return
		}
		if o.connectAndCarry() {
			pause = firstPause
		}
		// Old envelopes would only delay the new ones.
		o.unsent.Add(o.take(new(batch)).count)
		select {
		case <-time.After(pause):
		case <-o.peerUp:
		case <-o.ctx.Done():
		}
	}
}

func (o *outbound) connectAndCarry() (connected bool) {
	addr := cmp.Or(o.to.addr, o.addrOf(o.to.id))
	if addr == "" {
		return false
	}
	target := o.config.Dialer.target(addr)
	target.Wrap = func(conn net.Conn) net.Conn { return eager.New(conn) }
	conn, err := target.Dial(o.ctx, "http/1.1")
	if err != nil {
		o.complain(addr, err)
		return false
	}
	ctx, hangUp := context.WithCancel(o.ctx)
	context.AfterFunc(ctx, func() { conn.Close() })
	var listener sync.WaitGroup
	defer listener.Wait()
	defer hangUp()
	if err := o.upgrade(conn, addr); err != nil {
		o.complain(addr, err)
		return false
	}
	o.complaint = ""
	listener.Go(func() {
		defer hangUp()
		awaitSilence(conn)
	})
	o.carry(ctx, conn)
	return true
}

// complain logs why a member cannot be reached, once for each cause.
func (o *outbound) complain(addr string, err error) {
	if errors.Is(err, errStarting) {
		return
	}
	failure := o.config.Dialer.Explain(o.ctx, addr, err)
	// A node that is stopping breaks connections in many ways, and then refuses them.
	broke := failure.Cause == dial.Other && (errors.As(err, new(*net.OpError)) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF))
	if broke || o.ctx.Err() != nil || failure.Error() == o.complaint {
		return
	}
	o.complaint = failure.Error()
	o.config.Log.Warn("cannot connect to a member", "addr", addr, "error", failure)
}

var errStarting = errors.New("the node is starting")

// Starting answers the peer port until there is a transport.
func Starting(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Retry-After", "1")
	// The caller may have gone.
	_ = connect.NewErrorWriter().Write(w, r, connect.NewError(connect.CodeUnavailable, errStarting))
}

func (o *outbound) upgrade(conn net.Conn, addr string) error {
	req, err := http.NewRequest(http.MethodGet, o.config.Dialer.URL(addr)+envelopePath, nil)
	if err != nil {
		return err
	}
	req.Header = o.introduction()
	req.Header.Set(toHeader, o.to.id.String())
	req.Header.Set("Connection", "Upgrade")
	req.Header.Set("Upgrade", envelopeProtocol)
	if err := errors.Join(conn.SetDeadline(time.Now().Add(dial.ConnectLimit)), req.Write(conn)); err != nil {
		return err
	}
	// Only pulses follow the response, so what is read ahead can be lost.
	res, err := http.ReadResponse(bufio.NewReader(conn), req)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	switch {
	case res.StatusCode == http.StatusSwitchingProtocols:
		return nil
	case res.Header.Get("Retry-After") != "":
		return errStarting
	}
	reason, _ := io.ReadAll(io.LimitReader(res.Body, 256))
	return fmt.Errorf("%s: %s", res.Status, strings.TrimSpace(string(reason)))
}

// awaitSilence returns when the peer has hung up, or its pulses have stopped.
func awaitSilence(conn net.Conn) {
	var pulses [16]byte
	for conn.SetReadDeadline(time.Now().Add(silenceLimit)) == nil {
		if _, err := conn.Read(pulses[:]); err != nil {
			return
		}
	}
}

// carry writes whatever has been queued during the last write, until one fails.
// Whenever it has caught up, it leaves the writing to Send.
func (o *outbound) carry(ctx context.Context, conn net.Conn) {
	socket := socketOf(conn)
	socket.Begin()
	for b := new(batch); ; {
		b = o.take(b)
		for more := true; more; more = b.Len() > 0 {
			_ = conn.SetWriteDeadline(time.Now().Add(silenceLimit)) // It fails only where Flush will.
			if _, err := conn.Write(b.Next(writePiece)); err != nil || socket.Flush() != nil {
				o.unsent.Add(b.count)
				return
			}
			o.writes.Add(1)
		}
		o.sent.Add(b.count)
		if o.queueMu.Lock(); o.queue.count == 0 {
			o.idle = conn
		}
		o.queueMu.Unlock()
		select {
		case <-o.filled:
		case <-ctx.Done():
			return
		}
	}
}
