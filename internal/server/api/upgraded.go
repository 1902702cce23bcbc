package api

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/server/protoconv"
	"github.com/tenure-lease/tenure/internal/server/refusal"
	"github.com/tenure-lease/tenure/internal/transport/protocol"
)

// silenceLimit is three of a client's longest pauses between pings. One that is
// silent for longer is gone, and so are its waiters.
const silenceLimit = 30 * time.Second

// upgraded is a batch stream on a connection that has been taken over from HTTP/1.1.
// It is read through the request's body, and so is admitted as any other is.
type upgraded struct {
	conn net.Conn
	body *requestBody
	out  protocol.Framer
	// silent and stalled close the connection of a client that has stopped sending, or reading.
	silent, stalled *time.Timer
}

func (s *Server) serveUpgraded(w http.ResponseWriter, r *http.Request) {
	ends := protocol.Ends(r.RemoteAddr, r.Context().Value(http.LocalAddrContextKey).(net.Addr))
	if r.Header.Get("Upgrade") != protocol.UpgradeProtocol || r.ProtoMajor != 1 || r.Header.Get(protocol.EndsHeader) != ends {
		http.Error(w, "this is for the Go client, which upgrades a direct connection to "+protocol.UpgradeProtocol, http.StatusUpgradeRequired)
		return
	}
	body := r.Body.(*requestBody)
	body.ticket.Yield()
	conn, buffered, err := http.NewResponseController(body.res.ResponseWriter).Hijack()
	if err != nil {
		return // The client has gone.
	}
	defer conn.Close()
	hangUp := func() { _ = conn.SetDeadline(time.Now()) } // It fails only on a connection that has closed.
	u := &upgraded{conn: conn, body: body, silent: time.AfterFunc(silenceLimit, hangUp), stalled: time.AfterFunc(stallLimit, hangUp)}
	defer u.silent.Stop()
	body.source, body.framed, body.gzipped, body.json = upgradedSource{buffered, conn}, true, false, false

	err = u.write([]byte("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: " + protocol.UpgradeProtocol + "\r\n\r\n"))
	if err == nil {
		err = s.serveBatches(r.Context(), u, body.source)
	}
	if err != nil && !errors.Is(err, context.Canceled) {
		_ = u.write(u.out.Frame(protocol.Last, protoconv.Refusal(err))) // Nobody is left to tell.
	}
}

// upgradedSource is what the client sends. Closing it leaves the way open for the last replies.
type upgradedSource struct {
	io.Reader
	conn net.Conn
}

func (s upgradedSource) Close() error { return s.conn.SetReadDeadline(time.Now()) }

func (u *upgraded) Receive() (*tenurev1.CallBatch, error) {
	message, err := u.body.take()
	if err != nil {
		return nil, err
	}
	u.silent.Reset(silenceLimit)
	batch := new(tenurev1.CallBatch)
	return batch, refusal.Invalid(batch.UnmarshalVT(message))
}

func (u *upgraded) Send(batch *tenurev1.ReplyBatch) error {
	return u.write(u.out.Frame(protocol.Batch, batch))
}

func (u *upgraded) write(data []byte) error {
	u.stalled.Reset(stallLimit)
	defer u.stalled.Stop()
	_, err := u.conn.Write(data)
	return err
}
