package api

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenure-lease/tenure/internal/server/admission"
	"github.com/tenure-lease/tenure/internal/server/protoconv"
	"github.com/tenure-lease/tenure/internal/server/refusal"
	"github.com/tenure-lease/tenure/internal/transport/protocol"
)

const (
	// In gRPC and on streams, each message follows a byte of flags and its length.
	prefixBytes    = protocol.PrefixBytes
	compressedFlag = 1
	// messageCopies is the memory that a message takes, in multiples of its size:
	// here, in the RPC library's buffer, and decoded.
	messageCopies = 3
	// The buffer for a message of unknown size grows in few steps, so that one
	// which there is no memory for is refused before much of it has been read.
	firstBuffer, bufferGrowth = 512, 8
	largeBuffer               = 64 << 10
)

// requestBody stands between a client's request and the RPC library, which would
// read any number of messages at once, inflate all of one to say how far over the
// limit it is, and decode it however much that takes. Each message is charged
// while it is read, inflated up to the limit, and weighed. The library then gets
// it in a turn.
type requestBody struct {
	source  io.ReadCloser
	request *http.Request
	ctx     context.Context
	res     *response
	ticket  *admission.Ticket
	kind    routeKind
	// framed says that messages have prefixes. Otherwise the body is one message.
	framed, gzipped, json bool

	// slow cuts off a client that takes too long over a message.
	slow   *time.Timer
	prefix [prefixBytes]byte
	// The library has yet to read the end of prefix, and the end of message.
	message, unreadPrefix, unread []byte
	// err is what follows them.
	err error
	// shed says that the request was refused for load.
	shed bool
	// ended says that the client has sent all.
	ended atomic.Bool
}

func newRequestBody(r *http.Request, res *response, kind routeKind) *requestBody {
	contentType := strings.ToLower(r.Header.Get("Content-Type"))
	b := &requestBody{source: r.Body, request: r, ctx: r.Context(), res: res, ticket: admission.TicketOf(r.Context()), kind: kind}
	b.ended.Store(r.ContentLength == 0)
	if r.ProtoMajor > 1 && r.ContentLength != 0 {
		b.source = admission.ConnOf(b.ctx).Body(r.Body)
	}
	b.json = strings.Contains(contentType, "json")
	b.framed = strings.HasPrefix(contentType, "application/grpc") || strings.HasPrefix(contentType, "application/connect+")
	if b.framed {
		b.gzipped = r.Header.Get("Grpc-Encoding") == "gzip" || r.Header.Get("Connect-Content-Encoding") == "gzip"
	} else if b.gzipped = r.Header.Get("Content-Encoding") == "gzip"; b.gzipped {
		r.Header.Del("Content-Encoding")
	}
	return b
}

// await returns once the next message can be read at once, or cannot come. The
// library must not be left to wait for it: it holds a buffer from its pool
// meanwhile, which is as large as some earlier message was, and is charged to nobody.
func (b *requestBody) await() {
	if len(b.unreadPrefix)+len(b.unread) == 0 && b.err == nil {
		b.err = b.next()
	}
}

// whenReceived holds a request of one message back until that has come.
func whenReceived(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body := r.Body.(*requestBody); !body.kind.many {
			body.await()
		}
		next.ServeHTTP(w, r)
	})
}

// take is Read for one whole message, which is valid until the next.
func (b *requestBody) take() ([]byte, error) {
	b.await()
	message := b.unread
	if b.unreadPrefix, b.unread = nil, nil; cap(b.message) > admission.SmallBytes {
		b.message = nil
	}
	return message, b.err
}

func (b *requestBody) Read(into []byte) (int, error) {
	b.await()
	from := &b.unreadPrefix
	if len(*from) == 0 {
		from = &b.unread
	}
	if len(*from) == 0 {
		return 0, protoconv.Error(b.err)
	}
	n := copy(into, *from)
	if *from = (*from)[n:]; b.kind.many && len(b.unread) == 0 && cap(b.message) > admission.SmallBytes {
		b.message, b.unread = nil, nil // A stream at rest is not charged for it.
	}
	return n, nil
}

// Close may be called during a Read. On HTTP/1 it would wait for the rest of the body.
func (b *requestBody) Close() error {
	if b.request.ProtoMajor > 1 {
		return b.source.Close()
	}
	return nil
}

// finish closes the body, and keeps an HTTP/1 server from waiting for ever for the rest of it.
func (b *requestBody) finish() {
	_ = b.Close() // Nobody is left to tell.
	if !b.ended.Load() && b.request.ProtoMajor == 1 {
		_ = http.NewResponseController(b.res.ResponseWriter).SetReadDeadline(time.Now().Add(interruptGrace)) // It fails only where the read will.
	}
}

// next makes the next message ready, and returns the error that follows it, if any.
func (b *requestBody) next() error {
	if b.ticket.Yield(); b.kind.batch {
		b.ticket.Lane = b.ticket.Party.UrgentLane()
	}
	compressed, err := b.receive()
	b.ticket.Arrived = time.Now()
	if err == nil && compressed && len(b.message) > 0 {
		err = b.inflate()
	}
	if err == nil {
		err = b.awaitTurn()
	}
	if refused, ok := errors.AsType[*refusal.Error](err); ok {
		b.shed = b.shed || refused.Code == refusal.ResourceExhausted && len(b.message) <= b.kind.maxBytes
		b.holdBack()
	}
	if err != nil {
		return err
	}
	if b.unread = b.message; b.framed {
		binary.BigEndian.PutUint32(b.prefix[1:], uint32(len(b.message)))
		b.unreadPrefix = b.prefix[:]
	}
	if b.framed && b.kind.many {
		return nil
	}
	return io.EOF
}

// receive reads a message as it was sent.
func (b *requestBody) receive() (compressed bool, err error) {
	if !b.kind.many {
		b.limitTime()
	}
	defer func() {
		if b.slow != nil {
			b.slow.Stop()
		}
	}()
	if !b.framed {
		err = b.fill(b.source, int(b.request.ContentLength), true)
		b.ended.Store(err == nil)
		return b.gzipped, err
	}
	if _, err := io.ReadFull(b.source, b.prefix[:]); err != nil {
		b.ended.Store(errors.Is(err, io.EOF))
		return false, err
	}
	b.limitTime()
	if compressed = b.prefix[0]&compressedFlag != 0; b.prefix[0] > compressedFlag || compressed && !b.gzipped {
		return false, refusal.Newf(refusal.InvalidArgument, "a message has the flags %#x: give 0, or 1 if the request's encoding is gzip", b.prefix[0])
	}
	b.prefix[0] = 0
	size := int(min(binary.BigEndian.Uint32(b.prefix[1:]), 1<<30))
	if err = b.fill(io.LimitReader(b.source, int64(size)), size, true); err == nil && len(b.message) < size {
		err = io.ErrUnexpectedEOF
	}
	if err == nil && !b.kind.many {
		err = b.awaitEnd()
	}
	return compressed, err
}

// awaitEnd follows the only message of a request.
func (b *requestBody) awaitEnd() error {
	switch _, err := io.ReadFull(b.source, b.prefix[1:2]); {
	case errors.Is(err, io.EOF):
		b.ended.Store(true)
		return nil
	case err == nil:
		return refusal.Newf(refusal.Unimplemented, "the request has more than one message: send each in a call of its own")
	default:
		return err
	}
}

func (b *requestBody) limitTime() {
	if b.slow == nil {
		b.slow = time.AfterFunc(stallLimit, func() { b.res.cutOffIn(0) })
	} else {
		b.slow.Reset(stallLimit)
	}
}

// fill makes all of from the message. Its size is at least the one given, and
// mayBlock says that it comes from the client.
func (b *requestBody) fill(from io.Reader, size int, mayBlock bool) (err error) {
	b.message = b.message[:0]
	for room := max(size+1, firstBuffer); max(size, len(b.message)) <= b.kind.maxBytes; room = min(bufferGrowth*room, b.kind.maxBytes+1) {
		if err := b.makeRoom(room); err != nil {
			return err
		}
		if mayBlock {
			b.ticket.Yield()
		}
		for len(b.message) < room && err == nil {
			var n int
			n, err = from.Read(b.message[len(b.message):room])
			b.message = b.message[:len(b.message)+n]
		}
		if errors.Is(err, io.EOF) && len(b.message) <= b.kind.maxBytes {
			return nil
		} else if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
	}
	return refusal.Newf(refusal.ResourceExhausted, "a message is over %d bytes long, once it is decompressed: that is the limit", b.kind.maxBytes)
}

// makeRoom reserves memory before it takes any. Taking much is work too, and so needs a turn.
func (b *requestBody) makeRoom(room int) error {
	err := b.reserve(messageCopies * room)
	if err == nil && room > largeBuffer {
		err = b.ticket.Begin(b.ctx, room)
	}
	if err == nil {
		b.message = slices.Grow(b.message, room-len(b.message))
	}
	return err
}

func (b *requestBody) reserve(bytes int) error {
	if b.kind.batch {
		return b.ticket.AwaitMemory(b.ctx, bytes)
	}
	return b.ticket.Reserve(bytes)
}

var inflaters = sync.Pool{New: func() any { return new(gzip.Reader) }}

func (b *requestBody) inflate() error {
	const usualRatio = 4
	if err := b.ticket.Begin(b.ctx, usualRatio*len(b.message)); err != nil {
		return err
	}
	defer b.ticket.Yield()
	inflater, compressed := inflaters.Get().(*gzip.Reader), bytes.NewReader(b.message)
	defer inflaters.Put(inflater)
	defer compressed.Reset(nil)
	b.message = nil
	err := inflater.Reset(compressed)
	if err == nil {
		err = b.fill(inflater, int(compressed.Size()), false)
	}
	if _, refused := errors.AsType[*refusal.Error](err); err != nil && !refused {
		return refusal.Newf(refusal.InvalidArgument, "the request is not valid gzip: %v", err)
	}
	return err
}

// awaitTurn charges for what the message will be once it is decoded, and waits for a turn to decode it.
func (b *requestBody) awaitTurn() error {
	w, err := weigh(b.message, b.json, b.kind.batch)
	if err != nil {
		return err
	}
	if err := b.reserve(messageCopies*len(b.message) + w.bytes); err != nil {
		return err
	}
	if b.kind.batch && w.hasBulk {
		// A holder's next renewal may be behind this message, so it keeps some priority.
		if b.ticket.Lane == admission.Holder {
			b.ticket.Lane = admission.Urgent
		} else {
			b.ticket.Lane = admission.Bulk
		}
	}
	return b.ticket.Begin(b.ctx, len(b.message))
}

// holdBack drops what the request holds and delays its refusal, or failing that
// the connection's next request.
func (b *requestBody) holdBack() {
	unreadMuch := !b.ended.Load() && !b.kind.many && (b.request.ContentLength < 0 && !b.framed || b.request.ContentLength > admission.SmallBytes)
	costly := unreadMuch || len(b.message) > admission.SmallBytes
	if b.message = nil; unreadMuch && b.request.ProtoMajor == 1 {
		b.res.Header().Set("Connection", "close")
	}
	_ = b.Close() // HTTP/2 then drops what it has buffered.
	if !b.ticket.HoldBack(b.ctx, costly) && b.ticket.Party.UrgentLane() != admission.Holder {
		admission.ConnOf(b.ctx).Pause()
	}
}
